#include "base/error.h"

#include <stdio.h>

bool error_set_list(struct error *error, const char *format, va_list arguments) {
    if (!error_is_set(error)) {
        (void)vsnprintf(error->text, sizeof error->text, format, arguments);
    }
    return false;
}

bool error_set(struct error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, format, arguments);
    va_end(arguments);
    return false;
}
