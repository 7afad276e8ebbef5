#include "abi/imports.h"

#include "base/text.h"

const char *imports_bind(const char *start, struct library *const libraries[], size_t count) {
    const char *missing = NULL;
    for (const struct import *import = imports; import->name; import++) {
        if (!text_starts_with(import->name, start)) {
            continue;
        }
        for (size_t i = 0; i < count && !*import->pointer; i++) {
            *import->pointer = library_function(libraries[i], import->name);
        }
        missing = missing || *import->pointer ? missing : import->name;
    }
    return missing;
}
