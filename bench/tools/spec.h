// A case as text, such as "mul_mat:type=q4_K,m=4096,k=4096,n=512". A bad one ends the program with the cause.
#pragma once

#include <ggml.h>

enum { SPEC_MAX_FIELDS = 16, SPEC_MAX_WORD = 32 };

struct spec {
    char op[SPEC_MAX_WORD];
    int field_count;
    struct spec_field {
        char key[SPEC_MAX_WORD];
        char value[SPEC_MAX_WORD];
        bool was_read;
    } fields[SPEC_MAX_FIELDS];
};

struct spec spec_parse(const char *text);

int64_t spec_size(struct spec *spec, const char *key, int64_t fallback);
enum ggml_type spec_type(struct spec *spec, const char *key, const char *fallback);
// True for the word `chosen`; false for `fallback`, or when the key is absent.
bool spec_choice(struct spec *spec, const char *key, const char *fallback, const char *chosen);

void spec_require(const struct spec *spec, bool holds, const char *rule);
// A misspelt key must not silently time the default.
void spec_require_all_read(const struct spec *spec);
