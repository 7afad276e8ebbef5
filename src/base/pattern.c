#include "base/pattern.h"

#ifndef _WIN32 // which has pattern_windows.cpp
#include <regex.h>

struct pattern {
    regex_t compiled;
};

struct pattern *pattern_create(const char *expression, struct error *error) {
    struct pattern *pattern = malloc(sizeof *pattern);
    const int code = pattern ? regcomp(&pattern->compiled, expression, REG_EXTENDED | REG_NOSUB) : REG_ESPACE;
    if (code != 0) {
        regerror(code, NULL, error->text, sizeof error->text);
        free(pattern);
        return NULL;
    }
    return pattern;
}

void pattern_destroy(struct pattern *pattern) {
    if (pattern) {
        regfree(&pattern->compiled);
    }
    free(pattern);
}

bool pattern_matches(const struct pattern *pattern, const char *text) {
    return regexec(&pattern->compiled, text, 0, NULL, 0) == 0;
}
#endif
