#version 460
// result = softmax(source * scale + mask * slope), with a head's sink as one more term of the sum.
#include "ops/soft_max/soft_max.h"
#define ARGUMENTS soft_max_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/rows.glsl"

layout(constant_id = SOFT_MAX_HAS_MASK_CONSTANT) const bool HAS_MASK = false;
layout(constant_id = SOFT_MAX_MASK_TYPE_CONSTANT) const uint MASK_TYPE = ELEMENT_F32;

uvec4 row, mask_row;
float slope;

float alibi_slope(uint head) {
    const float steps = head < args.leading_heads ? head + 1 : head - args.leading_heads + 0.5;
    return exp2(-args.max_bias * steps / args.leading_heads);
}

vec4 load_logits(uint column) {
    vec4 logits = load_vec4(ELEMENT_F32, args.source, row, column, 0) * args.scale;
    if (HAS_MASK) {
        logits += slope * load_vec4(MASK_TYPE, args.mask, mask_row, column, 0);
    }
    return mix(vec4(-INFINITY), logits, within_row(column));
}

float max_of(vec4 vec) {
    return max(max(vec.x, vec.y), max(vec.z, vec.w));
}

void main() {
    if (!row_index(row)) {
        return;
    }
    mask_row = uvec4(0, row.y, remainder(row.z, args.mask_heads), remainder(row.w, args.mask_batches));
    slope = alibi_slope(row.z);
    const float sink = args.sinks != 0 ? load_f32(args.sinks + row.z * 4ul) : -INFINITY;

    vec4 held[HELD];
    FOR_HELD(vec) { held[vec] = load_logits(HELD_COLUMN(vec)); }

    float largest = sink;
    FOR_HELD(vec) { largest = max(largest, max_of(held[vec])); }
    FOR_UNHELD(column) { largest = max(largest, max_of(load_logits(column))); }
    largest = row_max(0, largest);

    float total = 0;
    FOR_HELD(vec) {
        held[vec] = exp(held[vec] - largest);
        total += sum_of(held[vec]);
    }
    FOR_UNHELD(column) { total += sum_of(exp(load_logits(column) - largest)); }
    const float factor = 1 / (row_sum(1, total) + exp(sink - largest));

    FOR_HELD(vec) { store_vec4(args.result, row, HELD_COLUMN(vec), held[vec] * factor); }
    FOR_UNHELD(column) { store_vec4(args.result, row, column, exp(load_logits(column) - largest) * factor); }
}
