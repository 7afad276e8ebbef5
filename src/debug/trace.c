#include "debug/trace.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/os.h"

#define ENDING "\n]\n"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *file; // open for the life of the process

static void write_event(const char *name, const char *shape, unsigned stream, double start, double seconds) {
    struct json json = {file, .needs_comma = true};
    json_open(&json, NULL, '{');
    json_string(&json, "name", name);
    json_string(&json, "ph", "X");
    json_integer(&json, "pid", 1);
    json_integer(&json, "tid", stream);
    json_number(&json, "ts", round(1e9 * start) / 1e3);
    json_number(&json, "dur", round(1e9 * seconds) / 1e3);
    json_open(&json, "args", '{');
    json_string(&json, "shape", shape);
    json_close(&json, '}');
    json_close(&json, '}');
}

static bool write_run(const char *path, unsigned stream, const struct trace_event *events, size_t count) {
    if (!file) {
        file = os_open(path, "wb");
        if (!file) {
            return false;
        }
        (void)fputs("[{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":1,\"args\":{\"name\":\"Scoria\"}}",
                    file);
    }
    double start = os_seconds();
    for (size_t i = 0; i < count; i++) {
        start -= events[i].seconds;
    }
    for (size_t i = 0; i < count; start += events[i++].seconds) {
        // Rounded outwards, neighbours would overlap, and a viewer would drop one.
        write_event(events[i].kernel, events[i].shape, stream, start, fmax(events[i].seconds - 2e-9, 0));
    }
    return fputs(ENDING, file) >= 0 && fflush(file) == 0 && fseek(file, -(long)strlen(ENDING), SEEK_CUR) == 0;
}

bool trace_add_run(const char *path, unsigned stream, const struct trace_event *events, size_t count,
                   struct error *error) {
    pthread_mutex_lock(&lock);
    const bool ok = write_run(path, stream, events, count) ||
                    error_set(error, "SCORIA_PROFILE: cannot write %s: %s", path, strerror(errno));
    pthread_mutex_unlock(&lock);
    return ok;
}
