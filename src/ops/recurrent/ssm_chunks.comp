#version 460
// RULE_SSM for prompts. A workgroup takes some channels of one head, and stages a chunk of tokens at a time, so that
// no token waits for memory. A thread keeps part of the states of four channels, which share each key and query that
// it reads. Its terms of the outputs are added up once for each chunk.
// Every vector is packed, aligned and whole vec4s.
#include "ops/recurrent/recurrent.h"
#define ARGUMENTS recurrent_arguments
#define LOADS_WHAT_IT_STORES // a later piece of the tokens resumes from the state that it replaces
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/activation.glsl"

layout(constant_id = RECURRENT_LANES_CONSTANT) const uint LANES = 16; // threads of a team, which has four channels
layout(constant_id = RECURRENT_VEC4S_CONSTANT) const uint VEC4S = 2;  // of a thread, for each channel

const uint CHUNK = SSM_CHUNK_TOKENS, TEAMS = THREADS / LANES, STATE_VEC4S = LANES * VEC4S;
const uint LOADS = (CHUNK * STATE_VEC4S + THREADS - 1) / THREADS;

#define SEQUENCE GROUP.z
#define HEAD GROUP.y
#define FIRST_CHANNEL (GROUP.x * (4 * TEAMS))
#define TEAM (THREAD / LANES)
// For the values and the outputs, a thread takes four channels of one token.
#define TAKES_CHANNELS (THREAD < CHUNK * TEAMS)
#define OWN_TOKEN (THREAD / TEAMS)
#define OWN_CHANNEL (FIRST_CHANNEL + THREAD % TEAMS * 4)

// SSM_CHUNK_BYTES counts these. A team's terms are padded against bank conflicts.
shared vec4 keys[CHUNK * STATE_VEC4S], queries[CHUNK * STATE_VEC4S];
shared vec4 values[CHUNK * TEAMS]; // times the step
shared float decays[CHUNK];
shared vec4 terms[CHUNK * TEAMS * (LANES + 1)];

vec4 state[4][VEC4S];
vec4 next_keys[LOADS], next_queries[LOADS], next_values;
float next_step;

u64 place_of(uint token) {
    return (u64(SEQUENCE) * args.tokens + token) * args.heads + HEAD;
}

// Tokens past the end repeat the last one.
void load_chunk(uint first) {
    const uint group = HEAD / args.group_heads, last = args.end_token - 1;
    FOR(i, LOADS) {
        const uint vec = i * THREADS + THREAD;
        const uvec4 place = uvec4(0, group, min(first + vec / STATE_VEC4S, last), SEQUENCE);
        next_keys[i] = load_f32x4(address_of(args.keys, place) + vec % STATE_VEC4S * 16);
        next_queries[i] = load_f32x4(address_of(args.queries, place) + vec % STATE_VEC4S * 16);
    }
    const uint token = min(first + OWN_TOKEN % CHUNK, last);
    next_values = load_f32x4(address_of(args.values, uvec4(0, HEAD, token, SEQUENCE)) + OWN_CHANNEL * 4);
    next_step = load_f32(args.operands[0] + place_of(token) * 4);
}

void stage_chunk(float rate) {
    FOR(i, LOADS) {
        if (CHUNK * STATE_VEC4S % THREADS == 0 || i * THREADS + THREAD < CHUNK * STATE_VEC4S) {
            keys[i * THREADS + THREAD] = next_keys[i];
            queries[i * THREADS + THREAD] = next_queries[i];
        }
    }
    const float step = softplus(next_step);
    if (TAKES_CHANNELS) {
        values[THREAD] = next_values * step;
        if (THREAD % TEAMS == 0) {
            decays[OWN_TOKEN] = exp(rate * step);
        }
    }
}

u64 snapshot_address(uint slot, uint channel) {
    const u64 all_channels = u64(args.channels) * args.heads, outputs = all_channels * args.tokens * args.sequences;
    const u64 vector = (u64(slot) * args.sequences + SEQUENCE) * all_channels + u64(HEAD) * args.channels + channel;
    return args.result + (outputs + vector * args.size) * 4;
}

// A row that is out of range reads as NaN.
void load_state() {
    const uint row = load_u32(args.operands[2] + SEQUENCE * 4ul);
    FOR(i, 4) {
        const uint channel = FIRST_CHANNEL + 4 * TEAM + i;
        const u64 vector = args.first_token > 0 ? snapshot_address(0, channel)
                                                : address_of(args.states, uvec4(0, channel, HEAD, min(row, args.state_count - 1)));
        FOR(vec, VEC4S) {
            const vec4 loaded = load_f32x4(vector + (vec * LANES + THREAD % LANES) * 16);
            state[i][vec] = row < args.state_count ? loaded : vec4(NOT_A_NUMBER);
        }
    }
}

void store_state(uint slot) {
    FOR(i, 4) FOR(vec, VEC4S) {
        store_f32x4(snapshot_address(slot, FIRST_CHANNEL + 4 * TEAM + i) + (vec * LANES + THREAD % LANES) * 16, state[i][vec]);
    }
}

// `token` counts within the chunk.
void advance(uint token) {
    const vec4 value = values[token * TEAMS + TEAM], decay = vec4(decays[token]);
    precise vec4 outputs = vec4(0);
    FOR(vec, VEC4S) {
        const uint place = THREAD % LANES + (token * STATE_VEC4S + vec * LANES);
        const vec4 key = keys[place], query = queries[place];
        FOR(i, 4) {
            state[i][vec] = fma(state[i][vec], decay, key * value[i]);
            FOR(j, 4) {
                outputs[i] = fma(query[j], state[i][vec][j], outputs[i]);
            }
        }
    }
    terms[THREAD + TEAM + token * TEAMS * (LANES + 1)] = outputs;
}

void store_outputs(uint first) {
    if (TAKES_CHANNELS && first + OWN_TOKEN < args.end_token) {
        vec4 outputs = vec4(0);
        FOR(lane, LANES) {
            outputs += terms[THREAD * (LANES + 1) + lane];
        }
        store_f32x4(args.result + (place_of(first + OWN_TOKEN) * args.channels + OWN_CHANNEL) * 4, outputs);
    }
}

void main() {
    load_chunk(args.first_token);
    load_state();
    const float rate = load_f32(args.operands[1] + HEAD * 4ul);
    for (uint first = args.first_token; first < args.end_token; first += CHUNK) {
        stage_chunk(rate);
        load_chunk(first + CHUNK);
        barrier();
        if (first + CHUNK <= args.end_token && first + CHUNK + args.snapshots <= args.tokens) {
            FOR(token, CHUNK) {
                advance(token);
            }
        } else {
            [[dont_unroll]] for (uint token = first; token < min(first + CHUNK, args.end_token); token++) {
                advance(token - first);
                const uint slot = args.tokens - 1 - token;
                if (slot > 0 && slot < args.snapshots) {
                    store_state(slot);
                }
            }
        }
        barrier();
        store_outputs(first);
    }
    store_state(0);
}
