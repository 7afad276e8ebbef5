// Functions of one element, and gated linear units. Where exp overflows they reach their limits, not NaN.
#ifndef SCORIA_OPS_ACTIVATION_GLSL
#define SCORIA_OPS_ACTIVATION_GLSL

#include "kernel/activation.h"
#include "kernel/glsl/trigonometry.glsl"

const float NOT_A_NUMBER = uintBitsToFloat(0x7fc00000u);

float sigmoid(float x) {
    return 1 / (1 + exp(-x));
}

float silu(float x) {
    return x * sigmoid(x);
}

// exp(x) - 1, without the cancellation near 0.
float expm1(float x) {
    const float tail = 1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x * (1.0 / 5040)));
    return abs(x) < 0.35 ? x + x * x * (1.0 / 2 + x * (1.0 / 6 + x * tail)) : exp(x) - 1;
}

// log(1 + x) for x in [-0.5, 1], as 2 atanh(x / (2 + x)). Vulkan's log has an absolute error there, which
// would swamp the small gates of a slowly decaying state.
float log1p(float x) {
    const float r = x / (2 + x), s = r * r;
    const float tail = 1.0 / 7 + s * (1.0 / 9 + s * (1.0 / 11 + s * (1.0 / 13)));
    return 2 * r * (1 + s * (1.0 / 3 + s * (1.0 / 5 + s * tail)));
}

float logarithm(float x) {
    if (x > 0.5 && x < 2) {
        return log1p(x - 1);
    }
    return x > 0 ? log(x) : x == 0 ? -INFINITY : NOT_A_NUMBER;
}

float softplus(float x) {
    return max(x, 0) + log1p(exp(-abs(x)));
}

float hyperbolic_tangent(float x) {
    const float t = expm1(-2 * abs(x)), magnitude = -t / (t + 2);
    return x < 0 ? -magnitude : magnitude;
}

// The tanh approximation, by (1 + tanh u) / 2 = sigmoid(2 u).
float gelu(float x) {
    return x <= -10 ? 0 : x * sigmoid(1.5957691216057308 * x * (1 + 0.044715 * x * x));
}

float gelu_quick(float x) {
    return x * sigmoid(1.702 * x);
}

// erfc comes from formula 7.1.26 of Abramowitz and Stegun, which is good to 1.5e-7.
float gelu_erf(float x) {
    const float z = abs(x) * 0.7071067811865476, t = 1 / (1 + 0.3275911 * z);
    const float series =
        0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    const float tail = 0.5 * t * series * exp(-z * z);
    return x * (x < 0 ? tail : 1 - tail);
}

float hard_sigmoid(float x) {
    return clamp((x + 3) / 6, 0, 1);
}

float relu(float x) {
    return x > 0 ? x : 0;
}

// Halves go away from zero.
float round_away(float x) {
    const float whole = trunc(x);
    return abs(x - whole) >= 0.5 ? whole + sign(x) : whole;
}

float xielu(float x, float negative_slope, float positive_slope, float beta, float epsilon) {
    return (x > 0 ? positive_slope * x * x : (expm1(min(x, epsilon)) - x) * negative_slope) + beta * x;
}

// The functions that can be steps of a chain (kernel/chain.h). They are apart from the rest, and have one return,
// because a driver inlines all of them at each call in a matmul kernel before it folds the constant.
float activate_step(uint function, float x, vec4 parameters) {
    switch (function) {
    case ACTIVATION_ABS: x = abs(x); break;
    case ACTIVATION_NEG: x = -x; break;
    case ACTIVATION_TANH: x = hyperbolic_tangent(x); break;
    case ACTIVATION_ELU: x = x > 0 ? x : expm1(x); break;
    case ACTIVATION_RELU: x = relu(x); break;
    case ACTIVATION_SIGMOID: x = sigmoid(x); break;
    case ACTIVATION_GELU: x = gelu(x); break;
    case ACTIVATION_GELU_QUICK: x = gelu_quick(x); break;
    case ACTIVATION_SILU: x = silu(x); break;
    case ACTIVATION_HARDSWISH: x = x * hard_sigmoid(x); break;
    case ACTIVATION_HARDSIGMOID: x = hard_sigmoid(x); break;
    case ACTIVATION_SOFTPLUS: x = softplus(x); break;
    case ACTIVATION_GELU_ERF: x = gelu_erf(x); break;
    case ACTIVATION_SQR: x = x * x; break;
    case ACTIVATION_SQRT: x = x < 0 ? NOT_A_NUMBER : sqrt(x); break;
    case ACTIVATION_SCALE: x = x * parameters.x + parameters.y; break;
    case ACTIVATION_CLAMP: x = max(min(x, parameters.y), parameters.x); break;
    case ACTIVATION_LEAKY_RELU: x = x > 0 ? x : x * parameters.x; break;
    }
    return x;
}

// `function` is an ACTIVATION_ constant; kernel/activation.h lists the parameters of each.
float activate(uint function, float x, vec4 parameters) {
    switch (function) {
    case ACTIVATION_SGN: return x > 0 ? 1 : x < 0 ? -1 : 0;
    case ACTIVATION_STEP: return x > 0 ? 1 : 0;
    case ACTIVATION_EXP: return exp(x);
    case ACTIVATION_EXPM1: return expm1(x);
    case ACTIVATION_XIELU: return xielu(x, parameters.x, parameters.y, parameters.z, parameters.w);
    case ACTIVATION_FLOOR: return floor(x);
    case ACTIVATION_CEIL: return ceil(x);
    case ACTIVATION_ROUND: return round_away(x);
    case ACTIVATION_TRUNC: return trunc(x);
    case ACTIVATION_LOG: return logarithm(x);
    case ACTIVATION_SIN: return cosine_and_sine(x).y;
    case ACTIVATION_COS: return cosine_and_sine(x).x;
    case ACTIVATION_FILL: return parameters.x;
    default: return activate_step(function, x, parameters);
    }
}

// `variant` is a GLU_ constant.
float gated_linear_unit(uint variant, float gate, float up, float alpha, float limit) {
    const float capped = gate > limit ? limit : gate;
    const float bounded = up > limit ? limit : up < -limit ? -limit : up;
    switch (variant) {
    case GLU_REGLU: return gate > 0 ? gate * up : 0;
    case GLU_GEGLU: return gelu(gate) * up;
    case GLU_GEGLU_ERF: return gelu_erf(gate) * up;
    case GLU_GEGLU_QUICK: return gelu_quick(gate) * up;
    case GLU_SWIGLU_OAI: return capped * sigmoid(alpha * capped) * (bounded + 1);
    case GLU_SWIGLU_CLAMP: return silu(capped) * bounded;
    case GLU_SIGMOID: return sigmoid(gate) * up;
    default: return silu(gate) * up;
    }
}

#endif
