#version 460
// result = normalised(source) * scale [* gain] [+ last, or * GATE(last)]
#include "ops/norm/norm.h"
#define ARGUMENTS norm_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/rows.glsl"

layout(constant_id = NORM_KIND_CONSTANT) const uint KIND = NORM_RMS;
layout(constant_id = NORM_HAS_GAIN_CONSTANT) const bool HAS_GAIN = false;
layout(constant_id = NORM_LAST_CONSTANT) const uint LAST = NORM_LAST_UNUSED;
layout(constant_id = NORM_GATE_CONSTANT) const uint GATE = ACTIVATION_IDENTITY;

uvec4 row;

struct operands {
    vec4 source, gain, last;
};

vec4 load_source(uint column) {
    return load_vec4(ELEMENT_F32, args.source, row, column, 0);
}

operands load_operands(uint column) {
    return operands(load_source(column),
                    HAS_GAIN ? load_vec4(ELEMENT_F32, args.gain, row, column, 0) : vec4(1),
                    LAST == NORM_LAST_UNUSED ? vec4(0) : load_vec4(ELEMENT_F32, args.last, row, column, 0));
}

operands held[HELD];
float mean = 0;
float prescale = 1; // a power of two that brings the row's squares into range

vec4 centred(vec4 vec) {
    precise vec4 values = (vec - mean) * prescale;
    return values;
}

float sum_of_squares(vec4 vec, uint column) {
    vec = KIND == NORM_STANDARD ? mix(vec4(0), centred(vec), within_row(column)) : centred(vec);
    return sum_of(vec * vec);
}

// The square of what the prescaled row is divided by.
float squared_divisor(uint turn) {
    float squares = 0;
    FOR_HELD(vec) { squares += sum_of_squares(held[vec].source, HELD_COLUMN(vec)); }
    FOR_UNHELD(column) { squares += sum_of_squares(load_source(column), column); }
    squares = row_sum(turn, squares);
    precise float epsilon = args.epsilon * prescale;
    precise float least = epsilon * (KIND == NORM_L2 ? epsilon : prescale);
    return KIND != NORM_L2 ? squares / args.shape.columns + least : squares < least ? least : squares;
}

void finish(operands vec, uint column, float factor) {
    precise vec4 normalised = centred(vec.source) * factor;
    vec4 values = normalised * args.scale * vec.gain;
    if (LAST == NORM_LAST_ADDED) {
        values += vec.last;
    } else if (LAST == NORM_LAST_GATES) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            values[i] *= activate(GATE, vec.last[i], vec4(0));
        }
    }
    store_vec4(args.result, row, column, values);
}

void main() {
    if (!row_index(row)) {
        return;
    }
    // Every operand is requested before the first sum, so that a short row waits for memory once.
    FOR_HELD(vec) { held[vec] = load_operands(HELD_COLUMN(vec)); }

    if (KIND == NORM_STANDARD) {
        FOR_HELD(vec) { mean += sum_of(held[vec].source); }
        FOR_UNHELD(column) { mean += sum_of(load_source(column)); }
        mean = row_sum(0, mean) / args.shape.columns;
    }

    // Squares that overflow or underflow are summed again. The exponent's bits tell, also of an infinity.
    float squared = squared_divisor(1);
    const uint exponent = floatBitsToUint(squared) >> 23;
    if (exponent < 127 - 90 || exponent >= 255) {
        prescale = exponent < 127 ? exp2(80.0) : exp2(-80.0);
        squared = squared_divisor(2);
    }
    const float factor = inversesqrt(squared);

    FOR_HELD(vec) { finish(held[vec], HELD_COLUMN(vec), factor); }
    FOR_UNHELD(column) { finish(load_operands(column), column, factor); }
}
