// The shape of the kernel for a few tokens in a short context.
#include "ops/attention/problem.h"
#include "shaders.h"

#define MOST_THREADS 1024

enum short_constant { KEY_OCTETS = ATTENTION_FIRST_OWN_CONSTANT, VALUE_OCTETS, TEAM };

// As attention_short.comp and what it includes declare them.
static uint64_t shared_bytes(const struct gpu_limits *limits, uint32_t threads) {
    return 8ULL * ATTENTION_SHORT_CELLS + 32ULL * threads + 12ULL * threads / limits->subgroup_size +
           ATTENTION_MAX_SPAN / 8 + 16;
}

// Each row reads its keys and values for itself, which pays only while rows and cells are few.
bool attention_short_shape(const struct gpu_caps *caps, const struct attention_problem *problem,
                           struct attention_shape *shape) {
    const struct gpu_limits *limits = &caps->limits;
    uint32_t threads = (uint32_t)min_u64(MOST_THREADS, limits->threads);
    while (shared_bytes(limits, threads) > limits->shared_bytes) {
        threads /= 2;
    }
    const uint32_t key_octets = (uint32_t)problem->keys->ne[0] / 8;
    *shape = (struct attention_shape){
        .kernel = {&shader_attention_short,
                   threads,
                   {[KEY_OCTETS] = key_octets,
                    [VALUE_OCTETS] = (uint32_t)problem->values->ne[0] / 8,
                    [TEAM] = (uint32_t)min_u64(power_of_two_at_least(key_octets), limits->subgroup_size)}},
        .rows = 1,
        .span = problem->cells,
        .splits = 1};
    return (uint64_t)problem->tokens * problem->batches <= MAX_FIXED_TOKENS &&
           problem->cells <= ATTENTION_SHORT_CELLS;
}
