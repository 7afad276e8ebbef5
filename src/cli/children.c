#define _GNU_SOURCE // for MAP_ANONYMOUS
#include "cli/children.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

struct progress {
    atomic_size_t next_task;
    struct child {
        pid_t process; // 0 if there is none
        size_t task;   // the count or more when it has none
    } children[MAX_CHILDREN];
};

void *children_share(size_t bytes, struct error *error) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        error_set(error, "cannot map shared memory: %s", strerror(errno));
        return NULL;
    }
    return memory;
}

void children_unshare(void *memory, size_t bytes) {
    munmap(memory, bytes);
}

static _Noreturn void work(const struct child_tasks *tasks, struct progress *progress, struct child *child,
                           pid_t parent) {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    (void)signal(SIGALRM, SIG_DFL);
    while (getppid() == parent && (child->task = progress->next_task++) < tasks->count) {
        alarm(tasks->timeout_seconds);
        tasks->run(tasks->context, child->task);
    }
    _exit(EXIT_SUCCESS);
}

static bool start(const struct child_tasks *tasks, struct progress *progress, struct child *child,
                  struct error *error) {
    child->task = tasks->count;
    (void)fflush(NULL);
    const pid_t parent = getpid(), process = fork();
    if (process == 0) {
        work(tasks, progress, child, parent);
    }
    child->process = process > 0 ? process : 0;
    return process > 0 || error_set(error, "cannot start a process: %s", strerror(errno));
}

static void report_loss(const struct child_tasks *tasks, size_t task, int status) {
    struct error cause = {0};
    if (!WIFSIGNALED(status)) {
        error_set(&cause, "the process ended with status %d", WEXITSTATUS(status));
    } else if (WTERMSIG(status) == SIGALRM) {
        error_set(&cause, "no answer in %u s", tasks->timeout_seconds);
    } else {
        error_set(&cause, "%s", strsignal(WTERMSIG(status)));
    }
    tasks->lose(tasks->context, task, cause.text);
}

bool children_run(const struct child_tasks *tasks, struct error *error) {
    struct progress *progress = children_share(sizeof *progress, error);
    if (!progress) {
        return false;
    }
    (void)signal(SIGCHLD, SIG_DFL); // if it were ignored, wait would have no status
    struct child *const first = progress->children, *const end =
                                                        first + min_u64(tasks->processes, tasks->count);
    struct error cause = {0};
    size_t running = 0;
    for (struct child *child = first; child < end; child++) {
        running += start(tasks, progress, child, &cause);
    }
    while (running > 0) {
        int status = 0;
        const pid_t ended = wait(&status);
        for (struct child *child = first; ended > 0 && child < end; child++) {
            if (child->process != ended) {
                continue;
            }
            child->process = 0;
            if (child->task < tasks->count) {
                report_loss(tasks, child->task, status);
            }
            running -= progress->next_task >= tasks->count || !start(tasks, progress, child, &cause);
        }
    }
    const bool is_done = progress->next_task >= tasks->count;
    children_unshare(progress, sizeof *progress);
    return is_done || error_set(error, "%s", cause.text);
}
