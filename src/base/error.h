// A latched failure: the first cause is kept, because later ones usually follow from it.
#pragma once

#include <stdarg.h>

#include "base/support.h"

struct error {
    char text[320];
};

// Both return false, so that a caller can fail in one statement.
bool error_set(struct error *error, const char *format, ...) PRINTF_LIKE(2);
bool error_set_list(struct error *error, const char *format, va_list arguments);

static inline bool error_is_set(const struct error *error) {
    return error->text[0] != '\0';
}
