#version 460
// LANES neighbouring lanes hold one channel's state, and go through the tokens. A thread writes only the elements of the
// state that it has read, so a snapshot may replace the initial state.
#include "ops/recurrent/ssm_step.h"
#define ARGUMENTS ssm_step_arguments
#define LOADS_WHAT_IT_STORES
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"

layout(constant_id = SSM_STEP_LANES_CONSTANT) const uint LANES = 8;
layout(constant_id = SSM_STEP_VEC4S_CONSTANT) const uint VEC4S = 4; // of a lane
layout(constant_id = SSM_STEP_GATED_CONSTANT) const bool GATED = false;

#define FOR_VEC4S(vec) [[unroll]] for (uint vec = 0; vec < VEC4S; vec++)
#define HEAD GROUP.y
#define SEQUENCE GROUP.z

const uint STATE_BYTES = 16 * LANES * VEC4S; // of a channel

u64 token_address(ssm_tokens operand, uint token) {
    return operand.address + (SEQUENCE * args.tokens + token) * operand.stride;
}

void main() {
    const uint own_channel = GROUP.x * (THREADS / LANES) + THREAD / LANES;
    if (own_channel >= args.channels) {
        return; // with all the lanes that it would exchange sums with
    }
    const uint channel = HEAD * args.channels + own_channel, all_channels = args.heads * args.channels;
    const uint lane_bytes = THREAD % LANES * 16, in_state = channel * STATE_BYTES + lane_bytes;
    const uint in_group = HEAD / args.group_heads * STATE_BYTES + lane_bytes;
    const uint row = load_u32(args.rows + SEQUENCE * 4);
    const float bias = load_f32(args.biases + HEAD * 4), rate = load_f32(args.rates + HEAD * 4),
                skip = load_f32(args.skips + HEAD * 4);
    const u64 initial = args.states + u64(min(row, args.state_count - 1)) * (all_channels * STATE_BYTES) + in_state;
    precise vec4 state[VEC4S];
    FOR_VEC4S(vec) { state[vec] = load_f32x4(initial + vec * LANES * 16); }
    const float poison = row < args.state_count ? 1 : NOT_A_NUMBER;

    [[dont_unroll]] for (uint token = 0; token < args.tokens; token++) {
        vec4 keys[VEC4S], queries[VEC4S];
        FOR_VEC4S(vec) {
            keys[vec] = load_f32x4(token_address(args.keys, token) + in_group + vec * LANES * 16);
            queries[vec] = load_f32x4(token_address(args.queries, token) + in_group + vec * LANES * 16);
        }
        const float value = load_f32(token_address(args.values, token) + channel * 4);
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
    }
}
