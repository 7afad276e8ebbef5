#include "check/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <float.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os.h"

#define STARTING_SECONDS 120
// A driver writes its shader cache as the process ends.
#define LEAVING_SECONDS 5

static int milliseconds_until(double deadline) {
    return (int)ceil(1e3 * fmin(fmax(deadline - os_seconds(), 0), 1e6));
}

static bool is_readable(int channel, double seconds) {
    return poll(&(struct pollfd){channel, POLLIN}, 1, milliseconds_until(os_seconds() + seconds)) > 0;
}

// Ends the process if it has not ended, and says how it did.
static void end_worker(struct worker *worker, struct error *cause) {
    int status = 0;
    kill(worker->process, SIGKILL);
    waitpid(worker->process, &status, 0);
    char *line = NULL, last_line[sizeof cause->text] = "";
    size_t capacity = 0;
    const bool has_output = fseek(worker->output, 0, SEEK_SET) == 0;
    while (has_output && getline(&line, &capacity, worker->output) > 0) {
        if (strspn(line, " \t\n") < strlen(line)) {
            (void)snprintf(last_line, sizeof last_line, ", after: %.*s", (int)strcspn(line, "\n"), line);
        }
    }
    free(line);
    error_set(cause, "%s%s", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "The process ended",
              last_line);
    (void)fclose(worker->output);
    close(worker->channel);
    *worker = (struct worker){0};
}

// Returns an errno value.
static int spawn(const struct pool *pool, struct worker *worker, int channel) {
    char *const arguments[] = {
        "scoria", "check", WORKER_FLAG, (char *)pool->backend_path, (char *)pool->device, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(worker->output), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(worker->output), STDERR_FILENO);
    const int cause =
        posix_spawn(&worker->process, "/proc/self/exe", &actions, NULL, arguments, os_environment());
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

static bool start(const struct pool *pool, struct worker *worker, struct error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_set(error, "cannot make a socket pair: %s", strerror(errno));
        return false;
    }
    *worker = (struct worker){.channel = ends[0], .output = tmpfile()};
    const int cause = worker->output ? spawn(pool, worker, ends[1]) : errno;
    close(ends[1]);
    if (!worker->output || cause) {
        close(ends[0]);
        if (worker->output) {
            (void)fclose(worker->output);
        }
        *worker = (struct worker){0};
        error_set(error, "cannot start a process: %s", strerror(cause));
    }
    return worker->output != NULL;
}

static bool await_start(struct pool *pool, struct worker *worker, struct error *error) {
    struct device_info info = {0};
    if (!is_readable(worker->channel, STARTING_SECONDS) ||
        !channel_receive(worker->channel, &info, sizeof info)) {
        end_worker(worker, &info.failure);
        return error_set(error, "%s did not load: %s", pool->backend_path, info.failure.text);
    }
    pool->info = info;
    return !error_is_set(&info.failure) || error_set(error, "%s", info.failure.text);
}

bool pool_open(struct pool *pool, struct error *error) {
    setenv("GGML_NO_BACKTRACE", "1", 1);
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
        if (worker->process) {
            shutdown(worker->channel, SHUT_WR);
        }
    }
    for (struct worker *worker = pool->workers; worker < pool->workers + pool->size; worker++) {
        if (worker->process) {
            is_readable(worker->channel, LEAVING_SECONDS);
            end_worker(worker, &(struct error){0});
        }
    }
}

static void listen_to(const struct pool *pool, struct worker *worker, bool has_news) {
    struct outcome *outcome = worker->outcome, news;
    if (has_news && channel_receive(worker->channel, &news, sizeof news)) {
        *outcome = news;
        worker->outcome = news.is_provisional ? outcome : NULL;
        worker->deadline = DBL_MAX;       // the timeout is the device's, and only the reference is left
        if (news.fault == FAULT_STATUS) { // a backend may stay failed
            end_worker(worker, &(struct error){0});
        }
    } else if (has_news || os_seconds() >= worker->deadline) {
        if (!has_news) {
            outcome->fault = outcome->fault == FAULT_CRASH ? FAULT_HANG : outcome->fault;
            error_set(&outcome->detail, "no answer in %g s", pool->timeout_seconds);
        }
        end_worker(worker, &outcome->detail);
    }
}

// Returns at once, with false, if all are idle.
static bool wait_for_news(struct pool *pool) {
    struct pollfd channels[POOL_MAX_WORKERS];
    double deadline = INFINITY;
    for (size_t i = 0; i < pool->size; i++) {
        const struct worker *worker = &pool->workers[i];
        channels[i] = (struct pollfd){worker->outcome ? worker->channel : -1, POLLIN};
        deadline = worker->outcome ? fmin(deadline, worker->deadline) : deadline;
    }
    if (deadline == INFINITY) {
        return false;
    }
    poll(channels, pool->size, milliseconds_until(deadline));
    for (size_t i = 0; i < pool->size; i++) {
        if (pool->workers[i].outcome) {
            listen_to(pool, &pool->workers[i], channels[i].revents != 0);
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
    if (!worker->process && !(start(pool, worker, error) && await_start(pool, worker, error))) {
        return false;
    }
    *outcome = (struct outcome){FAULT_CRASH};
    job_send(worker->channel, job); // a worker that has gone is noticed later
    worker->outcome = outcome;
    worker->deadline = os_seconds() + pool->timeout_seconds;
    return true;
}

void pool_drain(struct pool *pool) {
    while (wait_for_news(pool)) {
    }
}
