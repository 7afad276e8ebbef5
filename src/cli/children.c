#include "cli/children.h"

#include <float.h>
#include <math.h>

#define LEAVING_SECONDS 5

struct child {
    struct process process;
    bool is_busy;
    size_t task;
    double deadline;
};

static bool assign(const struct child_tasks *tasks, struct child *child, size_t task, struct error *error) {
    struct error cause = {0};
    if (!child->process.handle && !process_start_self(&child->process, tasks->arguments, false, &cause)) {
        return error_set(error, "cannot start a process: %s", cause.text);
    }
    child->is_busy = true;
    child->task = task;
    child->deadline = tasks->timeout_seconds ? os_seconds() + tasks->timeout_seconds : DBL_MAX;
    tasks->ask(tasks->context, task, child->process.channel); // a child that has gone is noticed later
    return true;
}

static void listen_to(const struct child_tasks *tasks, struct child *child, bool has_news) {
    if (!has_news && os_seconds() < child->deadline) {
        return;
    }
    child->is_busy = false;
    if (has_news && tasks->take_answer(tasks->context, child->task, child->process.channel)) {
        return;
    }
    struct error cause = {0};
    if (!has_news) {
        error_set(&cause, "no answer in %u s", tasks->timeout_seconds);
    }
    process_end(&child->process, has_news ? LEAVING_SECONDS : 0, &cause);
    tasks->lose(tasks->context, child->task, cause.text);
}

bool children_run(const struct child_tasks *tasks, struct error *error) {
    struct child children[MAX_CHILDREN] = {0};
    bool ok = true;
    for (size_t next = 0, busy_count = 1; ok && busy_count;) {
        struct process *busy[MAX_CHILDREN];
        bool has_news[MAX_CHILDREN];
        double deadline = DBL_MAX;
        busy_count = 0;
        for (size_t i = 0; i < tasks->processes; i++) {
            struct child *child = &children[i];
            if (ok && !child->is_busy && next < tasks->count) {
                ok = assign(tasks, child, next++, error);
            }
            busy[i] = child->is_busy ? &child->process : NULL;
            busy_count += child->is_busy;
            deadline = child->is_busy ? fmin(deadline, child->deadline) : deadline;
        }
        process_await(busy, tasks->processes, busy_count ? deadline : 0, has_news);
        for (size_t i = 0; i < tasks->processes; i++) {
            if (busy[i]) {
                listen_to(tasks, &children[i], has_news[i]);
            }
        }
    }
    for (struct child *child = children; child < children + tasks->processes; child++) {
        if (child->process.handle) {
            process_hang_up(&child->process);
            process_end(&child->process, LEAVING_SECONDS, &(struct error){0});
        }
    }
    return ok;
}
