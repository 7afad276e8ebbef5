#include "base/os.h"

#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/library.h"
#include "base/text.h"

#ifdef _WIN32
#include <direct.h>
#include <share.h>
#include <windows.h>

#define HOME_VARIABLE "LOCALAPPDATA"
#define CACHE_IN_HOME ""
#define LOADER "vulkan-1.dll"
#define LOADER_REMEDY "install your GPU's driver"

unsigned os_processor_count(void) {
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    return system.dwNumberOfProcessors;
}

char **os_environment(void) {
    return _environ;
}

wchar_t *os_widen(const char *text, wchar_t wide[OS_PATH_BYTES]) {
    if (!MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, OS_PATH_BYTES)) {
        *wide = 0;
    }
    return wide;
}

#define WIDE(text) os_widen(text, (wchar_t[OS_PATH_BYTES]){0})

bool os_narrow_path(const wchar_t *wide, char path[OS_PATH_BYTES]) {
    if (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, OS_PATH_BYTES, NULL, NULL)) {
        return false;
    }
    for (char *slash = path; (slash = strchr(slash, '\\'));) {
        *slash = '/';
    }
    return true;
}

bool os_path_variable(const char *name, char path[OS_PATH_BYTES]) {
    const wchar_t *value = _wgetenv(WIDE(name));
    return value && *value && os_narrow_path(value, path);
}

bool os_set_variable(const char *name, const char *value) {
    return _putenv_s(name, value ? value : "") == 0;
}

bool os_absolute_path(const char *path, char absolute[OS_PATH_BYTES]) {
    wchar_t wide[OS_PATH_BYTES];
    return _wfullpath(wide, WIDE(path), OS_PATH_BYTES) && _waccess(wide, F_OK) == 0 &&
           os_narrow_path(wide, absolute);
}

bool os_is_folder(const char *path) {
    const DWORD attributes = GetFileAttributesW(WIDE(path));
    return attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY;
}

void os_print_utf8(void) {
    SetConsoleOutputCP(CP_UTF8);
}

bool os_program_path(char path[OS_PATH_BYTES]) {
    return library_path(GetModuleHandleW(NULL), path);
}

bool os_temporary_file(char path[OS_PATH_BYTES]) {
    wchar_t folder[OS_PATH_BYTES], file[MAX_PATH];
    return GetTempPathW(OS_PATH_BYTES, folder) && GetTempFileNameW(folder, L"sco", 0, file) &&
           os_narrow_path(file, path);
}

// A short name is all ASCII.
void os_path_for_any_program(char path[OS_PATH_BYTES]) {
    wchar_t wide[OS_PATH_BYTES];
    const bool is_ascii = wcslen(os_widen(path, wide)) == strlen(path);
    if (!is_ascii && GetShortPathNameW(WIDE(path), wide, OS_PATH_BYTES)) {
        os_narrow_path(wide, path);
    }
}

FILE *os_open(const char *path, const char *mode) {
    return _wfopen(WIDE(path), WIDE(mode));
}

FILE *os_open_locked(const char *path) {
    return _wfsopen(WIDE(path), L"abN", _SH_DENYRW);
}

void os_remove(const char *path) {
    _wremove(WIDE(path));
}

static void make_folder(const char *path) {
    _wmkdir(WIDE(path));
}
#else
#include <sys/auxv.h>
#include <sys/file.h>

#define HOME_VARIABLE "HOME"
#define CACHE_IN_HOME "/.cache"

#ifdef __APPLE__
#define LOADER "libvulkan.1.dylib"
#define LOADER_REMEDY "install it, for example with the Vulkan SDK"
#else
#define LOADER "libvulkan.so.1"
#define LOADER_REMEDY "install it, for example as package libvulkan1"
#endif

unsigned os_processor_count(void) {
    const long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (unsigned)count : 1;
}

char **os_environment(void) {
    extern char **environ;
    return environ;
}

bool os_path_variable(const char *name, char path[OS_PATH_BYTES]) {
    const char *value = getenv(name);
    return value && *value && snprintf(path, OS_PATH_BYTES, "%s", value) < OS_PATH_BYTES;
}

bool os_set_variable(const char *name, const char *value) {
    return (value ? setenv(name, value, 1) : unsetenv(name)) == 0;
}

bool os_absolute_path(const char *path, char absolute[OS_PATH_BYTES]) {
    return realpath(path, absolute) != NULL;
}

bool os_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

void os_print_utf8(void) {
}

// /proc/self/exe would be the dynamic loader, where that is run by name.
bool os_program_path(char path[OS_PATH_BYTES]) {
    return os_absolute_path((const char *)getauxval(AT_EXECFN), path); // NOLINT(performance-no-int-to-ptr)
}

bool os_temporary_file(char path[OS_PATH_BYTES]) {
    char folder[OS_PATH_BYTES];
    text_format(path, OS_PATH_BYTES, "%s/scoria-XXXXXX",
                os_path_variable("TMPDIR", folder) ? folder : "/tmp");
    const int file = mkstemp(path);
    return file >= 0 && close(file) == 0;
}

void os_path_for_any_program(char path[OS_PATH_BYTES]) { // NOLINT(readability-non-const-parameter)
    (void)path;
}

FILE *os_open(const char *path, const char *mode) {
    return fopen(path, mode);
}

FILE *os_open_locked(const char *path) {
    FILE *file = fopen(path, "ae");
    if (file && flock(fileno(file), LOCK_EX | LOCK_NB) != 0) {
        (void)fclose(file);
        return NULL;
    }
    return file;
}

void os_remove(const char *path) {
    unlink(path);
}

static void make_folder(const char *path) {
    mkdir(path, 0777);
}
#endif

os_function *os_vulkan_entry_point(struct error *error) {
    struct error cause = {0};
    os_function *function = library_function(library_open(LOADER, &cause), "vkGetInstanceProcAddr");
    if (!function) {
        error_set(error, "the Vulkan loader is missing (%s); " LOADER_REMEDY, cause.text);
    }
    return function;
}

bool os_append_to_variable(const char *name, const char *folder) {
    const char *list = getenv(name);
    if (!list || !*list) {
        return os_set_variable(name, folder);
    }
    const size_t bytes = strlen(list) + strlen(folder) + 2;
    char *longer = malloc(bytes);
    const bool is_set = longer && text_format(longer, bytes, "%s" OS_PATH_SEPARATOR "%s", list, folder) &&
                        os_set_variable(name, longer);
    free(longer);
    return is_set;
}

double os_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void os_discard_locked(FILE *file, const char *path) {
    (void)!ftruncate(fileno(file), 0);
    (void)fclose(file);
    os_remove(path);
}

bool os_cache_path(const char *name, char path[OS_PATH_BYTES]) {
    char root[OS_PATH_BYTES];
    const bool is_named = os_path_variable("XDG_CACHE_HOME", root);
    if ((!is_named && !os_path_variable(HOME_VARIABLE, root)) ||
        snprintf(path, OS_PATH_BYTES, "%s%s/scoria/%s", root, is_named ? "" : CACHE_IN_HOME, name) >=
            OS_PATH_BYTES) {
        return false;
    }
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        make_folder(path);
        *slash = '/';
    }
    return true;
}
