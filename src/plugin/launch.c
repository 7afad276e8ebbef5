#include "plugin/launch.h"

#include <stdatomic.h>

#include "base/launch.h"
#include "base/os.h"

static bool is_mode(const char *mode) {
    const char *value = getenv(LAUNCH_VARIABLE);
    return value && strcmp(value, mode) == 0;
}

bool launch_is_watching(void) {
    return getenv(LAUNCH_VARIABLE) && !is_mode("");
}

// ggml's loader is at work, so its destructors must not run.
static _Noreturn void leave(int status) {
    (void)fflush(NULL);
    _Exit(status);
}

// `scoria run` removes the file when it has ended, and a program that lives on must not make another.
static void note(char event) {
    char path[OS_PATH_BYTES];
    const bool has_file = !is_mode(LAUNCH_REQUIRED) && os_path_variable(LAUNCH_VARIABLE, path);
    FILE *file = has_file ? os_open(path, "r+b") : NULL;
    if (file) {
        (void)fseek(file, 0, SEEK_END);
        (void)fputc(event, file);
        (void)fclose(file);
    }
}

void launch_report_failure(void) {
    if (launch_is_watching()) {
        note(LAUNCH_REFUSED);
        leave(EXIT_FAILURE);
    }
}

void launch_report_loading(void) {
    static atomic_bool has_reported;
    if (is_mode(LAUNCH_TRIAL)) {
        leave(LAUNCH_STATUS_WORKS);
    }
    if (!atomic_exchange(&has_reported, true)) {
        note(LAUNCH_LOADED);
    }
}

void launch_report_use(void) {
    static atomic_bool has_reported;
    if (!atomic_exchange(&has_reported, true)) {
        note(LAUNCH_USED);
    }
}
