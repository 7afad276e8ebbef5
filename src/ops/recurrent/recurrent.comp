#version 460
// LANES neighbouring lanes hold one channel's state in registers and go through the tokens. The next token's
// operands are loaded while this one's are used.
#include "ops/recurrent/recurrent.h"
#define ARGUMENTS recurrent_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"

layout(constant_id = 0) const uint RULE = RULE_SSM;
layout(constant_id = 1) const uint LANES = 4;
layout(constant_id = 2) const uint QUADS = 4;    // of a lane
layout(constant_id = 3) const bool WIDE = false; // every vector is packed, aligned and whole quads

const bool IS_SSM = RULE == RULE_SSM || RULE == RULE_SSM_VECTOR;
// These rules store a state with its channels as the fastest dimension.
const bool IS_TRANSPOSED = RULE == RULE_GATED_LINEAR || RULE == RULE_WKV6;

#define FOR_QUADS(quad) [[unroll]] for (uint quad = 0; quad < QUADS; quad++)
#define SEQUENCE GROUP.y

struct Vectors {
    vec4 key, query, decay, a, b;
};

Vectors current[QUADS], next[QUADS];
float next_value, next_step;
uint channel, head;
vec4 state[QUADS], constants[QUADS]; // A, or the bonus

uint first_of(uint quad) {
    return (quad * LANES + LANE % LANES) * 4;
}

// Zero past the end.
vec4 load_quad(u64 vector, u64 stride, uint quad, bool wide) {
    vec4 values = vec4(0);
    if (!wide) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (first_of(quad) + i < args.size) {
                values[i] = load_f32(vector + (first_of(quad) + i) * stride);
            }
        }
    } else if (first_of(quad) < args.size) {
        values = load_f32x4(vector + first_of(quad) * 4);
    }
    return values;
}

void load_next(uint token) {
    const uvec4 group = uvec4(0, head / args.group_heads, token, SEQUENCE);
    const u64 keys = address_of(args.keys, group), queries = address_of(args.queries, group);
    const u64 place = (u64(SEQUENCE) * args.tokens + token) * args.heads + head, vector = place * args.size * 4;
    next_value = load_f32(address_of(args.values, uvec4(channel, head, token, SEQUENCE)));
    next_step = IS_SSM ? load_f32(args.operands[0] + place * 4) : 0;
    FOR_QUADS(quad) {
        next[quad].key = load_quad(keys, args.keys.stride[0], quad, WIDE);
        next[quad].query = load_quad(queries, args.queries.stride[0], quad, WIDE);
        next[quad].decay = IS_SSM ? vec4(0) : load_quad(args.operands[0] + vector, 4, quad, WIDE);
        next[quad].a = RULE == RULE_WKV7 ? load_quad(args.operands[1] + vector, 4, quad, WIDE) : vec4(0);
        next[quad].b = RULE == RULE_WKV7 ? load_quad(args.operands[2] + vector, 4, quad, WIDE) : vec4(0);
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
    FOR_QUADS(quad) {
        if (!WIDE || IS_TRANSPOSED) {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                if (first_of(quad) + i < args.size) {
                    store_f32(vector + (first_of(quad) + i) * snapshot_stride(), state[quad][i]);
                }
            }
        } else if (first_of(quad) < args.size) {
            store_f32x4(vector + first_of(quad) * 4, state[quad]);
        }
    }
}

// A row that is out of range reads as NaN.
void load_state() {
    const uint row = IS_SSM ? load_u32(args.operands[2] + SEQUENCE * 4ul) : SEQUENCE;
    const bool resumes = args.first_token > 0;
    const u64 vector = resumes ? snapshot_address(0)
                               : address_of(args.states, uvec4(0, channel, head, min(row, args.state_count - 1)));
    FOR_QUADS(quad) {
        state[quad] = load_quad(vector, resumes ? snapshot_stride() : args.states.stride[0], quad, WIDE && !IS_TRANSPOSED);
        state[quad] = row < args.state_count ? state[quad] : vec4(NOT_A_NUMBER);
        if (RULE == RULE_SSM) {
            constants[quad] = vec4(load_f32(args.operands[1] + head * 4ul));
        } else if (RULE == RULE_SSM_VECTOR || RULE == RULE_WKV6) {
            constants[quad] = load_quad(args.operands[1] + u64(head) * args.size * 4, 4, quad, WIDE);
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
        FOR_QUADS(quad) { terms += current[quad].a * state[quad]; }
        removed = channel_sum(terms);
    }
    const float head_decay = RULE == RULE_SSM ? exp(constants[0].x * step) : 1;
    vec4 terms = vec4(0);
    FOR_QUADS(quad) {
        const vec4 old = state[quad], added = current[quad].key * value;
        const vec4 decay = RULE == RULE_SSM          ? vec4(head_decay)
                           : RULE == RULE_SSM_VECTOR ? exp(constants[quad] * step)
                                                     : current[quad].decay;
        state[quad] = old * decay + (RULE == RULE_WKV7 ? added + current[quad].b * removed : added);
        terms += current[quad].query * (RULE == RULE_WKV6 ? old + constants[quad] * added : state[quad]);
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
        FOR_QUADS(quad) { current[quad] = next[quad]; }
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
