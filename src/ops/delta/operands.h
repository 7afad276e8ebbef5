// The tensors of a GATED_DELTA_NET node, which a fusion may swap for those of the nodes that it takes.
#pragma once

#include "kernel/convolution.h"
#include "kernel/state_rows.h"
#include "ops/delta/emit.h"

struct delta_operands {
    const struct value *queries, *keys, *values, *result;
    const struct value *gates, *betas;
    const struct value *gate_bias, *gate_scale; // set for raw gates
    const struct value *states;
    const struct value *rows; // if set, `states` is a cache and these pick its rows
    bool per_channel, raw_betas;
    bool has_norms; // of the queries and keys
    float norm_epsilon, norm_scale;
    uint32_t slots; // the snapshots that are written
    // [state, sequences, slots]. They lie after the outputs or, if their copy is fused, in its target.
    struct value snapshots;
    struct convolution convolution; // that the kernel recomputes
};

// Reads and checks a node in any of its forms, or declines.
bool delta_read_operands(struct builder *builder, struct node *node, struct delta_operands *operands);
struct delta_net delta_net_of(const struct delta_operands *operands);
// variants.c
bool delta_lower_operands(struct builder *builder, const struct delta_operands *operands);

// The snapshots as they lie after the outputs.
struct value delta_own_snapshots(const struct delta_operands *operands);
// The bytes at the start of the result that hold outputs; the snapshots follow.
uint64_t delta_output_bytes(const struct delta_operands *operands);
