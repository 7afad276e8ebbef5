#version 460
// A thread for each token.
#include "ops/hyper_connection/hyper_connection.h"
#define ARGUMENTS hc_comb_arguments
#include "kernel/glsl/kernel.glsl"
#include "ops/hyper_connection/sinkhorn.glsl"

void main() {
    const uint token = GROUP.x * THREADS + THREAD;
    if (token >= args.tokens) {
        return;
    }
    const mat4 matrix = balanced_matrix(args.source, token);
    [[unroll]] for (uint i = 0; i < 16; i++) {
        store_f32(address_of(args.result, uvec4(i % 4, i / 4, token, 0)), matrix[i / 4][i % 4]);
    }
}
