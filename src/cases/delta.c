#include "cases/delta.h"

#include <math.h>
#include <string.h>

size_t delta_output_count(const struct delta_sizes *sizes) {
    return sizes->head_size * sizes->heads * sizes->tokens * sizes->sequences;
}

size_t delta_snapshot_count(const struct delta_sizes *sizes) {
    return sizes->head_size * sizes->head_size * sizes->heads * sizes->sequences;
}

// `row` counts heads over all tokens and sequences.
static double decay_at(const struct delta_sizes *sizes, const struct delta_inputs *inputs, size_t row,
                       size_t channel) {
    const size_t width = sizes->per_channel ? sizes->head_size : 1;
    const size_t head = row % sizes->heads;
    const double gate = inputs->gates[row * width + channel % width];
    if (!inputs->gate_bias) {
        return exp(gate);
    }
    const double biased = gate + inputs->gate_bias[head * width + channel % width];
    return exp(inputs->gate_scale[head] * (fmax(biased, 0) + log1p(exp(-fabs(biased)))));
}

static double dot(const double *column, const float *vector, size_t size) {
    double sum = 0;
    for (size_t i = 0; i < size; i++) {
        sum += column[i] * vector[i];
    }
    return sum;
}

// `token` counts over all sequences.
static void advance(const struct delta_sizes *sizes, const struct delta_inputs *inputs, size_t token,
                    size_t head, double *state, double *outputs) {
    const size_t size = sizes->head_size;
    const size_t row = token * sizes->heads + head;
    const size_t key_row = token * sizes->key_heads + head % sizes->key_heads;
    const float *key = inputs->keys + key_row * size;
    const double beta = inputs->gate_bias ? 1 / (1 + exp(-(double)inputs->betas[row])) : inputs->betas[row];
    for (size_t i = 0; i < size; i++) {
        const double decay = decay_at(sizes, inputs, row, i);
        for (size_t j = 0; j < size; j++) {
            state[j * size + i] *= decay;
        }
    }
    for (size_t j = 0; j < size; j++) {
        double *column = state + j * size;
        const double delta = beta * (inputs->values[row * size + j] - dot(column, key, size));
        for (size_t i = 0; i < size; i++) {
            column[i] += delta * key[i];
        }
        outputs[row * size + j] = dot(column, inputs->queries + key_row * size, size) / sqrt((double)size);
    }
}

void delta_reference(const struct delta_sizes *sizes, const struct delta_inputs *inputs, double *result) {
    const size_t area = sizes->head_size * sizes->head_size;
    for (size_t sequence = 0; sequence < sizes->sequences; sequence++) {
        const size_t source = inputs->rows ? (size_t)inputs->rows[sequence] : sequence;
        for (size_t head = 0; head < sizes->heads; head++) {
            // The newest snapshot is the working copy.
            double *state = result + delta_output_count(sizes) + (sequence * sizes->heads + head) * area;
            for (size_t i = 0; i < area; i++) {
                state[i] = inputs->states[(source * sizes->heads + head) * area + i];
            }
            for (size_t token = 0; token < sizes->tokens; token++) {
                advance(sizes, inputs, sequence * sizes->tokens + token, head, state, result);
                const size_t slot = sizes->tokens - 1 - token;
                if (slot > 0 && slot < sizes->snapshots) {
                    memcpy(state + slot * delta_snapshot_count(sizes), state, area * sizeof *state);
                }
            }
        }
    }
}
