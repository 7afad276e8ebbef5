#include "base/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

// Spaces wipe the line, since not every Windows console takes escape codes.
#define WIDTH 79

void progress_show(size_t done, size_t total, const char *text) {
    char line[WIDTH + 1];
    TEXT_FORMAT(line, "[%zu/%zu] %s", done, total, text);
    if (isatty(STDERR_FILENO)) {
        (void)fprintf(stderr, "\r%-*s", WIDTH, line);
    }
}

void progress_clear(void) {
    if (isatty(STDERR_FILENO)) {
        (void)fprintf(stderr, "\r%*s\r", WIDTH, "");
    }
}
