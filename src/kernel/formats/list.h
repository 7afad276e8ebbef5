// The weight formats: ggml's name for each, which is the stem of its shader file too; its number in GGUF; and
// the weights and bytes of a block. The build reads this list, and numbers the shaders by it.
#pragma once

// clang-format off
#define FORMATS(X) \
    X(f32, 0, 1, 4) \
    X(f16, 1, 1, 2) \
    X(bf16, 30, 1, 2) \
    X(q1_0, 41, 128, 18) \
    X(q2_0, 42, 64, 18) \
    X(q4_0, 2, 32, 18) \
    X(q4_1, 3, 32, 20) \
    X(q5_0, 6, 32, 22) \
    X(q5_1, 7, 32, 24) \
    X(q8_0, 8, 32, 34) \
    X(q2_K, 10, 256, 84) \
    X(q3_K, 11, 256, 110) \
    X(q4_K, 12, 256, 144) \
    X(q5_K, 13, 256, 176) \
    X(q6_K, 14, 256, 210) \
    X(iq1_s, 19, 256, 50) \
    X(iq1_m, 29, 256, 56) \
    X(iq2_xxs, 16, 256, 66) \
    X(iq2_xs, 17, 256, 74) \
    X(iq2_s, 22, 256, 82) \
    X(iq3_xxs, 18, 256, 98) \
    X(iq3_s, 21, 256, 110) \
    X(iq4_nl, 20, 32, 18) \
    X(iq4_xs, 23, 256, 136) \
    X(tq1_0, 34, 256, 54) \
    X(tq2_0, 35, 256, 66) \
    X(mxfp4, 39, 32, 17) \
    X(nvfp4, 40, 64, 36) \
    X(f8_e4m3, 43, 1, 1)
// clang-format on
