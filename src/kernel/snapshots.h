// A recurrence's result is its outputs and then its snapshots, which a model copies to its cache.
#pragma once

#include "kernel/builder.h"

// Sees the f32 target of a copy as `ne`, [floats, sequences, slots]. False unless each state is packed and no
// two overlap.
bool snapshots_lay_out(const struct value *target, const int64_t ne[3], struct value *snapshots);

// For a fusion rule. Takes the CPY that alone reads the node's result beyond `output_bytes`, if it copies all
// the snapshots, and lays out its target.
bool snapshots_take_copy(struct builder *builder, const struct node *node, uint64_t output_bytes,
                         const int64_t ne[3], struct value *snapshots);
