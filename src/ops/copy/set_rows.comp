#version 460
// Writes each source row to the target row that its index names.
#include "ops/copy/copy.h"
#define ARGUMENTS set_rows_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/index_report.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = SET_ROWS_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = SET_ROWS_TARGET_TYPE_CONSTANT) const uint TARGET_TYPE = ELEMENT_F32;
layout(constant_id = SET_ROWS_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = SET_ROWS_INDICES_64_BIT_CONSTANT) const bool INDICES_64_BIT = true;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    const uvec4 bits = load_element_bits(SOURCE_TYPE, WIDTH, address_of(args.source, index));
    index.y = load_row_index(address_of(args.indices, index), INDICES_64_BIT);
    if (index.y < args.target_rows) {
        store_element_bits(TARGET_TYPE, WIDTH, address_of(args.target, index),
                           convert_element_bits(SOURCE_TYPE, TARGET_TYPE, bits));
    } else {
        report_index(args.index_report, index.y, args.target_rows);
    }
}
