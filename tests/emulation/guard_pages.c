// Preloaded, this leaves unmapped room on both sides of lavapipe's allocations, which are shared mappings of
// a file. A kernel that strays from its buffer then always faults, whatever else the process has mapped.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include <dlfcn.h>
#include <sys/mman.h>

#include "base/support.h"

#define GUARD_BYTES (16 * MIB)

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
void *mmap64(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    void *(*next)(void *, size_t, int, int, int, off_t) = NULL;
    *(void **)&next = dlsym(RTLD_NEXT, "mmap64");
    if (!address && flags & MAP_SHARED) {
        char *room = next(NULL, bytes + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        return room == MAP_FAILED
                   ? MAP_FAILED
                   : next(room + GUARD_BYTES, bytes, protection, flags | MAP_FIXED, file, offset);
    }
    return next(address, bytes, protection, flags, file, offset);
}
