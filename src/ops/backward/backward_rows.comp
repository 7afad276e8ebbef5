#version 460
// The gradients that follow from two rows of the same shape, and the cross entropy of such a pair.
#include "ops/backward/backward.h"
#define ARGUMENTS backward_rows_arguments
#define LOADS_WHAT_IT_STORES
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/rows.glsl"

layout(constant_id = BACKWARD_KIND_CONSTANT) const uint KIND = BACKWARD_SILU;

#define FOR_ROW(column) for (uint column = HELD_COLUMN(0); column < args.shape.columns; column += ROW_THREADS * 4)

uvec4 row;

vec4 first_at(uint column, float outside) {
    return load_vec4(ELEMENT_F32, args.first, row, column, outside);
}

vec4 second_at(uint column) {
    return load_vec4(ELEMENT_F32, args.second, row, column, 0);
}

void silu_back() {
    FOR_ROW(column) {
        const vec4 x = second_at(column);
        vec4 gate;
        FOR(i, 4) { gate[i] = sigmoid(x[i]); }
        store_vec4(args.result, row, column, first_at(column, 0) * gate * (1 + x * (1 - gate)));
    }
}

void rms_norm_back() {
    float squares = 0, products = 0;
    FOR_ROW(column) {
        const vec4 x = second_at(column);
        squares += sum_of(x * x);
        products += sum_of(x * first_at(column, 0));
    }
    const float mean_square = row_sum(0, squares) / args.shape.columns + args.parameter;
    const float along_input = row_sum(1, products) / args.shape.columns / mean_square;
    FOR_ROW(column) {
        store_vec4(args.result, row, column, (first_at(column, 0) - second_at(column) * along_input) * inversesqrt(mean_square));
    }
}

void soft_max_back() {
    float expected = 0;
    FOR_ROW(column) { expected += sum_of(first_at(column, 0) * second_at(column)); }
    expected = row_sum(0, expected);
    FOR_ROW(column) {
        store_vec4(args.result, row, column, args.parameter * (first_at(column, 0) - expected) * second_at(column));
    }
}

void cross_entropy() {
    vec4 peaks = vec4(-INFINITY);
    FOR_ROW(column) { peaks = max(peaks, first_at(column, -INFINITY)); }
    const float peak = row_max(0, max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
    float total = 0;
    FOR_ROW(column) { total += sum_of(exp(first_at(column, -INFINITY) - peak)); }
    total = row_sum(1, total);

    if (KIND == BACKWARD_CROSS_ENTROPY) {
        const float factor = load_f32(args.loss_gradient) * args.parameter;
        FOR_ROW(column) {
            store_vec4(args.result, row, column, (exp(first_at(column, 0) - peak) / total - second_at(column)) * factor);
        }
        return;
    }
    float loss = 0;
    FOR_ROW(column) { loss += sum_of((logarithm(total) - (first_at(column, peak) - peak)) * second_at(column)); }
    loss = row_sum(2, loss);
    if (THREAD % ROW_THREADS == 0) {
        store_f32(address_of(args.result, row), loss * args.parameter);
    }
}

void main() {
    if (!row_index(row)) {
        return;
    }
    switch (KIND) {
    case BACKWARD_SILU: silu_back(); break;
    case BACKWARD_RMS_NORM: rms_norm_back(); break;
    case BACKWARD_SOFT_MAX: soft_max_back(); break;
    default: cross_entropy();
    }
}
