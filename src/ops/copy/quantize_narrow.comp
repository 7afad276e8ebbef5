#version 460
// The formats of one and two bits. A thread takes a whole block, since Q1_0's scale is a sum in order.
#include "ops/copy/quantize.h"
#define ARGUMENTS quantize_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/index_report.glsl"
#include "kernel/glsl/divide.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = QUANTIZE_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = QUANTIZE_TARGET_TYPE_CONSTANT) const uint TARGET_TYPE = QUANTIZE_Q1_0;
layout(constant_id = QUANTIZE_INDEX_BYTES_CONSTANT) const uint INDEX_BYTES = 0; // 0 without indices

const uint BITS = TARGET_TYPE == QUANTIZE_Q1_0 ? 1 : 2;
const uint BLOCK = 128 / BITS, CODES_A_STORE = 16 / BITS;

u64 source;

float value_at(uint place) {
    return load_element(SOURCE_TYPE, source + place * args.element_stride);
}

// Q1_0 keeps the sign. Q2_0 rounds to -1, 0 or 1, with halves away from zero.
uint code_of(float value, float inverse) {
    precise const float scaled = value * inverse;
    return BITS == 1 ? uint(value >= 0) : 1 + uint(scaled >= 0.5) - uint(scaled <= -0.5);
}

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    source = address_of(args.source, index);
    if (INDEX_BYTES != 0) {
        index.y = load_row_index(address_of(args.indices, index), INDEX_BYTES == 8);
    }
    if (index.y >= args.target_rows) {
        report_index(args.index_report, index.y, args.target_rows);
        return;
    }
    precise float scale = 0;
    [[dont_unroll]] for (uint place = 0; place < BLOCK; place++) {
        const float magnitude = abs(value_at(place));
        scale = BITS == 1 ? scale + magnitude : max(scale, magnitude);
    }
    const u64 target = address_of(args.target, index);
    const float inverse = scale > 0 ? divide_exactly(1, scale) : 0;
    store_u16(target, convert_to_f16(BITS == 1 ? scale * (1.0 / 128) : scale));
    [[dont_unroll]] for (uint first = 0; first < BLOCK; first += CODES_A_STORE) {
        uint codes = 0;
        FOR(i, CODES_A_STORE) { codes |= code_of(value_at(first + i), inverse) << (BITS * i); }
        store_u16(target + 2 + first * BITS / 8, codes);
    }
}
