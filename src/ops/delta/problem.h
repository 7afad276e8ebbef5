// A gated delta net as its kernels see it: addresses and sizes, with no tensors left.
#pragma once

#include "ops/delta/delta.h"
#include "ops/planner.h"

struct delta_problem {
    delta_arguments arguments; // for all of the tokens
    uint32_t head_size, sequences;
    bool per_channel;
    bool aligned; // every row starts at a multiple of 16 bytes
    struct range queries, keys, values, gates, betas, gate_bias, gate_scale, rows, states;
    struct range outputs, snapshots;
};

// The bytes of one sequence's state, over all heads.
static inline uint64_t delta_state_bytes(const struct delta_problem *problem) {
    return sizeof(float) * problem->head_size * problem->head_size * problem->arguments.heads;
}

// Tokens [first, end) as a problem of their own. Pieces that run in order hand the state on through a
// snapshot slot.
struct delta_problem delta_piece(const struct delta_problem *whole, uint32_t first, uint32_t end);

// How many lanes share a value column in recurrence.glsl.
uint32_t delta_team_lanes(const struct gpu_traits *traits, const struct delta_problem *problem);

// Emits the token-by-token kernel for tokens from `first` on.
void delta_emit_tokens(struct planner *planner, const struct delta_problem *problem, uint32_t first,
                       uint32_t team_columns);

// Emits whichever kernels are fastest.
void delta_emit(struct planner *planner, const struct delta_problem *problem);
