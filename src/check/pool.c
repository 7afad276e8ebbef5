#include "check/pool.h"

#include <float.h>
#include <math.h>

#define STARTING_SECONDS 120
// A driver writes its shader cache as the process ends.
#define LEAVING_SECONDS 5

// Ends the process if it has not ended, and says how it did.
static void end_worker(struct worker *worker, double seconds, struct error *cause) {
    process_end(&worker->process, seconds, cause);
    *worker = (struct worker){0};
}

static bool start(const struct pool *pool, struct worker *worker, struct error *error) {
    const char *const arguments[] = {"check",      WORKER_FLAG, pool->llama_folder, pool->backend_path,
                                     pool->device, NULL};
    struct error cause = {0};
    *worker = (struct worker){0};
    return process_start_self(&worker->process, arguments, true, &cause) ||
           error_set(error, "cannot start a process: %s", cause.text);
}

static bool await_start(struct pool *pool, struct worker *worker, struct error *error) {
    struct device_info info = {0};
    if (!channel_await(worker->process.channel, STARTING_SECONDS) ||
        !channel_receive(worker->process.channel, &info, sizeof info)) {
        end_worker(worker, LEAVING_SECONDS, &info.failure);
        return error_set(error, "%s did not load: %s", pool->backend_path, info.failure.text);
    }
    pool->info = info;
    worker_add_refusal(&worker->process, &info.failure);
    return !error_is_set(&info.failure) || error_set(error, "%s", info.failure.text);
}

bool pool_open(struct pool *pool, struct error *error) {
    os_set_variable("GGML_NO_BACKTRACE", "1");
    bool ok = true;
    for (size_t i = 0; ok && i < pool->size; i++) {
        ok = start(pool, &pool->workers[i], error);
    }
    for (size_t i = 0; ok && i < pool->size; i++) {
        ok = await_start(pool, &pool->workers[i], error);
    }
    return ok;
}

void pool_close(struct pool *pool) {
    for (struct worker *worker = pool->workers; worker < pool->workers + pool->size; worker++) {
        if (worker->process.handle) {
            process_hang_up(&worker->process);
        }
    }
    for (struct worker *worker = pool->workers; worker < pool->workers + pool->size; worker++) {
        if (worker->process.handle) {
            end_worker(worker, LEAVING_SECONDS, &(struct error){0});
        }
    }
}

static void listen_to(const struct pool *pool, struct worker *worker, bool has_news) {
    struct outcome *outcome = worker->outcome, news;
    if (has_news && channel_receive(worker->process.channel, &news, sizeof news)) {
        *outcome = news;
        worker->outcome = news.is_provisional ? outcome : NULL;
        worker->deadline = DBL_MAX;       // the timeout is the device's, and only the reference is left
        if (news.fault == FAULT_STATUS) { // a backend may stay failed
            end_worker(worker, 0, &(struct error){0});
        }
    } else if (has_news || os_seconds() >= worker->deadline) {
        if (!has_news) {
            outcome->fault = outcome->fault == FAULT_CRASH ? FAULT_HANG : outcome->fault;
            error_set(&outcome->detail, "no answer in %g s", pool->timeout_seconds);
        }
        end_worker(worker, has_news ? LEAVING_SECONDS : 0, &outcome->detail);
    }
}

// Returns at once, with false, if all are idle.
static bool wait_for_news(struct pool *pool) {
    struct process *busy[POOL_MAX_WORKERS];
    double deadline = INFINITY;
    for (size_t i = 0; i < pool->size; i++) {
        struct worker *worker = &pool->workers[i];
        busy[i] = worker->outcome ? &worker->process : NULL;
        deadline = worker->outcome ? fmin(deadline, worker->deadline) : deadline;
    }
    if (deadline == INFINITY) {
        return false;
    }
    bool has_news[POOL_MAX_WORKERS];
    process_await(busy, pool->size, deadline, has_news);
    for (size_t i = 0; i < pool->size; i++) {
        if (pool->workers[i].outcome) {
            listen_to(pool, &pool->workers[i], has_news[i]);
        }
    }
    return true;
}

bool pool_submit(struct pool *pool, const struct job *job, struct outcome *outcome, struct error *error) {
    struct worker *worker = pool->workers;
    while (worker->outcome) {
        if (++worker == pool->workers + pool->size) {
            wait_for_news(pool);
            worker = pool->workers;
        }
    }
    if (!worker->process.handle && !(start(pool, worker, error) && await_start(pool, worker, error))) {
        return false;
    }
    *outcome = (struct outcome){FAULT_CRASH};
    job_send(worker->process.channel, job); // a worker that has gone is noticed later
    worker->outcome = outcome;
    worker->deadline = os_seconds() + pool->timeout_seconds;
    return true;
}

void pool_drain(struct pool *pool) {
    while (wait_for_news(pool)) {
    }
}
