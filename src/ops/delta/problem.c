#include "ops/delta/problem.h"

// Where the state after `end` tokens is left: in its own slot if it has one, else in the oldest.
static uint32_t slot_after(const delta_arguments *whole, uint32_t end) {
    return (uint32_t)min_u64(whole->tokens - end, whole->slots - 1);
}

static void skip_tokens(struct delta_problem *piece, uint64_t tokens) {
    delta_arguments *arguments = &piece->arguments;
    const uint64_t scalar_bytes = tokens * arguments->heads * sizeof(float);
    arguments->queries.address += tokens * arguments->queries.token_stride;
    arguments->keys.address += tokens * arguments->keys.token_stride;
    arguments->values.address += tokens * arguments->values.token_stride;
    arguments->gates += scalar_bytes * (piece->per_channel ? piece->head_size : 1);
    arguments->betas += scalar_bytes;
    arguments->outputs += scalar_bytes * piece->head_size;
}

// lavapipe may carry out a uniform load in a branch that is not taken, so no address is left null.
static void fill_unused_addresses(delta_arguments *arguments) {
    if (!(arguments->modes & DELTA_RAW_GATE)) {
        arguments->gate_bias = arguments->gate_scale = arguments->gates;
    }
    if (!(arguments->modes & DELTA_ROWS)) {
        arguments->rows = arguments->betas;
    }
    arguments->redo_flags = arguments->outputs;
}

struct delta_problem delta_piece(const struct delta_problem *whole, uint32_t first, uint32_t end) {
    const delta_arguments *all = &whole->arguments;
    struct delta_problem piece = *whole;
    delta_arguments *arguments = &piece.arguments;
    skip_tokens(&piece, first);
    arguments->tokens = end - first;
    arguments->snapshots += slot_after(all, end) * all->slot_stride;
    arguments->slots -= slot_after(all, end);
    if (first > 0) {
        arguments->modes &= ~DELTA_ROWS;
        arguments->states = all->snapshots + slot_after(all, first) * all->slot_stride;
        arguments->state_stride = all->snapshot_stride;
        arguments->state_count = whole->sequences;
        piece.states = whole->snapshots;
        piece.rows = (struct range){0};
    }
    fill_unused_addresses(arguments);
    return piece;
}

uint32_t delta_team_lanes(const struct gpu_caps *caps, const struct delta_problem *problem) {
    return (uint32_t)min_u64(min_u64(DELTA_TEAM_LANES, problem->head_size / 4), caps->limits.subgroup_size);
}
