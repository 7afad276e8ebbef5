#version 460
// Each stream of the result is its gate times the update, plus a mix of the old streams or else its own.
#include "ops/hyper_connection/hyper_connection.h"
#define ARGUMENTS hc_post_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = HC_WIDTH_CONSTANT) const uint WIDTH = 1;
layout(constant_id = HC_STREAMS_CONSTANT) const uint STREAMS = 4;
layout(constant_id = HC_MIXES_CONSTANT) const bool MIXES = true;

// The first streams stay in registers. Any others are read again for each stream of the result.
const uint HELD = STREAMS < 8 ? STREAMS : 8;

uvec4 index;
vec4 update, held[HELD];

vec4 load_stream(uint stream) {
    return load_elements(ELEMENT_F32, WIDTH, address_of(args.streams, index) + stream * args.streams.stride[1]);
}

float share(uint to, uint from) {
    return load_f32(address_of(args.mixing, uvec4(to, from, index.z, 0)));
}

vec4 new_stream(uint to, vec4 own) {
    vec4 sum = update * load_f32(address_of(args.gates, uvec4(to, index.z, 0, 0)));
    if (!MIXES) {
        return sum + own;
    }
    [[unroll]] for (uint from = 0; from < HELD; from++) {
        sum += held[from] * share(to, from);
    }
    for (uint from = HELD; from < STREAMS; from++) {
        sum += load_stream(from) * share(to, from);
    }
    return sum;
}

void store_stream(uint to, vec4 values) {
    store_elements(ELEMENT_F32, WIDTH, address_of(args.result, index) + to * args.result.stride[1], values);
}

void main() {
    if (!walk_index(WIDTH, index)) {
        return;
    }
    update = load_elements(ELEMENT_F32, WIDTH, address_of(args.update, index));
    [[unroll]] for (uint from = 0; from < HELD; from++) {
        held[from] = load_stream(from);
    }
    vec4 results[HELD]; // no load has to wait behind a store
    [[unroll]] for (uint to = 0; to < HELD; to++) {
        results[to] = new_stream(to, held[to]);
    }
    [[unroll]] for (uint to = 0; to < HELD; to++) {
        store_stream(to, results[to]);
    }
    for (uint to = HELD; to < STREAMS; to++) {
        store_stream(to, new_stream(to, load_stream(to)));
    }
}
