// A fault or an abort in the compiler denies the shader at once. But a process can also end without a signal
// that it could catch, and that may be the compiler's doing or a kill. So each compilation keeps a file while
// it lasts, with a byte for every attempt. One that is left behind is tried again with nothing else
// compiling, and is denied if the process ends there a second time.
#include "gpu/crash_guard.h"

#include <inttypes.h>
#include <pthread.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/crash_watch.h"
#include "base/log.h"
#include "base/os.h"

#define NAME_BYTES 160

static pthread_rwlock_t compiling = PTHREAD_RWLOCK_INITIALIZER; // held for writing by a second attempt

static uint64_t hash_shader(const struct gpu_caps *caps, const struct gpu_shader *shader) {
    const struct gpu_code code = shader->pushed;
    return XXH3_64bits_withSeed(code.begin, (size_t)(code.end - code.begin) * sizeof *code.begin,
                                caps->identity);
}

static bool find_path(const struct gpu_kernel *kernel, uint64_t hash, const char *ending,
                      char path[OS_PATH_BYTES]) {
    char name[NAME_BYTES];
    (void)snprintf(name, sizeof name, "crashes/%s-%016" PRIx64 ".%s", kernel->shader->name, hash, ending);
    return os_cache_path(name, path);
}

static bool can_open(const char *path, const char *mode) {
    FILE *file = os_open(path, mode);
    return file && fclose(file) == 0;
}

static void attempt(const char *crash_path, FILE *attempts, bool is_alone, void (*compile)(void *context),
                    void *context) {
    (is_alone ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&compiling);
    if (attempts) {
        (void)fputc('.', attempts);
        (void)fflush(attempts);
    }
    crash_watch_run(&(struct crash_watch){crash_path, is_alone ? attempts : NULL}, compile, context);
    pthread_rwlock_unlock(&compiling);
}

bool crash_guard_compile(const struct gpu_caps *caps, const struct gpu_kernel *kernel,
                         void (*compile)(void *context), void *context) {
    const uint64_t hash = hash_shader(caps, kernel->shader);
    char crash_path[OS_PATH_BYTES], attempts_path[OS_PATH_BYTES];
    if (!find_path(kernel, hash, "crashed", crash_path) ||
        !find_path(kernel, gpu_kernel_hash(hash, kernel), "attempts", attempts_path)) {
        compile(context);
        return true;
    }
    if (can_open(crash_path, "rb")) {
        return false;
    }
    // NULL while another process compiles the same pipeline, or if the cache cannot be written.
    FILE *attempts = os_open_locked(attempts_path);
    const long unfinished = attempts && fseek(attempts, 0, SEEK_END) == 0 ? ftell(attempts) : 0;
    if (unfinished == 1) {
        log_line(LOG_INFO, "an earlier start ended while kernel %s was compiling, so it is compiled alone",
                 kernel->shader->name);
    }
    if (unfinished < 2) {
        attempt(crash_path, attempts, unfinished == 1, compile, context);
    } else {
        can_open(crash_path, "wb"); // creates the record of the crash
    }
    if (attempts) {
        os_discard_locked(attempts, attempts_path);
    }
    return unfinished < 2;
}
