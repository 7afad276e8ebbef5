// Preloaded into llama.cpp's programs. Their logger prints from a thread that nobody waits for, so on a busy
// machine the last lines are lost. This waits for it when main returns.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for RTLD_NEXT
#include <dlfcn.h>

typedef int main_function(int argc, char **argv, char **environment);
typedef int start_function(main_function *main, int argc, char **argv, void *init, void *finish,
                           void *loader_finish, void *stack_end);

static main_function *real_main;

static int main_then_flush(int argc, char **argv, char **environment) {
    const int status = real_main(argc, argv, environment);
    void *(*common_log_main)(void) = (void *(*)(void))dlsym(RTLD_DEFAULT, "_Z15common_log_mainv");
    void (*common_log_flush)(void *) =
        (void (*)(void *))dlsym(RTLD_DEFAULT, "_Z16common_log_flushP10common_log");
    if (common_log_main && common_log_flush) {
        common_log_flush(common_log_main());
    }
    return status;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,misc-use-internal-linkage): the C library fixes this name
int __libc_start_main(main_function *main, int argc, char **argv, void *init, void *finish,
                      void *loader_finish, void *stack_end) {
    real_main = main;
    start_function *start = (start_function *)dlsym(RTLD_NEXT, "__libc_start_main");
    return start(main_then_flush, argc, argv, init, finish, loader_finish, stack_end);
}
