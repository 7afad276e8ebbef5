#include "base/crash_watch.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/os.h"

// A compiler may crash by running out of stack, and the handler then needs some of its own.
#define HANDLER_STACK_BYTES (64 * KIB)

static atomic_int interrupt_file = -1;

static void note_interrupt(void) {
    const int file = interrupt_file;
    if (file >= 0) {
        (void)!ftruncate(file, 0);
    }
}

#ifdef _WIN32
#include <windows.h>

static _Thread_local const wchar_t *crash_path;
static _Thread_local bool has_faulted;

// It sees every exception first, those that the driver goes on to catch too.
static LONG CALLBACK on_exception(EXCEPTION_POINTERS *exception) {
    const bool is_error = exception->ExceptionRecord->ExceptionCode >> 28 == 0xc;
    if (is_error && crash_path) {
        has_faulted = true;
        CloseHandle(
            CreateFileW(crash_path, GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, FILE_ATTRIBUTE_NORMAL, NULL));
    }
    return EXCEPTION_CONTINUE_SEARCH;
}

static BOOL WINAPI on_console_event(DWORD event) {
    (void)event;
    note_interrupt();
    return FALSE;
}

static void run_watched(const struct crash_watch *watch, void (*task)(void *context), void *context) {
    wchar_t path[OS_PATH_BYTES];
    has_faulted = false;
    crash_path = os_widen(watch->crash_path, path);
    SetThreadStackGuarantee(&(ULONG){HANDLER_STACK_BYTES});
    void *handler = AddVectoredExceptionHandler(TRUE, on_exception);
    SetConsoleCtrlHandler(on_console_event, TRUE);
    task(context);
    SetConsoleCtrlHandler(on_console_event, FALSE);
    RemoveVectoredExceptionHandler(handler);
    crash_path = NULL;
}
#else
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

static _Thread_local const char *volatile crash_path;
static _Thread_local volatile bool has_faulted;

static struct watched_signal {
    int number;
    bool is_interrupt;
    unsigned watchers;
    struct sigaction previous;
} signals[] = {{SIGSEGV}, {SIGBUS},       {SIGILL},        {SIGFPE},      {SIGTRAP},
               {SIGABRT}, {SIGINT, true}, {SIGTERM, true}, {SIGHUP, true}};
static pthread_mutex_t signals_lock = PTHREAD_MUTEX_INITIALIZER;

static void on_signal(int number, siginfo_t *info, void *context) {
    const struct watched_signal *watched = signals;
    while (watched->number != number) {
        watched++;
    }
    if (watched->is_interrupt) {
        note_interrupt();
    } else if (crash_path) {
        has_faulted = true;
        close(creat(crash_path, 0666));
    }
    const struct sigaction *previous = &watched->previous;
    if (previous->sa_handler == SIG_DFL || previous->sa_handler == SIG_IGN) {
        sigaction(number, previous, NULL);
        (void)raise(number);
    } else if (previous->sa_flags & SA_SIGINFO) {
        previous->sa_sigaction(number, info, context);
    } else {
        previous->sa_handler(number);
    }
}

// The program may set a handler of its own meanwhile, which then stays.
static void count_watcher(const struct crash_watch *watch, bool is_starting) {
    pthread_mutex_lock(&signals_lock);
    for (struct watched_signal *watched = signals; watched < signals + COUNT_OF(signals); watched++) {
        if (watched->is_interrupt && !watch->emptied_on_interrupt) {
            continue;
        }
        struct sigaction action;
        sigaction(watched->number, NULL, &action);
        watched->watchers += is_starting ? 1 : -1;
        if (is_starting && watched->watchers == 1 && action.sa_sigaction != on_signal) {
            watched->previous = action;
            action.sa_sigaction = on_signal;
            action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
            sigaction(watched->number, &action, NULL);
        } else if (watched->watchers == 0 && action.sa_sigaction == on_signal) {
            sigaction(watched->number, &watched->previous, NULL);
        }
    }
    pthread_mutex_unlock(&signals_lock);
}

static void run_watched(const struct crash_watch *watch, void (*task)(void *context), void *context) {
    char handler_stack[HANDLER_STACK_BYTES];
    stack_t previous_stack;
    const bool has_stack = sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack},
                                       &previous_stack) == 0;
    has_faulted = false;
    crash_path = watch->crash_path;
    count_watcher(watch, true);
    task(context);
    count_watcher(watch, false);
    crash_path = NULL;
    if (has_stack) {
        sigaltstack(&previous_stack, NULL);
    }
}
#endif

void crash_watch_run(const struct crash_watch *watch, void (*task)(void *context), void *context) {
    if (watch->emptied_on_interrupt) {
        interrupt_file = fileno(watch->emptied_on_interrupt);
    }
    run_watched(watch, task, context);
    if (watch->emptied_on_interrupt) {
        interrupt_file = -1;
    }
    if (has_faulted) {
        os_remove(watch->crash_path);
    }
}
