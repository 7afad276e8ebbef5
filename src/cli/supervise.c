#include "cli/supervise.h"

#include <math.h>

#include "base/launch.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"

#define LOADING_SECONDS 10
// A program reads its model's header before it allocates anything.
#define USING_SECONDS 60

#define REMEDY "see \"Other programs\" in Scoria's installing.md"

static bool has_note(const char *path, char event) {
    char notes[4 * KIB] = "";
    FILE *file = os_open(path, "rb");
    if (file) {
        (void)!fread(notes, 1, sizeof notes - 1, file);
        (void)fclose(file);
    }
    return strchr(notes, event) != NULL;
}

bool supervise(const char *const command[], int *status, struct error *error) {
    char notes[OS_PATH_BYTES];
    if (!os_temporary_file(notes)) {
        return error_set(error, "cannot make a temporary file");
    }
    struct process process;
    const char *name = path_name(command[0]);
    const bool has_started =
        os_set_variable(LAUNCH_VARIABLE, notes) && process_start_in_foreground(&process, command, error);
    bool has_ended = !has_started || process_wait(&process, LOADING_SECONDS, status);
    if (!has_ended && !has_note(notes, LAUNCH_LOADED)) {
        log_line(LOG_WARNING, "%s has not loaded Scoria so far, and is running without it; " REMEDY, name);
    } else if (!has_ended && !process_wait(&process, USING_SECONDS, status) &&
               !has_note(notes, LAUNCH_USED)) {
        log_line(LOG_WARNING, "%s has loaded Scoria, but has put nothing on it so far", name);
    }
    while (!has_ended) {
        has_ended = process_wait(&process, INFINITY, status);
    }
    if (has_started && !has_note(notes, LAUNCH_USED) && !has_note(notes, LAUNCH_REFUSED)) {
        log_line(LOG_WARNING, "%s ended without using Scoria: %s", name,
                 has_note(notes, LAUNCH_LOADED) ? "it loaded the plug-in, but put nothing on the GPU"
                                                : "it never loaded the plug-in; " REMEDY);
    }
    os_remove(notes);
    return has_started;
}
