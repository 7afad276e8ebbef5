// Runs a chain of elementwise steps (kernel/chain.h). A kernel includes this file once for each chain, after
//   #define CHAIN(name) epilogue_##name   the prefix of the constants and functions that it gets
//   #define CHAIN_FIRST_CONSTANT 20
//   #define CHAIN_ARGUMENTS args.epilogue   with the arrays `operands` and `parameters`
//
// The steps are a loop, and not a line each, because a driver inlines `activate_step` at every call before it
// folds the constants.
#ifndef SCORIA_KERNEL_CHAIN_GLSL
#define SCORIA_KERNEL_CHAIN_GLSL

#include "kernel/chain.h"
#include "kernel/glsl/activation.glsl"

// The column of an id that names no expert adds no bias.
const uint NO_EXPERT = 0xffffffffu;

// An element of the values. With `count` 4 it stands for four neighbours, and `row` is a multiple of 4.
struct ChainPlace {
    uint count, width, column, row, expert;
};

// One step with an operand. `gate` passes from a step to the next.
float binary_step(uint kind, float x, float operand, inout float gate) {
    precise float y = x;
    switch (kind) {
    case STEP_ADD: y = x + operand; break;
    case STEP_SUB: y = x - operand; break;
    case STEP_MUL: y = x * operand; break;
    case STEP_DIV: y = x / operand; break;
    case STEP_GATE: gate = sigmoid(operand); break;
    case STEP_ADD_GATED: y = x + operand * gate; break;
    }
    return y;
}

vec4 load_step_operand(uint broadcast, u64 address, ChainPlace place) {
    if (broadcast == OPERAND_NONE) {
        return vec4(0);
    }
    if (broadcast == OPERAND_SCALAR || broadcast == OPERAND_PER_COLUMN) {
        return vec4(load_f32(address + (broadcast == OPERAND_SCALAR ? 0 : u64(place.column) * 4)));
    }
    const bool is_absent = broadcast == OPERAND_PER_EXPERT && place.expert == NO_EXPERT;
    const uint column = broadcast == OPERAND_PER_ELEMENT ? place.column
                        : broadcast == OPERAND_PER_ROW || is_absent ? 0 : place.expert;
    address += (u64(column) * place.width + place.row) * 4;
    const vec4 values = place.count == 4 ? load_f32x4(address) : vec4(load_f32(address));
    return is_absent ? vec4(0) : values;
}

#endif

layout(constant_id = CHAIN_FIRST_CONSTANT + CHAIN_LENGTH_CONSTANT) const uint CHAIN(length) = 0;
layout(constant_id = CHAIN_FIRST_CONSTANT + CHAIN_HEAD_CONSTANT) const uint CHAIN(head) = 0;
// Without an activation the loop's body is small, so that every driver unrolls it.
layout(constant_id = CHAIN_FIRST_CONSTANT + CHAIN_ACTIVATES_CONSTANT) const bool CHAIN(activates) = false;
layout(constant_id = CHAIN_FIRST_CONSTANT + CHAIN_STEPS_CONSTANT + 0) const uint CHAIN(step_0) = 0;
layout(constant_id = CHAIN_FIRST_CONSTANT + CHAIN_STEPS_CONSTANT + 1) const uint CHAIN(step_1) = 0;
layout(constant_id = CHAIN_FIRST_CONSTANT + CHAIN_STEPS_CONSTANT + 2) const uint CHAIN(step_2) = 0;
layout(constant_id = CHAIN_FIRST_CONSTANT + CHAIN_STEPS_CONSTANT + 3) const uint CHAIN(step_3) = 0;
layout(constant_id = CHAIN_FIRST_CONSTANT + CHAIN_STEPS_CONSTANT + 4) const uint CHAIN(step_4) = 0;
layout(constant_id = CHAIN_FIRST_CONSTANT + CHAIN_STEPS_CONSTANT + 5) const uint CHAIN(step_5) = 0;

uint CHAIN(step)(uint i) {
    return i == 0 ? CHAIN(step_0) : i == 1 ? CHAIN(step_1) : i == 2 ? CHAIN(step_2)
         : i == 3 ? CHAIN(step_3) : i == 4 ? CHAIN(step_4) : CHAIN(step_5);
}

// A kernel that wants its operands early calls these two for each step.
vec4 CHAIN(load)(uint i, ChainPlace place) {
    const uint step = CHAIN(step)(i);
    return load_step_operand(STEP_BROADCAST(step), CHAIN_ARGUMENTS.operands[STEP_OPERAND(step)], place);
}

float CHAIN(apply)(uint i, float x, float operand, inout float gate) {
    const uint step = CHAIN(step)(i), first = STEP_PARAMETER(step);
    if (CHAIN(activates) && STEP_KIND(step) == STEP_ACTIVATE) {
        return activate_step(STEP_FUNCTION(step), x,
                             vec4(CHAIN_ARGUMENTS.parameters[first], CHAIN_ARGUMENTS.parameters[first + 1], 0, 0));
    }
    return binary_step(STEP_KIND(step), x, operand, gate);
}

// Runs the steps from `begin` up to `end`.
vec4 CHAIN(run)(uint begin, uint end, vec4 values, ChainPlace place) {
    float gate = 1;
    [[unroll]] for (uint i = begin; i < end; i++) {
        const vec4 operands = CHAIN(load)(i, place);
        [[unroll]] for (uint j = 0; j < place.count; j++) {
            values[j] = CHAIN(apply)(i, values[j], operands[j], gate);
        }
    }
    return values;
}

#undef CHAIN
#undef CHAIN_FIRST_CONSTANT
#undef CHAIN_ARGUMENTS
