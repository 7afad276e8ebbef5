// What both dispatches of a site share.
#include "ops/hyper_connection/site.h"
#define ARGUMENTS site_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/norm_prescale.h"

#define TOKEN GROUP.z

// Of an array [width, count, tokens].
u64 column_address(u64 array, uint count, uint row, uint column) {
    return array + ((TOKEN * count + row) * args.width + column) * 4;
}

// Indexed [stream][column].
mat4 load_streams(u64 streams, uint column) {
    mat4 values;
    [[unroll]] for (uint stream = 0; stream < HYPER_STREAMS; stream++) {
        values[stream] = load_f32x4(column_address(streams, HYPER_STREAMS, stream, column));
    }
    return values;
}

u64 sum_address(uint row, uint slice) {
    return args.sums + ((TOKEN * SITE_SUMS + row) * (args.width / SITE_SLICE) + slice) * 4;
}

vec4 load_four(u64 address) {
    return vec4(load_f32(address), load_f32(address + 4), load_f32(address + 8), load_f32(address + 12));
}

vec4 gates_of(vec4 mixes) {
    const vec4 logits = fma(mixes, vec4(load_f32(args.gates.scale)), load_four(args.gates.biases));
    return args.gates.factor / (1 + exp(-logits)) + args.gates.offset;
}
