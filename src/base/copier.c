#include "base/copier.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/os.h"

#define MAX_HELPERS 11
#define PIECE_BYTES (64 * KIB)
#define LEAST_SHARED_BYTES (4 * PIECE_BYTES)
#define AWAKE_SECONDS 0.001

struct copier {
    // These three change only while no piece is left to take or to finish.
    char *target;
    const char *source;
    size_t bytes;
    atomic_size_t untaken, unfinished; // pieces

    pthread_mutex_t lock;
    pthread_cond_t has_work;
    atomic_size_t sleeping;
    atomic_bool is_closing;
    bool has_started;
    size_t helper_count;
    pthread_t helpers[MAX_HELPERS];
};

// Returns whether there were any.
static bool copy_pieces(struct copier *copier) {
    bool has_copied = false;
    for (size_t left = copier->untaken; left > 0;) {
        if (atomic_compare_exchange_weak(&copier->untaken, &left, left - 1)) {
            const size_t start = --left * PIECE_BYTES;
            memcpy(copier->target + start, copier->source + start,
                   min_u64(PIECE_BYTES, copier->bytes - start));
            copier->unfinished--;
            has_copied = true;
        }
    }
    return has_copied;
}

static void sleep_until_needed(struct copier *copier) {
    pthread_mutex_lock(&copier->lock);
    copier->sleeping++;
    while (!copier->untaken && !copier->is_closing) {
        pthread_cond_wait(&copier->has_work, &copier->lock);
    }
    copier->sleeping--;
    pthread_mutex_unlock(&copier->lock);
}

static void *help(void *argument) {
    struct copier *copier = argument;
    for (double last_needed = os_seconds(); !copier->is_closing;) {
        if (copy_pieces(copier)) {
            last_needed = os_seconds();
        } else if (os_seconds() - last_needed > AWAKE_SECONDS) {
            sleep_until_needed(copier);
            last_needed = os_seconds();
        }
    }
    return NULL;
}

static void wake_helpers(struct copier *copier) {
    pthread_mutex_lock(&copier->lock);
    pthread_cond_broadcast(&copier->has_work);
    pthread_mutex_unlock(&copier->lock);
}

// A quarter of the processors is left to the driver and to other programs.
static void start_helpers(struct copier *copier) {
    const size_t wanted = min_u64(max_u64((uint64_t)os_processor_count() * 3 / 4, 1) - 1, MAX_HELPERS);
    copier->has_started = true;
    while (copier->helper_count < wanted &&
           pthread_create(&copier->helpers[copier->helper_count], NULL, help, copier) == 0) {
        copier->helper_count++;
    }
}

struct copier *copier_create(void) {
    struct copier *copier = calloc(1, sizeof *copier);
    if (copier) {
        pthread_mutex_init(&copier->lock, NULL);
        pthread_cond_init(&copier->has_work, NULL);
    }
    return copier;
}

void copier_destroy(struct copier *copier) {
    if (!copier) {
        return;
    }
    copier->is_closing = true;
    wake_helpers(copier);
    while (copier->helper_count > 0) {
        pthread_join(copier->helpers[--copier->helper_count], NULL);
    }
    pthread_cond_destroy(&copier->has_work);
    pthread_mutex_destroy(&copier->lock);
    free(copier);
}

void copier_copy(struct copier *copier, void *target, const void *source, size_t bytes) {
    if (bytes < LEAST_SHARED_BYTES) {
        memcpy(target, source, bytes);
        return;
    }
    if (!copier->has_started) {
        start_helpers(copier);
    }
    copier->target = target;
    copier->source = source;
    copier->bytes = bytes;
    copier->unfinished = divide_up(bytes, PIECE_BYTES);
    copier->untaken = divide_up(bytes, PIECE_BYTES);
    if (copier->sleeping) {
        wake_helpers(copier);
    }
    copy_pieces(copier);
    while (copier->unfinished) {
    }
}
