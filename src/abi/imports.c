#include "abi/imports.h"

#include "base/log.h"
#include "base/text.h"

static void stand_in(void) {
    log_line(LOG_ERROR, "this llama.cpp lacks a function that builds one of its own ops; update Scoria");
    exit(EXIT_FAILURE);
}

const char *imports_bind(const char *start, struct library *const libraries[], size_t count) {
    const char *missing = NULL;
    for (const struct import *import = imports; import->name; import++) {
        if (!text_starts_with(import->name, start)) {
            continue;
        }
        for (size_t i = 0; i < count && !*import->pointer; i++) {
            *import->pointer = library_function(libraries[i], import->name);
        }
        if (!*import->pointer && import->is_optional) {
            *import->pointer = stand_in;
        }
        missing = missing || *import->pointer ? missing : import->name;
    }
    return missing;
}
