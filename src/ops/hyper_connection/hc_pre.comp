#version 460
// result = scale * (the sum of the streams, each times its weight or the sigmoids of its gates)
#include "ops/hyper_connection/hyper_connection.h"
#define ARGUMENTS hc_pre_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = HC_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = HC_STREAMS_CONSTANT) const uint STREAMS = 4;
layout(constant_id = HC_GATED_CONSTANT) const bool GATED = false;

void main() {
    uvec4 index;
    if (!walk_index(WIDTH, index)) {
        return;
    }
    const u64 streams = address_of(args.streams, index), weights = address_of(args.weights, index);
    vec4 sum = vec4(0);
    [[unroll]] for (uint stream = 0; stream < STREAMS; stream++) {
        const vec4 given = load_elements(ELEMENT_F32, GATED ? WIDTH : 1, weights + stream * args.weights.stride[1]);
        const vec4 weight = GATED ? 1 / (1 + exp(-given)) : given.xxxx;
        sum += weight * load_elements(ELEMENT_F32, WIDTH, streams + stream * args.streams.stride[1]);
    }
    store_elements(ELEMENT_F32, WIDTH, address_of(args.result, index), args.scale * sum);
}
