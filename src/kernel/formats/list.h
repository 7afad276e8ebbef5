// The weight formats: the stem of each one's shader file, and its ggml type. The build reads this list too.
// Shaders are numbered by it, so a format that an older ggml lacks comes last.
#pragma once

// llama.cpp v0.4.0 lacks the last one.
#if SCORIA_HOST_API >= 3
#define NEWER_FORMAT(entry) entry
#else
#define NEWER_FORMAT(entry)
#endif

// clang-format off
#define FORMATS(X) \
    X(f32, F32) \
    X(f16, F16) \
    X(bf16, BF16) \
    X(q1_0, Q1_0) \
    X(q2_0, Q2_0) \
    X(q4_0, Q4_0) \
    X(q4_1, Q4_1) \
    X(q5_0, Q5_0) \
    X(q5_1, Q5_1) \
    X(q8_0, Q8_0) \
    X(q2_K, Q2_K) \
    X(q3_K, Q3_K) \
    X(q4_K, Q4_K) \
    X(q5_K, Q5_K) \
    X(q6_K, Q6_K) \
    X(iq1_s, IQ1_S) \
    X(iq1_m, IQ1_M) \
    X(iq2_xxs, IQ2_XXS) \
    X(iq2_xs, IQ2_XS) \
    X(iq2_s, IQ2_S) \
    X(iq3_xxs, IQ3_XXS) \
    X(iq3_s, IQ3_S) \
    X(iq4_nl, IQ4_NL) \
    X(iq4_xs, IQ4_XS) \
    X(tq1_0, TQ1_0) \
    X(tq2_0, TQ2_0) \
    X(mxfp4, MXFP4) \
    X(nvfp4, NVFP4) \
    NEWER_FORMAT(X(f8_e4m3, F8_E4M3))
// clang-format on
