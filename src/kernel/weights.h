// The lowering's side of kernel/formats/format.glsl.
#pragma once

#include "kernel/builder.h"
#include "kernel/formats/constants.h"

struct format {
    enum ggml_type type;
    int index; // into the arrays of shaders that are built for each format
    bool is_float;
    uint32_t scale_span;   // of blocks: the neighbours that always share a scale and an offset, 16 or 32
    uint32_t run_distance; // its RUN_DISTANCE
    uint32_t codebook_bytes;
    uint64_t codebook; // the address of its grid; 0 if it has none, and in a dry run
};

// Declines unless the tensor has a listed format, fits the device and has rows that its loads can reach.
bool weights_format(struct builder *builder, const struct value *weights, struct format *format);
// The registers that load_unit fills, at most.
uint32_t weights_unit_registers(const struct format *format);
// The value for WIDE_ROWS_CONSTANT.
bool weights_rows_are_wide(const struct value *weights);
