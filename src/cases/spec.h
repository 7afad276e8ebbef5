// A case as text, "OP:key=value,...", as the checker and the benchmark take it.
#pragma once

#include "base/error.h"
#include "ggml.h"

#define SPEC_MAX_FIELDS 16
#define SPEC_WORD_BYTES 32

struct spec {
    char op[SPEC_WORD_BYTES];
    int field_count;
    struct spec_field {
        char key[SPEC_WORD_BYTES], value[SPEC_WORD_BYTES];
        bool was_read;
    } fields[SPEC_MAX_FIELDS];
};

bool spec_parse(const char *text, struct spec *spec, struct error *error);
// Marks the key as read. `fallback` if it is absent.
const char *spec_value(struct spec *spec, const char *key, const char *fallback);
// The first key that was not read, being unknown or repeated, or NULL. A misspelt key must not go unnoticed.
const char *spec_unread_key(const struct spec *spec);

// False if the running ggml has none of that name.
bool spec_find_type(const char *name, enum ggml_type *type);
