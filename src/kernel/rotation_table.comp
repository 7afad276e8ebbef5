#version 460
// The cosine and the sine of each pair of each token.
#include "kernel/rotation.h"
#define ARGUMENTS rotation_table_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/rotation.glsl"

void main() {
    const uint pair = GROUP.x * THREADS + THREAD, token = GROUP.y;
    if (pair < ROTATION.pairs) {
        store_f32x2(args.table + (token * ROTATION.pairs + pair) * 8, rotation_of(pair, load_turn(pair, token)));
    }
}
