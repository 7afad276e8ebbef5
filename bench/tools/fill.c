#include "fill.h"

#include "host.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_ROWS = 256, POOL_ROW_LENGTH = 256, POOL_ROWS_PER_COPY = 13 };

const char *fill_pool_folder;

// SplitMix64.
static uint64_t random_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static float random_fraction(uint64_t *state) {
    return ((float)(random_bits(state) >> 41) + 0.5F) * 0x1p-23F;
}

static float random_normal(uint64_t *state) {
    float radius = sqrtf(-2 * logf(random_fraction(state)));
    return radius * cosf(6.2831853F * random_fraction(state));
}

static void quantise_pool(enum ggml_type type, char *pool) {
    static float values[POOL_ROWS * POOL_ROW_LENGTH];
    float importance[POOL_ROW_LENGTH];
    uint64_t state = 0;
    for (int i = 0; i < POOL_ROWS * POOL_ROW_LENGTH; i++) {
        values[i] = random_normal(&state);
        importance[i % POOL_ROW_LENGTH] = 1;
    }
    ggml_quantize_chunk(type, values, pool, 0, POOL_ROWS, POOL_ROW_LENGTH, importance);
}

// Quantising is slow, so each type gets a few rows, and tensors are pieced together from them. Some
// quantisers take seconds just to start, so processes pass the rows on in files.
static const char *quantised_pool(enum ggml_type type) {
    static char pool[sizeof(float) * POOL_ROWS * POOL_ROW_LENGTH];
    size_t bytes = POOL_ROWS * ggml_row_size(type, POOL_ROW_LENGTH);
    char path[4096];
    snprintf(path, sizeof path, "%s/%s.pool", fill_pool_folder, ggml_type_name(type));
    if (!host_read_file(path, pool, bytes)) {
        quantise_pool(type, pool);
        host_write_file(path, pool, bytes);
    }
    return pool;
}

void fill_normal(const struct ggml_tensor *tensor, uint64_t seed, void *data) {
    const char *pool = quantised_pool(tensor->type);
    size_t row_bytes = ggml_row_size(tensor->type, POOL_ROW_LENGTH);
    size_t block_bytes = ggml_type_size(tensor->type);
    size_t copy_bytes = POOL_ROWS_PER_COPY * row_bytes;
    size_t starts = (POOL_ROWS * row_bytes - copy_bytes) / block_bytes;
    size_t bytes = ggml_nbytes(tensor);
    for (size_t done = 0; done < bytes; done += copy_bytes) {
        const char *piece = pool + (random_bits(&seed) % starts * block_bytes);
        memcpy((char *)data + done, piece, bytes - done < copy_bytes ? bytes - done : copy_bytes);
    }
}

void fill_unit_rows(const struct ggml_tensor *tensor, uint64_t seed, void *data) {
    fill_normal(tensor, seed, data);
    int64_t length = tensor->ne[0];
    float *end = (float *)data + ggml_nelements(tensor);
    for (float *row = data; row < end; row += length) {
        float squares = 0;
        for (int64_t i = 0; i < length; i++) {
            squares += row[i] * row[i];
        }
        float scale = 1 / sqrtf(squares);
        for (int64_t i = 0; i < length; i++) {
            row[i] *= scale;
        }
    }
}

void fill_fractions(const struct ggml_tensor *tensor, uint64_t seed, void *data) {
    float *values = data;
    for (int64_t i = 0, count = ggml_nelements(tensor); i < count; i++) {
        values[i] = random_fraction(&seed);
    }
}

void fill_log_decays(const struct ggml_tensor *tensor, uint64_t seed, void *data) {
    float *values = data;
    int64_t channels = tensor->ne[0] * tensor->ne[1];
    int64_t count = ggml_nelements(tensor);
    for (int64_t channel = 0; channel < channels; channel++) {
        float mean_rate = powf(1e-3F, random_fraction(&seed));
        for (int64_t i = channel; i < count; i += channels) {
            values[i] = -2 * mean_rate * random_fraction(&seed);
        }
    }
}

void fill_causal_mask(const struct ggml_tensor *tensor, uint64_t seed, void *data) {
    (void)seed;
    ggml_fp16_t *mask = data;
    ggml_fp16_t hidden = ggml_fp32_to_fp16(-INFINITY);
    int64_t cells = tensor->ne[0];
    int64_t tokens = tensor->ne[1];
    for (int64_t token = 0; token < tokens; token++) {
        for (int64_t cell = 0; cell < cells; cell++) {
            *mask++ = cell > cells - tokens + token ? hidden : 0;
        }
    }
}

struct arrival {
    float time;
    int32_t expert;
};

static int compare_arrivals(const void *left, const void *right) {
    float difference = ((const struct arrival *)left)->time - ((const struct arrival *)right)->time;
    return (difference > 0) - (difference < 0);
}

// Ordering exponential waiting times draws the experts without replacement, in proportion to their rates.
static void fill_ranking(const struct ggml_tensor *tensor, uint64_t seed, int32_t *ranking, bool skewed) {
    size_t experts = (size_t)tensor->ne[0];
    struct arrival *arrivals = host_resize(NULL, experts * sizeof *arrivals);
    for (int64_t token = 0; token < tensor->ne[1]; token++) {
        for (size_t n = 0; n < experts; n++) {
            float wait = -logf(random_fraction(&seed)) * (skewed ? (float)(n + 1) : 1);
            arrivals[n] = (struct arrival){wait, (int32_t)n};
        }
        qsort(arrivals, experts, sizeof *arrivals, compare_arrivals);
        for (size_t n = 0; n < experts; n++) {
            *ranking++ = arrivals[n].expert;
        }
    }
    free(arrivals);
}

void fill_even_ranking(const struct ggml_tensor *tensor, uint64_t seed, void *data) {
    fill_ranking(tensor, seed, data, false);
}

void fill_skewed_ranking(const struct ggml_tensor *tensor, uint64_t seed, void *data) {
    fill_ranking(tensor, seed, data, true);
}
