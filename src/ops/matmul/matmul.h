// What other families see of matmul: a descriptor, how to fill it from nodes, and how to lower it.
//
//   result[M, N] = epilogue(weights[K, M] x prologue(input)[K, N])
//
// A column is one vector of the input or of the result. A routed matmul (MUL_MAT_ID) has a matrix for each
// expert, and a result column for each pair of a token and one of its slots, the places of its experts.
#pragma once

#include "kernel/weights.h"
#include "ops/matmul/prologue.h"

// The types that kernels take their input in; convert_input.h has their layouts.
enum input_type { INPUT_F32, INPUT_F16, INPUT_INT8 };

#define COMBINE_ADDENDS 2

// result = sum over slots of (output * weight) [+ addends[0] [* sigmoid(gate)]] [+ addends[1]]
struct moe_combine {
    const struct value *weights;                  // [1, used, tokens]
    const struct value *addends[COMBINE_ADDENDS]; // laid out like the result
    const struct value *gates;                    // packed [1, tokens], or NULL
};

struct matmul {
    struct format format;
    const struct value *weights; // [K, M, ...]
    const struct value *ids;     // [used, tokens]; NULL unless routed
    const struct value *result;  // packed columns of M floats
    const struct value *addend;  // NULL, one column, or shaped like the result
    const struct value *input;   // [K, ...]. It gives the shape; kernels get the values through the prologue
    const struct value *logits;  // the ids are the top k of these, if a kernel may pick them for itself
    struct moe_combine slots;    // if it has weights, the result is this sum of a routed matmul's
    bool is_hadamard;            // the weights, by the node's hint
    struct prologue prologue;
    enum input_type least_precision; // that the node lets its input be converted to
};

// Reads a MUL_MAT or MUL_MAT_ID node, and takes no other.
bool matmul_read(struct builder *builder, struct node *node, struct matmul *matmul);
// For a fusion rule: the same, and then takes or recomputes what it can of the nodes before it.
bool matmul_read_with_prologue(struct builder *builder, struct node *node, struct matmul *matmul);

// Chooses kernels and emits their dispatches.
void matmul_lower(struct builder *builder, const struct matmul *matmul);

// Whether a routed matmul can be given `slots`.
bool matmul_can_combine(const struct builder *builder, const struct matmul *matmul);
// Emits nothing and fails if the one kernel that combines has failed its self-test.
bool matmul_lower_combined(struct builder *builder, const struct matmul *matmul);
