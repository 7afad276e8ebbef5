#version 460
// LANES neighbouring lanes hold one channel's state in registers and go through the tokens. The next token's
// operands are loaded while this one's are used.
#include "ops/recurrent/recurrent.h"
#define ARGUMENTS recurrent_arguments
#define LOADS_WHAT_IT_STORES // a later piece of the tokens resumes from the state that it replaces
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"

layout(constant_id = RECURRENT_RULE_CONSTANT) const uint RULE = RULE_SSM;
layout(constant_id = RECURRENT_LANES_CONSTANT) const uint LANES = 4;
layout(constant_id = RECURRENT_VEC4S_CONSTANT) const uint VEC4S = 4; // of a lane
layout(constant_id = RECURRENT_WIDE_CONSTANT) const bool WIDE = false; // every vector is packed, aligned and whole vec4s

const bool IS_SSM = RULE == RULE_SSM || RULE == RULE_SSM_VECTOR;
// These rules store a state with its channels as the fastest dimension.
const bool IS_TRANSPOSED = RULE == RULE_GATED_LINEAR || RULE == RULE_WKV6;

#define FOR_VEC4S(vec) [[unroll]] for (uint vec = 0; vec < VEC4S; vec++)
#define SEQUENCE GROUP.y

struct Vectors {
    vec4 key, query, decay, a, b;
};

Vectors current[VEC4S], next[VEC4S];
float next_value, next_step;
uint channel, head;
vec4 state[VEC4S], constants[VEC4S]; // A, or the bonus

uint first_of(uint vec) {
    return (vec * LANES + LANE % LANES) * 4;
}

// Zero past the end.
vec4 load_vec4(u64 vector, u64 stride, uint vec, bool wide) {
    vec4 values = vec4(0);
    if (!wide) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (first_of(vec) + i < args.size) {
                values[i] = load_f32(vector + (first_of(vec) + i) * stride);
            }
        }
    } else if (first_of(vec) < args.size) {
        values = load_f32x4(vector + first_of(vec) * 4);
    }
    return values;
}

void load_next(uint token) {
    const uvec4 group = uvec4(0, head / args.group_heads, token, SEQUENCE);
    const u64 keys = address_of(args.keys, group), queries = address_of(args.queries, group);
    const u64 place = (u64(SEQUENCE) * args.tokens + token) * args.heads + head, vector = place * args.size * 4;
    next_value = load_f32(address_of(args.values, uvec4(channel, head, token, SEQUENCE)));
    next_step = IS_SSM ? load_f32(args.operands[0] + place * 4) : 0;
    FOR_VEC4S(vec) {
        next[vec].key = load_vec4(keys, args.keys.stride[0], vec, WIDE);
        next[vec].query = load_vec4(queries, args.queries.stride[0], vec, WIDE);
        next[vec].decay = IS_SSM ? vec4(0) : load_vec4(args.operands[0] + vector, 4, vec, WIDE);
        next[vec].a = RULE == RULE_WKV7 ? load_vec4(args.operands[1] + vector, 4, vec, WIDE) : vec4(0);
        next[vec].b = RULE == RULE_WKV7 ? load_vec4(args.operands[2] + vector, 4, vec, WIDE) : vec4(0);
    }
}

// The channel's place in a snapshot.
u64 snapshot_address(uint slot) {
    const u64 all_channels = u64(args.channels) * args.heads, outputs = all_channels * args.tokens * args.sequences;
    const u64 sequence = (u64(slot) * args.sequences + SEQUENCE) * all_channels * args.size;
    const u64 within = u64(head) * args.channels * args.size + channel * (IS_TRANSPOSED ? 1 : args.size);
    return args.result + (outputs + sequence + within) * 4;
}

u64 snapshot_stride() {
    return IS_TRANSPOSED ? args.channels * 4 : 4;
}

void store_state(uint slot) {
    const u64 vector = snapshot_address(slot);
    FOR_VEC4S(vec) {
        if (!WIDE || IS_TRANSPOSED) {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                if (first_of(vec) + i < args.size) {
                    store_f32(vector + (first_of(vec) + i) * snapshot_stride(), state[vec][i]);
                }
            }
        } else if (first_of(vec) < args.size) {
            store_f32x4(vector + first_of(vec) * 4, state[vec]);
        }
    }
}

// A row that is out of range reads as NaN.
void load_state() {
    const uint row = IS_SSM ? load_u32(args.operands[2] + SEQUENCE * 4ul) : SEQUENCE;
    const bool resumes = args.first_token > 0;
    const u64 vector = resumes ? snapshot_address(0)
                               : address_of(args.states, uvec4(0, channel, head, min(row, args.state_count - 1)));
    FOR_VEC4S(vec) {
        state[vec] = load_vec4(vector, resumes ? snapshot_stride() : args.states.stride[0], vec, WIDE && !IS_TRANSPOSED);
        state[vec] = row < args.state_count ? state[vec] : vec4(NOT_A_NUMBER);
        if (RULE == RULE_SSM) {
            constants[vec] = vec4(load_f32(args.operands[1] + head * 4ul));
        } else if (RULE == RULE_SSM_VECTOR || RULE == RULE_WKV6) {
            constants[vec] = load_vec4(args.operands[1] + u64(head) * args.size * 4, 4, vec, WIDE);
        }
    }
}

float channel_sum(vec4 terms) {
    float sum = (terms.x + terms.y) + (terms.z + terms.w);
    [[unroll]] for (uint apart = 1; apart < LANES; apart *= 2) {
        sum += subgroupShuffleXor(sum, apart);
    }
    return sum;
}

// Returns the output.
float advance(float step, float value) {
    float removed = 0;
    if (RULE == RULE_WKV7) {
        vec4 terms = vec4(0);
        FOR_VEC4S(vec) { terms += current[vec].a * state[vec]; }
        removed = channel_sum(terms);
    }
    const float head_decay = RULE == RULE_SSM ? exp(constants[0].x * step) : 1;
    vec4 terms = vec4(0);
    FOR_VEC4S(vec) {
        const vec4 old = state[vec], added = current[vec].key * value;
        const vec4 decay = RULE == RULE_SSM          ? vec4(head_decay)
                           : RULE == RULE_SSM_VECTOR ? exp(constants[vec] * step)
                                                     : current[vec].decay;
        state[vec] = old * decay + (RULE == RULE_WKV7 ? added + current[vec].b * removed : added);
        terms += current[vec].query * (RULE == RULE_WKV6 ? old + constants[vec] * added : state[vec]);
    }
    return channel_sum(terms) * args.scale;
}

void main() {
    const uint all_channels = args.channels * args.heads, own = GROUP.x * (THREADS / LANES) + THREAD / LANES;
    if (own >= all_channels) {
        return; // with all the lanes that it would exchange sums with
    }
    head = own / args.channels;
    channel = own % args.channels;
    load_state();
    load_next(args.first_token);
    for (uint token = args.first_token; token < args.end_token; token++) {
        FOR_VEC4S(vec) { current[vec] = next[vec]; }
        const float step = IS_SSM ? softplus(next_step) : 1, value = next_value * step;
        load_next(min(token + 1, args.end_token - 1));
        const float result = advance(step, value);
        if (LANE % LANES == 0) {
            store_f32(args.result + ((u64(SEQUENCE) * args.tokens + token) * all_channels + own) * 4, result);
        }
        const uint slot = args.tokens - 1 - token;
        if (IS_SSM && slot > 0 && slot < args.snapshots) {
            store_state(slot);
        }
    }
    store_state(0);
}
