#version 460
// Built optimised.
// LANES neighbouring lanes hold one channel's state, and go through the tokens. A thread writes only the elements of the
// state that it has read, so a snapshot may replace the initial state.
#include "ops/recurrent/ssm_step.h"
#define ARGUMENTS ssm_step_arguments
#define LOADS_WHAT_IT_STORES
#include "kernel/glsl/kernel.glsl"
#define load_vec4 load_f32x4
#include "kernel/glsl/convolution.glsl"

layout(constant_id = SSM_STEP_LANES_CONSTANT) const uint LANES = 8;
layout(constant_id = SSM_STEP_VEC4S_CONSTANT) const uint VEC4S = 4; // of a lane
layout(constant_id = SSM_STEP_GATED_CONSTANT) const bool GATED = false;
layout(constant_id = SSM_STEP_CONVOLVES_CONSTANT) const bool CONVOLVES = false;

#define FOR_VEC4S(vec) [[unroll]] for (uint vec = 0; vec < VEC4S; vec++)
#define HEAD GROUP.y
#define SEQUENCE GROUP.z

const uint STATE_BYTES = 16 * LANES * VEC4S; // of a channel

u64 token_address(ssm_tokens operand, uint token) {
    return operand.address + (SEQUENCE * args.tokens + token) * operand.stride;
}

u64 history_address(uint channel) {
    return args.history + HISTORY * (u64(SEQUENCE) * (4 * args.sample_channels) + channel);
}

u64 fresh_address(uint channel, uint token) {
    return args.samples + ((SEQUENCE * args.tokens + token) * uint(args.values.stride) + channel);
}

float convolution_bias(uint channel) {
    return load_f32(args.sample_biases + channel);
}

const uint STATE_VEC4S = LANES * VEC4S, OWN_CHANNELS = THREADS / LANES;
shared vec4 convolved_vectors[CONVOLVES ? SSM_STEP_MOST_TOKENS * 2 * STATE_VEC4S : 1]; // [token][B, C]
shared float convolved_values[CONVOLVES ? SSM_STEP_MOST_TOKENS * OWN_CHANNELS : 1];

// The values are dealt from the last thread down, so that other subgroups have them.
void convolve_tokens() {
    const uint group = HEAD / args.group_heads * STATE_BYTES;
    [[dont_unroll]] for (uint i = THREAD; i < args.tokens * 2 * STATE_VEC4S; i += THREADS) {
        const uint keys = uint(args.keys.address), queries = uint(args.queries.address);
        const uint first = (i / STATE_VEC4S % 2 == 0 ? keys : queries) - uint(args.samples);
        convolved_vectors[i] = convolve_vec4(first + group + i % STATE_VEC4S * 16, i / (2 * STATE_VEC4S));
    }
    [[dont_unroll]] for (uint i = THREADS - 1 - THREAD; i < args.tokens * OWN_CHANNELS; i += THREADS) {
        const uint channel = HEAD * args.channels + min(GROUP.x * OWN_CHANNELS + i % OWN_CHANNELS, args.channels - 1);
        convolved_values[i] = convolve_value(uint(args.values.address) - uint(args.samples) + 4 * channel, i / OWN_CHANNELS);
    }
}

// `side` is 0 for B and 1 for C.
vec4 load_vector(uint side, uint token, uint vec, uint in_group) {
    return CONVOLVES ? convolved_vectors[(2 * token + side) * STATE_VEC4S + vec * LANES + THREAD % LANES]
                     : load_f32x4(token_address(side == 0 ? args.keys : args.queries, token) + in_group + vec * LANES * 16);
}

void main() {
    const uint own_channel = GROUP.x * OWN_CHANNELS + THREAD / LANES;
    const uint channel = HEAD * args.channels + min(own_channel, args.channels - 1), all_channels = args.heads * args.channels;
    const uint lane_bytes = THREAD % LANES * 16, in_state = channel * STATE_BYTES + lane_bytes;
    const uint in_group = HEAD / args.group_heads * STATE_BYTES + lane_bytes;
    const uint row = load_u32(args.rows + SEQUENCE * 4);
    const float bias = load_f32(args.biases + HEAD * 4), rate = load_f32(args.rates + HEAD * 4),
                skip = load_f32(args.skips + HEAD * 4);
    const u64 initial = args.states + u64(min(row, args.state_count - 1)) * (all_channels * STATE_BYTES) + in_state;
    precise vec4 state[VEC4S];
    FOR_VEC4S(vec) { state[vec] = load_f32x4(initial + vec * LANES * 16); }
    const float poison = row < args.state_count ? 1 : NOT_A_NUMBER;
    if (CONVOLVES) {
        convolve_tokens();
        barrier();
    }
    if (own_channel >= args.channels) {
        return; // with all the lanes that it would exchange sums with
    }

    // The test comes last: after one at the top, lavapipe still carries out the uniform loads of a token past the end.
    uint token = 0;
    [[dont_unroll]] do {
        vec4 keys[VEC4S], queries[VEC4S];
        FOR_VEC4S(vec) {
            keys[vec] = load_vector(0, token, vec, in_group);
            queries[vec] = load_vector(1, token, vec, in_group);
        }
        const float value = CONVOLVES ? convolved_values[token * OWN_CHANNELS + THREAD / LANES]
                                      : load_f32(token_address(args.values, token) + channel * 4);
        const float gate = GATED ? load_f32(token_address(args.gates, token) + channel * 4) : 0;
        const float step = softplus(load_f32(token_address(args.steps, token) + HEAD * 4) + bias);
        const float decay = exp(rate * step) * poison, added = value * step;
        precise vec4 terms = vec4(0);
        FOR_VEC4S(vec) {
            state[vec] = fma(keys[vec], vec4(added), state[vec] * decay);
            terms = fma(queries[vec], state[vec], terms);
        }
        const uint slot = args.tokens - 1 - token;
        if (slot < args.slots) {
            const u64 snapshot = args.snapshots + slot * args.slot_stride + SEQUENCE * args.snapshot_stride + in_state;
            FOR_VEC4S(vec) { store_f32x4(snapshot + vec * LANES * 16, state[vec]); }
        }
        precise float sum = (terms.x + terms.y) + (terms.z + terms.w);
        [[unroll]] for (uint apart = 1; apart < LANES; apart *= 2) {
            sum += subgroupShuffleXor(sum, apart);
        }
        sum += value * skip;
        if (THREAD % LANES == 0) {
            store_f32(args.result + u64((SEQUENCE * args.tokens + token) * all_channels + channel) * 4,
                      GATED ? silu(gate) * sum : sum);
        }
    } while (++token < args.tokens);
}
