#version 460
// A timestep's row has the cosines of its angles, then their sines, and then a zero if its length is odd.
#include "ops/arrange/arrange.h"
#define ARGUMENTS timestep_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/divide.glsl"
#include "kernel/glsl/trigonometry.glsl"
#include "kernel/glsl/walk.glsl"

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    const uint angles = args.shape.columns / 2, angle = index.x < angles ? index.x : index.x - angles;
    const float frequency = exp(divide_exactly(-args.log_of_period * angle, angles));
    const vec2 point = cosine_and_sine(load_f32(args.timesteps + index.y * args.timestep_stride) * frequency);
    store_f32(address_of(args.result, index), index.x < angles ? point.x : angle < angles ? point.y : 0);
}
