#include "spec.h"

#include "host.h"

#include <stdlib.h>
#include <string.h>

// Copies text up to the separator into `word`, and returns what follows the separator.
static const char *take_word(const char *text, const char *separator, char word[SPEC_MAX_WORD]) {
    size_t length = strcspn(text, separator);
    if (length == 0 || length >= SPEC_MAX_WORD) {
        fail("expected OP:KEY=VALUE,... with words of 1 to %d characters at '%s'", SPEC_MAX_WORD - 1, text);
    }
    memcpy(word, text, length);
    word[length] = '\0';
    return text + length + (text[length] != '\0');
}

struct spec spec_parse(const char *text) {
    struct spec spec = {0};
    text = take_word(text, ":", spec.op);
    while (*text) {
        spec_require(&spec, spec.field_count < SPEC_MAX_FIELDS, "there are too many keys");
        struct spec_field *field = &spec.fields[spec.field_count++];
        text = take_word(take_word(text, "=", field->key), ",", field->value);
    }
    return spec;
}

static const char *read_value(struct spec *spec, const char *key, const char *fallback) {
    for (int i = 0; i < spec->field_count; i++) {
        if (strcmp(spec->fields[i].key, key) == 0) {
            spec->fields[i].was_read = true;
            return spec->fields[i].value;
        }
    }
    return fallback;
}

int64_t spec_size(struct spec *spec, const char *key, int64_t fallback) {
    const char *text = read_value(spec, key, NULL);
    if (!text) {
        return fallback;
    }
    char *end = NULL;
    int64_t size = strtoll(text, &end, 10);
    if (*end || size < 1 || size > INT32_MAX) {
        fail("%s: %s=%s is not a positive 32-bit integer", spec->op, key, text);
    }
    return size;
}

// The types that ggml can both write and read as weights.
static bool is_weight_type(enum ggml_type type) {
    return type == GGML_TYPE_F32 || ggml_get_type_traits(type)->to_float;
}

enum ggml_type spec_type(struct spec *spec, const char *key, const char *fallback) {
    const char *name = read_value(spec, key, fallback);
    const enum ggml_type type = host_type_named(name);
    if (type == GGML_TYPE_COUNT || !is_weight_type(type)) {
        fail("%s: %s=%s is not a weight type", spec->op, key, name);
    }
    return type;
}

bool spec_choice(struct spec *spec, const char *key, const char *fallback, const char *chosen) {
    const char *word = read_value(spec, key, fallback);
    if (strcmp(word, fallback) != 0 && strcmp(word, chosen) != 0) {
        fail("%s: %s is %s or %s, not %s", spec->op, key, fallback, chosen, word);
    }
    return strcmp(word, chosen) == 0;
}

void spec_require(const struct spec *spec, bool holds, const char *rule) {
    if (!holds) {
        fail("%s: %s", spec->op, rule);
    }
}

void spec_require_all_read(const struct spec *spec) {
    for (int i = 0; i < spec->field_count; i++) {
        if (!spec->fields[i].was_read) {
            fail("%s: the key %s is unknown or repeated", spec->op, spec->fields[i].key);
        }
    }
}
