#include "graph/fingerprint.h"

#include "graph/flow.h"

// All that a plan depends on lies before a tensor's name.
#define TENSOR_WORDS (offsetof(struct ggml_tensor, name) / sizeof(uint64_t))
_Static_assert(TENSOR_WORDS % 4 == 0 &&
                   offsetof(struct ggml_tensor, data) < offsetof(struct ggml_tensor, name),
               "ggml_tensor has another layout");

#define KEY(word) (0x9e3779b97f4a7c15ULL * (2 * (word) + 1))

// Every decoded token waits for this, so it is an NH hash, whose multiplications do not depend on each other.
static uint64_t hash_in_words(struct ggml_tensor *const *tensors, size_t count) {
    __extension__ typedef unsigned __int128 wide;
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++) {
        const char *bytes = (const char *)tensors[i];
        wide sum = (uintptr_t)bytes;
#pragma GCC unroll 32
        for (size_t word = 0; word < TENSOR_WORDS; word += 2) {
            uint64_t first = 0, second = 0;
            memcpy(&first, bytes + word * sizeof first, sizeof first);
            memcpy(&second, bytes + (word + 1) * sizeof second, sizeof second);
            sum += (wide)(first + KEY(word)) * (second + KEY(word + 1));
        }
        hash = hash_mix(hash_mix(hash, (uint64_t)sum), (uint64_t)(sum >> 64));
    }
    return hash;
}

// On Windows GCC does not align the stack for AVX.
#if defined(__x86_64__) && !defined(_WIN32)
#include <immintrin.h>

#define TENSOR_VECTORS (TENSOR_WORDS / 4)
#define PREFETCHED_TENSORS 8

// The same kind of hash on halves of words, in half the time. It is then bound by the L2 cache.
__attribute__((target("avx2"))) static uint64_t hash_in_vectors(struct ggml_tensor *const *tensors,
                                                                size_t count) {
    __m256i keys[TENSOR_VECTORS], lanes = {0};
    for (size_t word = 0; word < TENSOR_WORDS; word++) {
        keys[word / 4][word % 4] = (long long)KEY(word);
    }
    for (size_t i = 0; i < count; i++) {
        const __m256i *vectors = (const __m256i *)tensors[i];
        const __m256i *ahead = (const __m256i *)tensors[min_u64(i + PREFETCHED_TENSORS, count - 1)];
        __m256i sums = _mm256_set1_epi64x((intptr_t)vectors);
#pragma GCC unroll 8
        for (size_t at = 0; at < TENSOR_VECTORS; at++) {
            if (at % 2 == 0) {
                __builtin_prefetch(ahead + at);
            }
            const __m256i halves = _mm256_add_epi32(_mm256_loadu_si256(vectors + at), keys[at]);
            sums = _mm256_add_epi64(sums, _mm256_mul_epu32(halves, _mm256_srli_epi64(halves, 32)));
        }
        __builtin_prefetch(ahead + TENSOR_VECTORS);
        lanes = _mm256_add_epi64(lanes, sums);
        lanes = _mm256_add_epi64(lanes, _mm256_slli_epi64(lanes, 13));
        lanes = _mm256_xor_si256(lanes, _mm256_srli_epi64(lanes, 29));
    }
    return hash_mix(hash_mix(hash_mix(hash_mix(0, lanes[0]), lanes[1]), lanes[2]), lanes[3]);
}

static uint64_t hash_tensors(struct ggml_tensor *const *tensors, size_t count) {
    return __builtin_cpu_supports("avx2") ? hash_in_vectors(tensors, count) : hash_in_words(tensors, count);
}
#else
#define hash_tensors hash_in_words
#endif

void fingerprint_take(struct fingerprint *fingerprint, const struct graph *graph) {
    fingerprint_finish(fingerprint);
    struct flow flow;
    if (!graph->uid || !flow_init(&flow, graph)) {
        return;
    }
    size_t capacity = 0;
    bool ok = true;
    for (int node = 0; ok && node < graph->node_count; node++) {
        for (int slot = 0; ok && slot < GGML_MAX_SRC; slot++) {
            struct ggml_tensor *source = graph->nodes[node]->src[slot];
            if (!source || flow_index_of(&flow, source) >= 0) {
                continue;
            }
            struct ggml_tensor **inputs = (struct ggml_tensor **)array_make_room(
                (void *)fingerprint->inputs, fingerprint->input_count, &capacity, sizeof *inputs);
            ok = inputs != NULL;
            if (ok) {
                fingerprint->inputs = inputs;
                inputs[fingerprint->input_count++] = source;
            }
        }
    }
    flow_finish(&flow);
    fingerprint->uid = ok ? graph->uid : 0;
    fingerprint->node_count = graph->node_count;
    fingerprint->nodes_hash = hash_tensors(graph->nodes, (size_t)graph->node_count);
    fingerprint->inputs_hash = hash_tensors(fingerprint->inputs, fingerprint->input_count);
}

// The nodes come first: only if they still point to the inputs are those known to be alive.
bool fingerprint_matches(const struct fingerprint *fingerprint, const struct graph *graph) {
    return graph->uid && fingerprint->uid == graph->uid && fingerprint->node_count == graph->node_count &&
           fingerprint->nodes_hash == hash_tensors(graph->nodes, (size_t)graph->node_count) &&
           fingerprint->inputs_hash == hash_tensors(fingerprint->inputs, fingerprint->input_count);
}

void fingerprint_finish(struct fingerprint *fingerprint) {
    free((void *)fingerprint->inputs);
    *fingerprint = (struct fingerprint){0};
}
