#version 460
// Columns of floats or bytes. A thread takes four elements, so four lanes make a run.
#include "ops/matmul/prepare.glsl"

layout(constant_id = 3) const bool TO_BYTES = true;

void main() {
    const u64 column = open_column(GROUP.y);
    const uint first = (GROUP.x * THREADS + THREAD) * 4;
    const vec4 values = activation_quad(first);
    if (!TO_BYTES) {
        if (first < args.padded_depth) {
            store_f32x4(column + u64(first) * 4, values);
        }
        return;
    }
    uint bits = peak_bits(values);
    bits = max(bits, subgroupShuffleXor(bits, 1));
    bits = max(bits, subgroupShuffleXor(bits, 2));
    const float peak = uintBitsToFloat(bits);
    const ivec4 codes = ivec4(roundEven(values * (peak > 1e-36 ? 127 / peak : 0)));
    int total = codes.x + codes.y + codes.z + codes.w;
    total += subgroupShuffleXor(total, 1);
    total += subgroupShuffleXor(total, 2);
    if (first < args.padded_depth) {
        const uvec4 bytes = (uvec4(codes) & 0xffu) << uvec4(0, 8, 16, 24);
        store_u32(column + first, bytes.x | bytes.y | bytes.z | bytes.w);
        if (first % 16 == 0) {
            precise float scale = peak * (1.0 / 127);
            store_f32x2(column + (args.padded_depth + first / 2), vec2(scale, scale * total));
        }
    }
}
