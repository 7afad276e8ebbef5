#include "cases/spec.h"

#include "abi/names.h"

// Copies `*text` up to the separator into `word`, and moves past the separator.
static bool take_word(const char **text, const char *separator, char word[SPEC_WORD_BYTES],
                      struct error *error) {
    const size_t length = strcspn(*text, separator);
    if (length == 0 || length >= SPEC_WORD_BYTES) {
        return error_set(error, "expected OP:KEY=VALUE,... with words of 1 to %d characters at '%s'",
                         SPEC_WORD_BYTES - 1, *text);
    }
    memcpy(word, *text, length);
    word[length] = '\0';
    *text += length + ((*text)[length] != '\0');
    return true;
}

bool spec_parse(const char *text, struct spec *spec, struct error *error) {
    *spec = (struct spec){0};
    bool ok = take_word(&text, ":", spec->op, error);
    while (ok && *text) {
        if (spec->field_count == SPEC_MAX_FIELDS) {
            return error_set(error, "%s: there are more than %d keys", spec->op, SPEC_MAX_FIELDS);
        }
        struct spec_field *field = &spec->fields[spec->field_count++];
        ok = take_word(&text, "=", field->key, error) && take_word(&text, ",", field->value, error);
    }
    return ok;
}

const char *spec_value(struct spec *spec, const char *key, const char *fallback) {
    for (struct spec_field *field = spec->fields; field < spec->fields + spec->field_count; field++) {
        if (strcmp(field->key, key) == 0) {
            field->was_read = true;
            return field->value;
        }
    }
    return fallback;
}

const char *spec_unread_key(const struct spec *spec) {
    for (int i = 0; i < spec->field_count; i++) {
        if (!spec->fields[i].was_read) {
            return spec->fields[i].key;
        }
    }
    return NULL;
}

bool spec_find_type(const char *name, enum ggml_type *type) {
    *type = names_find(NAMES_OF_TYPES, name);
    return (int)*type >= 0 && ggml_type_size(*type) > 0;
}
