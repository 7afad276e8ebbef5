// Recomputes a convolution (kernel/convolution.h), with the same bits as ssm_conv.comp. A channel is known by its bytes
// from a token's first one. The kernel has `args.filters` and load_vec4.
#include "kernel/glsl/activation.glsl"

const uint HISTORY = 3; // samples of each channel

// The kernel defines these, for its sequence.
u64 history_address(uint channel);
u64 fresh_address(uint channel, uint token);
float convolution_bias(uint channel);

float convolve(vec4 window, uint channel) {
    const vec4 taps = load_f32x4(args.filters + 4 * channel);
    precise float sum = 0;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        sum = fma(window[i], taps[i], sum);
    }
    sum += convolution_bias(channel);
    return silu(sum);
}

// The samples at one place of a token's window: from the history, if that reaches so far.
vec4 window_samples(mat3x4 old, vec4 fresh, uint token, uint place) {
    [[unroll]] for (uint time = place; time < HISTORY; time++) {
        fresh = mix(fresh, old[time], bvec4(token + place == time));
    }
    return fresh;
}

// Of the fresh sample at this place of a token's window, if there is one.
uint fresh_token(uint token, uint place) {
    return max(token + place, HISTORY) - HISTORY;
}

float convolve_value(uint channel, uint token) {
    const u64 history = history_address(channel);
    const mat3x4 old = mat3x4(vec4(load_f32(history)), vec4(load_f32(history + 4)), vec4(load_f32(history + 8)));
    vec4 window;
    [[unroll]] for (uint place = 0; place < 4; place++) {
        const float fresh = load_f32(fresh_address(channel, fresh_token(token, place)));
        window[place] = window_samples(old, vec4(fresh), token, place).x;
    }
    return convolve(window, channel);
}

vec4 convolve_vec4(uint channel, uint token) {
    const u64 history = history_address(channel);
    const vec4 a = load_vec4(history), b = load_vec4(history + 16), c = load_vec4(history + 32);
    const mat3x4 old = mat3x4(a.xw, b.z, c.y, a.y, b.xw, c.z, a.z, b.y, c.xw);
    mat4 windows;
    [[unroll]] for (uint place = 0; place < 4; place++) {
        const vec4 fresh = load_vec4(fresh_address(channel, fresh_token(token, place)));
        windows[place] = window_samples(old, fresh, token, place);
    }
    windows = transpose(windows);
    vec4 results;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        results[i] = convolve(windows[i], channel + 4 * i);
    }
    return results;
}
