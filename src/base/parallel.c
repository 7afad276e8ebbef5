#include "base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/os.h"

#define MAX_THREADS 16

struct job {
    parallel_task *task;
    void *context;
    size_t count;
    atomic_size_t next;
};

static void *work_through(void *argument) {
    struct job *job = argument;
    for (size_t index = job->next++; index < job->count; index = job->next++) {
        job->task(job->context, index);
    }
    return NULL;
}

void parallel_for(size_t count, parallel_task *task, void *context) {
    struct job job = {task, context, count};
    const size_t useful = min_u64(count, MAX_THREADS);
    const size_t wanted = useful > 1 ? min_u64(useful, os_processor_count()) : 1;
    pthread_t helpers[MAX_THREADS];
    size_t running = 0;
    while (running + 1 < wanted && pthread_create(&helpers[running], NULL, work_through, &job) == 0) {
        running++;
    }
    work_through(&job);
    while (running > 0) {
        pthread_join(helpers[--running], NULL);
    }
}
