#include "runtime/replay.h"

// In dispatches. A recording's own command pool weighs as much as a few.
#define MAX_WEIGHT 65536
#define RECORDING_WEIGHT 16
// A growing context leaves a trail of graphs that never come again. A model that is split among devices has
// hundreds of graphs for each token, so how long one may lie unused grows with their number.
#define STALE_RUNS 1024
#define STALE_RUNS_PER_RECORDING 4

static size_t signature_bucket(struct signature signature) {
    return signature.halves[0] % REPLAY_BUCKETS;
}

struct recording *replay_find(const struct replay_cache *cache, struct signature signature) {
    struct recording *recording = cache->by_signature[signature_bucket(signature)];
    while (recording && memcmp(&recording->signature, &signature, sizeof signature) != 0) {
        recording = recording->next_by_signature;
    }
    return recording;
}

struct recording *replay_find_uid(const struct replay_cache *cache, uint64_t uid) {
    struct recording *recording = cache->by_uid[uid % REPLAY_BUCKETS];
    while (recording && recording->uid != uid) {
        recording = recording->next_by_uid;
    }
    return recording;
}

static void drop_uid(struct replay_cache *cache, struct recording *recording) {
    if (recording && recording->uid) {
        struct recording **link = &cache->by_uid[recording->uid % REPLAY_BUCKETS];
        while (*link != recording) {
            link = &(*link)->next_by_uid;
        }
        *link = recording->next_by_uid;
        recording->uid = 0;
    }
}

void replay_set_uid(struct replay_cache *cache, struct recording *recording, uint64_t uid) {
    drop_uid(cache, recording);
    if (uid) {
        drop_uid(cache, replay_find_uid(cache, uid));
        recording->uid = uid;
        recording->next_by_uid = cache->by_uid[uid % REPLAY_BUCKETS];
        cache->by_uid[uid % REPLAY_BUCKETS] = recording;
    }
}

static void unlink_by_age(struct replay_cache *cache, const struct recording *recording) {
    *(recording->older ? &recording->older->newer : &cache->oldest) = recording->newer;
    *(recording->newer ? &recording->newer->older : &cache->newest) = recording->older;
}

static void link_as_newest(struct replay_cache *cache, struct recording *recording) {
    recording->older = cache->newest;
    recording->newer = NULL;
    recording->last_run = cache->runs;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = recording;
    cache->newest = recording;
}

static void forget_oldest(struct replay_cache *cache) {
    struct recording *recording = cache->oldest;
    struct recording **link = &cache->by_signature[signature_bucket(recording->signature)];
    while (*link != recording) {
        link = &(*link)->next_by_signature;
    }
    *link = recording->next_by_signature;
    drop_uid(cache, recording);
    unlink_by_age(cache, recording);
    cache->count--;
    cache->weight -= recording->dispatch_count + RECORDING_WEIGHT;
    gpu_program_destroy(recording->program);
    cache->release(recording);
}

void replay_add(struct replay_cache *cache, struct recording *recording) {
    cache->weight += recording->dispatch_count + RECORDING_WEIGHT;
    while (cache->oldest &&
           (cache->weight > MAX_WEIGHT ||
            cache->runs - cache->oldest->last_run > STALE_RUNS + STALE_RUNS_PER_RECORDING * cache->count)) {
        forget_oldest(cache);
    }
    struct recording **bucket = &cache->by_signature[signature_bucket(recording->signature)];
    recording->uid = 0;
    recording->next_by_signature = *bucket;
    *bucket = recording;
    link_as_newest(cache, recording);
    cache->count++;
}

bool replay_run(struct replay_cache *cache, struct recording *recording, struct error *error) {
    cache->runs++;
    unlink_by_age(cache, recording);
    link_as_newest(cache, recording);
    return gpu_program_run(recording->program, error);
}

void replay_clear(struct replay_cache *cache) {
    while (cache->oldest) {
        forget_oldest(cache);
    }
}
