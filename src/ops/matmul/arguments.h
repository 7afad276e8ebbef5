// The arguments of every matrix-product kernel. A "column" is one vector of activations or of results.
#ifndef SCORIA_MATMUL_ARGUMENTS_H
#define SCORIA_MATMUL_ARGUMENTS_H

#include "ops/matmul/prologue.h"

// Prepared columns are padded with zeros to a multiple of this many elements.
#define COLUMN_PADDING 256

#define ROUTED_CONSTANT 3
#define GEMV_PASSES_CONSTANT 11
#define GEMV_SLOTS_CONSTANT 12
#define GEMV_PICK_CONSTANT 13
// Result and addend columns start at multiples of 16 bytes.
#define WIDE_RESULT_CONSTANT 14

SHARED_STRUCT(matmul_arguments) {
    u64 weights, row_stride, matrix_stride[2];
    u64 codebook;
    u64 columns, column_stride; // the activations, in the form that the kernel takes
    u64 gate_distance;          // for a kernel that feeds itself: from a column of values to its gates
    prologue_parameters prologue;
    u64 result;                // packed columns of `rows` floats
    u64 addend, addend_stride; // added to each result column, unless 0
    u64 split_stride;          // between the results of the parts of a split depth
    u64 ids, id_stride[2];     // routed: [used, tokens], or the logits of a kernel that picks its expert
    u64 tiles;                 // routed: see routing.h
    u64 index_report;          // routed: for an id that is neither an expert nor -1
    u64 slot_weights, second_addend, addend_gates; // routed and summed: see ops/moe/slot_sum.h
    u32 m, k, padded_k, row_bytes;
    u32 halves_of_1152; // see dequantise_f16.glsl
    u32 split_k;

    // Not routed: each group of `tokens` neighbouring columns shares a matrix.
    u32 tokens, first_group, matrices, matrix_repeat;

    // Routed: pair (slot, token) is result column slot + used * token, and takes activation column
    // slot % input_slots + input_slots * token.
    u32 used, input_slots, experts;
    u32 pairs_offset; // from the tiles
};

#endif
