#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

static void print_line(enum log_level level, const char *line) {
    if (level != LOG_DEBUG) {
        (void)fprintf(stderr, "scoria: %s\n", line);
    }
}

static log_sink *current_sink = print_line;

void log_set_sink(log_sink *sink) {
    current_sink = sink ? sink : print_line;
}

void log_line(enum log_level level, const char *format, ...) {
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    current_sink(level, line);
}
