// Arguments of the gated delta net's kernels. docs/delta-net.md gives the recurrence and its chunked form.
#ifndef SCORIA_OPS_DELTA_DELTA_H
#define SCORIA_OPS_DELTA_DELTA_H

#include "kernel/arguments.h"

// The most lanes that share one value column of a state.
#define DELTA_TEAM_LANES 8

// The vec4s from one staged query or key to the next in shared memory, padded against bank conflicts.
#define DELTA_ROW_PITCH(vec4s) ((vec4s) + 4)

// The tokens that the token-by-token kernel stages at a time. Fewer where registers are short.
#define DELTA_BLOCK(head_size, is_short_of_registers) \
    ((head_size) > 128 ? 4 : (is_short_of_registers) ? 4 : 8)

#define DELTA_HEAD_SIZE_CONSTANT 3
#define DELTA_PER_CHANNEL_CONSTANT 4
#define DELTA_ALIGNED_CONSTANT 5
#define DELTA_COLUMNS_CONSTANT 6      // of the scan
#define DELTA_TEAM_COLUMNS_CONSTANT 6 // of the token-by-token kernel
// A small batch is all latency, so its kernel is built for its modes, and for one block of 1, 4 or 8 tokens.
// For a prompt both are 0.
#define DELTA_MODES_CONSTANT 7
#define DELTA_BLOCK_CONSTANT 8

// Bits of `modes`.
#define DELTA_RAW_GATE 1U // g = gate_scale * softplus(g + gate_bias)
#define DELTA_RAW_BETA 2U // beta = sigmoid(beta)
#define DELTA_ROWS 4U     // sequence b starts from state rows[b], not b
#define DELTA_NORMS 8U    // queries and keys are RMS_NORM(row, norm_epsilon) * norm_scale
// Queries, keys and values are the newest samples of a convolution; see convolution.glsl.
#define DELTA_CONVOLVES 16U
// delta_tokens follows a scan. It redoes the columns that are flagged, and takes the others on from where the
// scan has stopped.
#define DELTA_REDO 32U
// With DELTA_REDO, the bits from here up count the tokens that the scan has taken.
#define DELTA_SCANNED_SHIFT 8

// Value columns that share one of `redo_flags`.
#define DELTA_FLAG_COLUMNS 16

// Packed f32 rows of one head's size. Strides are in bytes, and a sequence spans less than 4 GiB.
SHARED_STRUCT(delta_vectors) {
    u64 address, sequence_stride;
    u32 head_stride, token_stride;
};

// One dispatch takes a run of tokens; every address is that of the run's first token.
SHARED_STRUCT(delta_arguments) {
    delta_vectors queries, keys, values;
    u64 gates;      // [1 or head size, heads, sequence_tokens, sequences]
    u64 betas;      // [heads, sequence_tokens, sequences]
    u64 gate_bias;  // [1 or head size, heads]
    u64 gate_scale; // [heads]
    u64 outputs;    // [head size, heads, sequence_tokens, sequences]
    u64 rows;       // i32 [sequences]
    u64 states, state_stride;
    u64 snapshots, snapshot_stride, slot_stride; // slot s is the state s tokens before the end of the run
    u64 chunks;                                  // what the preparation kernel leaves for the scan
    u64 redo_flags;                              // u32 [head size / DELTA_FLAG_COLUMNS, heads, sequences]
    u64 samples; // [channels, tokens, sequences]; queries, keys and values lie in it
    u64 history; // [3, channels, sequences]
    u64 filters; // [4, channels]
    u32 modes;
    u32 heads, key_heads;
    u32 sequences_per_key; // how many sequences share their queries and keys
    u32 tokens, sequence_tokens;
    u32 state_count, slots;
    f32 norm_epsilon, norm_scale;
};

#endif
