#include "base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/os.h"

#define MAX_THREADS 16
#define COPY_THREADS 4
#define COPY_PIECE_BYTES (2 * MIB) // takes far longer than starting a thread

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

struct copy {
    char *target;
    const char *source;
    size_t bytes, piece_bytes;
};

static void copy_piece(void *context, size_t index) {
    const struct copy *copy = context;
    const size_t start = index * copy->piece_bytes;
    memcpy(copy->target + start, copy->source + start, min_u64(copy->piece_bytes, copy->bytes - start));
}

void parallel_copy(void *target, const void *source, size_t bytes) {
    const size_t pieces = min_u64(max_u64(bytes / COPY_PIECE_BYTES, 1), COPY_THREADS);
    parallel_for(pieces, copy_piece, &(struct copy){target, source, bytes, divide_up(bytes, pieces)});
}
