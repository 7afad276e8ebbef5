// Makes a plug-in whose device is lost on request. Once the file that LOSE_DEVICE_AT names exists, the next
// graph reads from it the number of the Vulkan call at which that happens.
#include <stdio.h>

#include "faults/bad_driver.h"
#include "plugin/stream.h"

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
bool __real_stream_run(struct stream *stream, const struct ggml_cgraph *graph, struct error *error);

bool __wrap_stream_run(struct stream *stream, const struct ggml_cgraph *graph, struct error *error) {
    const char *path = getenv("LOSE_DEVICE_AT");
    FILE *file = path && !bad_driver.losing_call ? fopen(path, "r") : NULL;
    if (file) {
        char number[16] = "";
        bad_driver.losing_call = fgets(number, sizeof number, file) ? (int)strtol(number, NULL, 10) : 0;
        (void)fclose(file);
    }
    return __real_stream_run(stream, graph, error);
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
