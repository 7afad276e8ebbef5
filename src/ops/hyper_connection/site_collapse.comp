#version 460
// The second dispatch. Every workgroup adds up the slices for itself, and collapses a vec4 with each thread.
#include "ops/hyper_connection/site.glsl"

layout(constant_id = SITE_COLLAPSE_SLICES_CONSTANT) const uint SLICES = 16;
layout(constant_id = SITE_COLLAPSE_MIXES_CONSTANT) const uint MIXES = HYPER_MIXES;

shared float totals[SITE_SUMS];

void main() {
    const uint column = (GROUP.x * THREADS + THREAD) * 4;
    const mat4 streams = load_streams(args.streams, min(column, args.width - 4));
    if (THREAD < MIXES || THREAD == HYPER_MIXES) {
        float total = 0;
        [[unroll]] for (uint slice = 0; slice < SLICES; slice++) {
            total += load_f32(sum_address(THREAD, slice));
        }
        totals[THREAD] = total;
    }
    barrier();
    const float inverse_norm = inverse_rms(totals[HYPER_MIXES] / (HYPER_STREAMS * args.width), args.norm_epsilon);
    const vec4 gates = gates_of(vec4(totals[0], totals[1], totals[2], totals[3]) * inverse_norm);
    if (GROUP.x == 0 && THREAD < MIXES) {
        store_f32(args.mixes + (TOKEN * MIXES + THREAD) * 4, totals[THREAD] * inverse_norm);
    }
    if (column < args.width) {
        store_f32x4(column_address(args.collapsed, 1, 0, column), streams * gates * args.collapsed_scale);
    }
}
