// Mamba-2's recurrence for a few tokens, with the nodes around it:
//   dt = softplus(steps + bias);  s = s exp(A dt) + B x dt;  y = C . s + D x;  result = [SILU(gates) *] y
#ifndef SCORIA_OPS_RECURRENT_SSM_STEP_H
#define SCORIA_OPS_RECURRENT_SSM_STEP_H

#include "kernel/arguments.h"

#define SSM_STEP_LANES_CONSTANT 0
#define SSM_STEP_VEC4S_CONSTANT 1
#define SSM_STEP_GATED_CONSTANT 2
// x, B and C are recomputed from a convolution (kernel/convolution.h), and their arguments are its fresh
// samples.
#define SSM_STEP_CONVOLVES_CONSTANT 3

#define SSM_STEP_MOST_TOKENS 8

// Each token's floats are packed, and all the tokens of all sequences are evenly spaced.
SHARED_STRUCT(ssm_tokens) {
    u64 address, stride;
};

SHARED_STRUCT(ssm_step_arguments) {
    ssm_tokens values, gates; // [channels, heads]
    ssm_tokens keys, queries; // B and C: [size, groups]
    ssm_tokens steps;         // [heads]
    u64 biases, rates, skips; // [heads]: of the steps, A and D
    u64 states, rows;         // [size, channels, heads] in each row, and the row of each sequence
    u64 snapshots, snapshot_stride, slot_stride;
    u64 result; // packed
    u64 samples, history, filters, sample_biases;
    u32 channels, heads, group_heads;
    u32 tokens, slots, state_count;
    u32 sample_channels, padding;
};

#endif
