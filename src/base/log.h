// One-line messages. They go to standard error until the plug-in routes them to ggml's logger.
#pragma once

#include "base/support.h"

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR };

typedef void log_sink(enum log_level level, const char *line);

// Call before other threads start. NULL is standard error.
void log_set_sink(log_sink *sink);
void log_line(enum log_level level, const char *format, ...) PRINTF_LIKE(2);
