// The gated delta net as its definition reads, in float64.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct delta_sizes {
    size_t head_size, heads, key_heads, tokens, sequences, snapshots;
    bool per_channel;
};

// Packed arrays, fastest dimension first.
struct delta_inputs {
    const float *queries, *keys; // [head size, key heads, tokens, sequences]
    const float *values;         // [head size, heads, tokens, sequences]
    const float *gates;          // [1 or head size, heads, tokens, sequences]
    const float *betas;          // [heads, tokens, sequences]
    const float *states;         // [key channels, value columns, heads, sequences or cache rows]
    const int32_t *rows;         // [sequences], or NULL
    const float *gate_bias;      // [1 or head size, heads], or NULL; with it the gates and betas are raw
    const float *gate_scale;     // [heads]
};

size_t delta_output_count(const struct delta_sizes *sizes);
// The values in one snapshot of every sequence.
size_t delta_snapshot_count(const struct delta_sizes *sizes);

// Fills `result` as GATED_DELTA_NET does: the outputs, then a snapshot for each of the last tokens, newest
// first.
void delta_reference(const struct delta_sizes *sizes, const struct delta_inputs *inputs, double *result);
