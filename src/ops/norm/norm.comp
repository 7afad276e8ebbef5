#version 460
// result = normalised(source) * scale [* gain] [+ last, or * GATE(last)]
#include "ops/norm/norm.h"
#define ARGUMENTS norm_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/rows.glsl"

layout(constant_id = 3) const uint KIND = NORM_RMS;
layout(constant_id = 4) const bool HAS_GAIN = false;
layout(constant_id = 5) const uint LAST = NORM_LAST_UNUSED;
layout(constant_id = 6) const uint GATE = ACTIVATION_IDENTITY;

uvec4 row;

struct operands {
    vec4 source, gain, last;
};

vec4 load_source(uint column) {
    return load_quad(ELEMENT_F32, args.source, row, column, 0);
}

operands load_operands(uint column) {
    return operands(load_source(column),
                    HAS_GAIN ? load_quad(ELEMENT_F32, args.gain, row, column, 0) : vec4(1),
                    LAST == NORM_LAST_UNUSED ? vec4(0) : load_quad(ELEMENT_F32, args.last, row, column, 0));
}

operands held[HELD];
float mean = 0;
float prescale = 1; // a power of two that brings the row's squares into range

vec4 centred(vec4 quad) {
    precise vec4 values = (quad - mean) * prescale;
    return values;
}

float sum_of_squares(vec4 quad, uint column) {
    quad = KIND == NORM_STANDARD ? mix(vec4(0), centred(quad), within_row(column)) : centred(quad);
    return sum_of(quad * quad);
}

// The square of what the prescaled row is divided by.
float squared_divisor(uint turn) {
    float squares = 0;
    FOR_HELD(quad) { squares += sum_of_squares(held[quad].source, HELD_COLUMN(quad)); }
    FOR_UNHELD(column) { squares += sum_of_squares(load_source(column), column); }
    squares = row_sum(turn, squares);
    precise float epsilon = args.epsilon * prescale;
    precise float least = epsilon * (KIND == NORM_L2 ? epsilon : prescale);
    return KIND != NORM_L2 ? squares / args.shape.columns + least : squares < least ? least : squares;
}

void finish(operands quad, uint column, float factor) {
    precise vec4 normalised = centred(quad.source) * factor;
    vec4 values = normalised * args.scale * quad.gain;
    if (LAST == NORM_LAST_ADDED) {
        values += quad.last;
    } else if (LAST == NORM_LAST_GATES) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            values[i] *= activate(GATE, quad.last[i], vec4(0));
        }
    }
    store_quad(args.result, row, column, values);
}

void main() {
    if (!row_index(row)) {
        return;
    }
    // Every operand is requested before the first sum, so that a short row waits for memory once.
    FOR_HELD(quad) { held[quad] = load_operands(HELD_COLUMN(quad)); }

    if (KIND == NORM_STANDARD) {
        FOR_HELD(quad) { mean += sum_of(held[quad].source); }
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

    FOR_HELD(quad) { finish(held[quad], HELD_COLUMN(quad), factor); }
    FOR_UNHELD(column) { finish(load_operands(column), column, factor); }
}
