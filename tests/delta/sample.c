#include "delta/sample.h"

#include <math.h>

#include "base/random.h"
#include "support/test.h"

static float *random_floats(uint64_t *random, size_t count, float least, float most) {
    float *values = calloc(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = random_float(random, least, most);
    }
    return values;
}

static float or_one(float scale) {
    return scale != 0 ? scale : 1;
}

static float *random_directions(uint64_t *random, size_t size, size_t count, float length) {
    float *vectors = calloc(size * count, sizeof *vectors);
    for (size_t row = 0; row < count; row++) {
        float *vector = vectors + row * size;
        float energy = 0;
        for (size_t i = 0; i < size; i++) {
            vector[i] = random_float(random, -1, 1);
            energy += vector[i] * vector[i];
        }
        for (size_t i = 0; i < size; i++) {
            vector[i] *= length / sqrtf(energy);
        }
    }
    return vectors;
}

static float random_gate(uint64_t *random, enum gate_kind kind, size_t index) {
    switch (kind) {
    case GATES_NEAR_ZERO: return random_float(random, -1e-5F, 0);
    case GATES_MINUS_100: return -100;
    case GATES_MIXED:
        return index % 8 == 3 ? random_float(random, -100, -5) : random_float(random, -1e-3F, 0);
    case GATES_RAW: return index % 29 == 7 ? random_float(random, 15, 100) : random_float(random, -8, 2);
    default: return random_float(random, -0.1F, 0);
    }
}

static void make_gates(uint64_t *random, struct sample *sample, const struct sample_kind *kind) {
    const struct delta_sizes *sizes = &sample->sizes;
    const size_t rows = sizes->heads * sizes->tokens * sizes->sequences;
    const size_t width = sizes->per_channel ? sizes->head_size : 1;
    sample->gates = malloc(rows * width * sizeof(float));
    for (size_t i = 0; i < rows * width; i++) {
        sample->gates[i] = random_gate(random, kind->gates, i);
    }
    if (kind->gates == GATES_RAW) {
        sample->betas = random_floats(random, rows, -4, 4);
        sample->gate_bias = random_floats(random, width * sizes->heads, -2, 1);
        sample->gate_scale = random_floats(random, sizes->heads, -2, -0.05F);
    } else {
        sample->betas =
            random_floats(random, rows, kind->identical_keys, kind->gates == GATES_NEAR_ZERO ? 0.01F : 1);
    }
}

struct sample sample_make(struct sample_kind kind) {
    struct sample sample = {.sizes = kind.sizes};
    struct delta_sizes *sizes = &sample.sizes;
    sizes->key_heads = sizes->key_heads ? sizes->key_heads : sizes->heads;
    sizes->sequences = max_u64(sizes->sequences, 1);
    sizes->snapshots = max_u64(sizes->snapshots, 1);
    uint64_t *random = &(uint64_t){hash_mix(sizes->tokens, sizes->head_size)};

    const size_t size = sizes->head_size;
    const size_t key_rows = sizes->key_heads * sizes->tokens * sizes->sequences;
    sample.queries = random_directions(random, size, key_rows, or_one(kind.query_scale));
    sample.keys = random_directions(random, size, key_rows, 1);
    for (size_t i = size; kind.identical_keys && i < size * key_rows; i++) {
        sample.keys[i] = sample.keys[i - size];
    }
    sample.values =
        random_floats(random, delta_output_count(sizes), -or_one(kind.value_scale), or_one(kind.value_scale));
    make_gates(random, &sample, &kind);
    sample.state_count = kind.cache_rows ? kind.cache_rows : sizes->sequences;
    sample.states = random_floats(random, size * size * sizes->heads * sample.state_count,
                                  -or_one(kind.state_scale), or_one(kind.state_scale));
    if (kind.cache_rows) {
        sample.rows = malloc(sizes->sequences * sizeof *sample.rows);
        for (size_t i = 0; i < sizes->sequences; i++) {
            sample.rows[i] = (int32_t)((2 * i + 1) % kind.cache_rows);
        }
    }

    sample.expected =
        calloc(delta_output_count(sizes) + sizes->snapshots * delta_snapshot_count(sizes), sizeof(double));
    sample_update_expected(&sample);
    return sample;
}

void sample_update_expected(struct sample *sample) {
    delta_reference(&sample->sizes,
                    &(struct delta_inputs){sample->queries, sample->keys, sample->values, sample->gates,
                                           sample->betas, sample->states, sample->rows, sample->gate_bias,
                                           sample->gate_scale},
                    sample->expected);
}

void sample_free(struct sample *sample) {
    void *arrays[] = {sample->queries, sample->keys,    sample->values,    sample->gates,
                      sample->betas,   sample->states,  sample->gate_bias, sample->gate_scale,
                      sample->rows,    sample->expected};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        free(arrays[i]);
    }
}

static double check(const struct sample *sample, const char *part, const float *values, size_t first,
                    size_t count) {
    const double error = compare_nmse(values, sample->expected + first, count);
    if (error > DELTA_TOLERANCE) {
        fail_msg("error %g in %s, with heads of %zu, %zu tokens and %s gates", error, part,
                 sample->sizes.head_size, sample->sizes.tokens,
                 sample->sizes.per_channel ? "per-channel" : "scalar");
    }
    return error;
}

double sample_check_outputs(const struct sample *sample, const float *outputs) {
    return check(sample, "the outputs", outputs, 0, delta_output_count(&sample->sizes));
}

double sample_check_snapshot(const struct sample *sample, size_t slot, const float *snapshot) {
    const size_t count = delta_snapshot_count(&sample->sizes);
    return check(sample, "a snapshot", snapshot, delta_output_count(&sample->sizes) + slot * count, count);
}
