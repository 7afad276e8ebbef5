#version 460
// A step of SGD or of AdamW, in place.
#include "ops/optimiser/optimiser.h"
#define ARGUMENTS optimiser_arguments
#define LOADS_WHAT_IT_STORES
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = OPTIMISER_IS_ADAMW_CONSTANT) const bool IS_ADAMW = false;

float parameter(uint index) {
    return load_f32(args.parameters + 4 * index);
}

// Returns the moment with its bias corrected.
float update_moment(uint moment, uvec4 index, float value) {
    const u64 address = address_of(args.moments[moment], index);
    const float beta = parameter(1 + moment), average = load_f32(address) * beta + value * (1 - beta);
    store_f32(address, average);
    return average * parameter(5 + moment);
}

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    float direction = load_f32(address_of(args.gradient, index));
    if (IS_ADAMW) {
        direction = update_moment(0, index, direction) / (sqrt(update_moment(1, index, direction * direction)) + parameter(3));
    }
    const u64 weight = address_of(args.weights, index);
    const float rate = parameter(0), decay = parameter(IS_ADAMW ? 4 : 1);
    store_f32(weight, load_f32(weight) * (1 - rate * decay) - rate * direction);
}
