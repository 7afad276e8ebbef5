#include "base/os.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

os_function *os_vulkan_entry_point(struct error *error) {
    void *loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
    void *symbol = loader ? dlsym(loader, "vkGetInstanceProcAddr") : NULL;
    if (!symbol) {
        error_set(error, "the Vulkan loader is missing (%s); install it, for example as package libvulkan1",
                  dlerror());
        return NULL;
    }
    os_function *function = NULL;
    memcpy((void *)&function, (const void *)&symbol, sizeof function);
    return function;
}

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

unsigned os_processor_count(void) {
    const long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (unsigned)count : 1;
}

char **os_environment(void) {
    extern char **environ;
    return environ;
}

bool os_cache_path(const char *name, char *path, size_t path_bytes) {
    const char *cache = getenv("XDG_CACHE_HOME");
    const bool named = cache && *cache;
    const char *root = named ? cache : getenv("HOME");
    if (!root) {
        return false;
    }
    const int length = snprintf(path, path_bytes, "%s%s/scoria/%s", root, named ? "" : "/.cache", name);
    if (length < 0 || (size_t)length >= path_bytes) {
        return false;
    }
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    return true;
}
