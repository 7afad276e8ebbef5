// The replay cache: recorded programs, found by their graph's signature or by the uid under which it last
// ran. It is bounded by the dispatches that it holds, and forgets the least recently used recordings first.
#pragma once

#include "gpu/program.h"

#define REPLAY_BUCKETS 1024

// A 128-bit hash of everything that a plan depends on.
struct signature {
    uint64_t halves[2];
};

// The cache's user embeds this in a struct of its own, and sets the first three fields.
struct recording {
    struct signature signature;
    struct gpu_program *program;
    size_t dispatch_count;

    uint64_t uid, last_run;
    struct recording *next_by_signature, *next_by_uid, *older, *newer;
};

// Starts as zeros, but for `release`.
struct replay_cache {
    void (*release)(struct recording *recording); // frees one whose program has been destroyed
    struct recording *by_signature[REPLAY_BUCKETS], *by_uid[REPLAY_BUCKETS];
    struct recording *oldest, *newest;
    size_t count, weight;
    uint64_t runs;
};

// Both return NULL if there is none.
struct recording *replay_find(const struct replay_cache *cache, struct signature signature);
struct recording *replay_find_uid(const struct replay_cache *cache, uint64_t uid);

// Takes the recording over, and may forget others to make room.
void replay_add(struct replay_cache *cache, struct recording *recording);
// Gives it the uid, which any other recording loses. 0 is none.
void replay_set_uid(struct replay_cache *cache, struct recording *recording, uint64_t uid);
// Queues its program.
bool replay_run(struct replay_cache *cache, struct recording *recording, struct error *error);
void replay_clear(struct replay_cache *cache);
