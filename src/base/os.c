#include "base/os.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#ifdef _WIN32
#include <direct.h>
#include <windows.h>

#define HOME_VARIABLE "LOCALAPPDATA"
#define CACHE_IN_HOME ""

os_function *os_vulkan_entry_point(struct error *error) {
    // The default search would try the current folder too.
    HMODULE loader = LoadLibraryExA("vulkan-1.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    os_function *function = loader ? (os_function *)GetProcAddress(loader, "vkGetInstanceProcAddr") : NULL;
    if (!function) {
        error_set(error, "the Vulkan loader, vulkan-1.dll, is missing (error %lu); install your GPU's driver",
                  GetLastError());
    }
    return function;
}

unsigned os_processor_count(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwNumberOfProcessors;
}

char **os_environment(void) {
    return _environ;
}

static void make_folder(const char *path) {
    _mkdir(path);
}
#else
#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#define HOME_VARIABLE "HOME"
#define CACHE_IN_HOME "/.cache"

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

unsigned os_processor_count(void) {
    const long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (unsigned)count : 1;
}

char **os_environment(void) {
    extern char **environ;
    return environ;
}

static void make_folder(const char *path) {
    mkdir(path, 0777);
}
#endif

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool os_cache_path(const char *name, char *path, size_t path_bytes) {
    const char *cache = getenv("XDG_CACHE_HOME");
    const bool named = cache && *cache;
    const char *root = named ? cache : getenv(HOME_VARIABLE);
    if (!root) {
        return false;
    }
    const int length = snprintf(path, path_bytes, "%s%s/scoria/%s", root, named ? "" : CACHE_IN_HOME, name);
    if (length < 0 || (size_t)length >= path_bytes) {
        return false;
    }
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        make_folder(path);
        *slash = '/';
    }
    return true;
}
