// The weight formats: the stem of each one's shader file, and its ggml type. The build reads this list too.
#pragma once

// clang-format off
#define FORMATS(X) \
    X(f32, F32) \
    X(f16, F16) \
    X(bf16, BF16) \
    X(q4_0, Q4_0) \
    X(q8_0, Q8_0) \
    X(q4_K, Q4_K) \
    X(q5_K, Q5_K) \
    X(q6_K, Q6_K)
// clang-format on
