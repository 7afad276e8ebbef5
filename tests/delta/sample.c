#include "delta/sample.h"

#include <math.h>

static float or_one(float scale) {
    return scale != 0 ? scale : 1;
}

static float *random_directions(size_t size, size_t count, float length) {
    float *vectors = random_floats(size * count, -1, 1);
    for (float *vector = vectors; vector < vectors + size * count; vector += size) {
        float energy = 0;
        for (size_t i = 0; i < size; i++) {
            energy += vector[i] * vector[i];
        }
        for (size_t i = 0; i < size; i++) {
            vector[i] *= length / sqrtf(energy);
        }
    }
    return vectors;
}

static float random_gate(enum gate_kind kind, size_t index) {
    switch (kind) {
    case GATES_NEAR_ZERO: return random_between(-1e-5F, 0);
    case GATES_MINUS_100: return -100;
    case GATES_MIXED: return index % 8 == 3 ? random_between(-100, -5) : random_between(-1e-3F, 0);
    case GATES_RAW: return index % 29 == 7 ? random_between(15, 100) : random_between(-8, 2);
    default: return random_between(-0.1F, 0);
    }
}

static void make_gates(struct sample *sample, const struct recipe *recipe) {
    const struct delta_sizes *sizes = &sample->sizes;
    const size_t rows = sizes->heads * sizes->tokens * sizes->sequences;
    const size_t width = sizes->per_channel ? sizes->head_size : 1;
    sample->gates = malloc(rows * width * sizeof(float));
    for (size_t i = 0; i < rows * width; i++) {
        sample->gates[i] = random_gate(recipe->gates, i);
    }
    if (recipe->gates == GATES_RAW) {
        sample->betas = random_floats(rows, -4, 4);
        sample->gate_bias = random_floats(width * sizes->heads, -2, 1);
        sample->gate_scale = random_floats(sizes->heads, -2, -0.05F);
    } else {
        sample->betas = random_floats(rows, recipe->identical_keys, recipe->gates == GATES_NEAR_ZERO ? 0.01F : 1);
    }
}

struct sample sample_make(struct recipe recipe) {
    struct sample sample = {.sizes = recipe.sizes};
    struct delta_sizes *sizes = &sample.sizes;
    sizes->key_heads = sizes->key_heads ? sizes->key_heads : sizes->heads;
    sizes->sequences = max_u64(sizes->sequences, 1);
    sizes->snapshots = max_u64(sizes->snapshots, 1);
    seed_random(hash_mix(sizes->tokens, sizes->head_size));

    const size_t size = sizes->head_size;
    const size_t key_rows = sizes->key_heads * sizes->tokens * sizes->sequences;
    sample.queries = random_directions(size, key_rows, or_one(recipe.query_scale));
    sample.keys = random_directions(size, key_rows, 1);
    for (size_t i = size; recipe.identical_keys && i < size * key_rows; i++) {
        sample.keys[i] = sample.keys[i - size];
    }
    sample.values = random_floats(delta_output_count(sizes), -or_one(recipe.value_scale), or_one(recipe.value_scale));
    make_gates(&sample, &recipe);
    sample.state_count = recipe.cache_rows ? recipe.cache_rows : sizes->sequences;
    sample.states = random_floats(size * size * sizes->heads * sample.state_count, -or_one(recipe.state_scale),
                                  or_one(recipe.state_scale));
    if (recipe.cache_rows) {
        sample.rows = malloc(sizes->sequences * sizeof *sample.rows);
        for (size_t i = 0; i < sizes->sequences; i++) {
            sample.rows[i] = (int32_t)((2 * i + 1) % recipe.cache_rows);
        }
    }

    sample.expected = calloc(delta_output_count(sizes) + sizes->snapshots * delta_snapshot_count(sizes), sizeof(double));
    delta_reference(sizes,
                    &(struct delta_inputs){sample.queries, sample.keys, sample.values, sample.gates, sample.betas,
                                           sample.states, sample.rows, sample.gate_bias, sample.gate_scale},
                    sample.expected);
    return sample;
}

void sample_free(struct sample *sample) {
    void *arrays[] = {sample->queries, sample->keys,      sample->values,     sample->gates, sample->betas,
                      sample->states,  sample->gate_bias, sample->gate_scale, sample->rows,  sample->expected};
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        free(arrays[i]);
    }
}

static double check(const struct sample *sample, const char *part, const float *values, size_t first, size_t count) {
    const double error = relative_squared_error(values, sample->expected + first, count);
    if (error > DELTA_TOLERANCE) {
        fail_msg("error %g in %s, with heads of %zu, %zu tokens and %s gates", error, part, sample->sizes.head_size,
                 sample->sizes.tokens, sample->sizes.per_channel ? "per-channel" : "scalar");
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
