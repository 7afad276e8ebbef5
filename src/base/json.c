#include "base/json.h"

#include <inttypes.h>
#include <math.h>

static void write_string(FILE *stream, const char *text) {
    (void)fputc('"', stream);
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        const bool is_plain = *byte >= ' ' && *byte <= '~' && *byte != '"' && *byte != '\\';
        (void)fprintf(stream, is_plain ? "%c" : "\\u%04x", *byte);
    }
    (void)fputc('"', stream);
}

// The objects of an array each start a line.
static FILE *start_value(struct json *json, const char *key, bool is_object) {
    if (json->needs_comma) {
        (void)fputs(is_object && !key ? ",\n" : ", ", json->stream);
    }
    if (key) {
        write_string(json->stream, key);
        (void)fputs(": ", json->stream);
    }
    json->needs_comma = true;
    return json->stream;
}

void json_open(struct json *json, const char *key, char bracket) {
    (void)fputc(bracket, start_value(json, key, bracket == '{'));
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket) {
    (void)fputc(bracket, json->stream);
    json->needs_comma = true;
}

void json_string(struct json *json, const char *key, const char *text) {
    write_string(start_value(json, key, false), text);
}

void json_number(struct json *json, const char *key, double number) {
    FILE *stream = start_value(json, key, false);
    (void)(isfinite(number) ? fprintf(stream, "%.16g", number) : fputs("null", stream));
}

void json_integer(struct json *json, const char *key, uint64_t integer) {
    (void)fprintf(start_value(json, key, false), "%" PRIu64, integer);
}

void json_bool(struct json *json, const char *key, bool flag) {
    (void)fputs(flag ? "true" : "false", start_value(json, key, false));
}
