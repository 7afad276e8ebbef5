// Writes JSON to a stream. `key` names a member of an object, and is NULL for any other value.
#pragma once

#include <stdio.h>

#include "base/support.h"

struct json {
    FILE *stream;
    bool needs_comma;
};

// `bracket` is one of '{' and '[', or '}' and ']'.
void json_open(struct json *json, const char *key, char bracket);
void json_close(struct json *json, char bracket);

// Bytes outside ASCII are escaped one by one, since a driver's text may be in any encoding.
void json_string(struct json *json, const char *key, const char *text);
// One that is not finite becomes null.
void json_number(struct json *json, const char *key, double number);
void json_integer(struct json *json, const char *key, uint64_t integer);
void json_bool(struct json *json, const char *key, bool flag);
