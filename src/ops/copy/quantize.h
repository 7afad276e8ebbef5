// Rounds floats into the block types that a KV cache may have, and into Q1_0 and Q2_0,
// with the bits of ggml's own quantisers.
#ifndef SCORIA_OPS_QUANTIZE_H
#define SCORIA_OPS_QUANTIZE_H

#include "kernel/walk.h"

#define QUANTIZE_LANES 4 // that share a block of 32

// ggml's numbers for these types.
#define QUANTIZE_Q4_0 2
#define QUANTIZE_Q4_1 3
#define QUANTIZE_Q5_0 6
#define QUANTIZE_Q5_1 7
#define QUANTIZE_Q8_0 8
#define QUANTIZE_IQ4_NL 20
#define QUANTIZE_Q1_0 41
#define QUANTIZE_Q2_0 42

#define QUANTIZE_SOURCE_TYPE_CONSTANT 0
#define QUANTIZE_TARGET_TYPE_CONSTANT 1
#define QUANTIZE_LOADS_VEC4_CONSTANT 2
#define QUANTIZE_INDEX_BYTES_CONSTANT 3

SHARED_STRUCT(quantize_arguments) {
    walk shape;             // the source's, with a column for each lane of each block
    strided target, source; // dimension 0 counts blocks
    repeating indices;      // as in set_rows_arguments
    u64 element_stride;     // within a block of the source
    u64 index_report;
    u32 target_rows;
    u32 padding;
};

#ifndef VULKAN
struct quantization {
    struct view target, source; // dimension 0 of both counts blocks
    uint64_t element_stride;
    const struct view *indices; // the target row of each source row; NULL if the shapes are equal
};

// Declines unless the source can be rounded into the target's type.
bool quantization_prepare(struct builder *builder, const struct value *target, const struct value *source,
                          struct quantization *quantization);
void quantization_emit(struct builder *builder, const struct quantization *quantization);
#endif

#endif
