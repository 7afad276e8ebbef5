// POSIX extended regular expressions.
#pragma once

#include "base/error.h"

struct pattern;

// NULL on failure.
struct pattern *pattern_create(const char *expression, struct error *error);
// Takes NULL.
void pattern_destroy(struct pattern *pattern);
// Anywhere in the text.
bool pattern_matches(const struct pattern *pattern, const char *text);
