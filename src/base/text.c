#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

bool text_format(char *text, size_t bytes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t length = (size_t)vsnprintf(text, bytes, format, arguments);
    va_end(arguments);
    return length < bytes;
}

bool text_append(char *text, size_t bytes, const char *format, ...) {
    const size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    const size_t length = (size_t)vsnprintf(text + used, bytes - used, format, arguments);
    va_end(arguments);
    return length < bytes - used;
}
