// Works out the terms of f32_chunk.h, a chunk for each team. It only ever multiplies by decays, so no gate overflows it.
// Built optimised.
#version 460
#include "ops/delta/delta.h"
#define ARGUMENTS delta_arguments
#include "kernel/glsl/kernel.glsl"

#include "ops/delta/operands.glsl"

#include "ops/delta/f32_chunk.glsl"

vec4 queries[F32_CHUNK_TOKENS][SLICE_VEC4S], keys[F32_CHUNK_TOKENS][SLICE_VEC4S];
// By token.
vec4 betas, steps; // a step is one token's decay
vec4 query_factors, key_factors, units;

float team_sum(float value) {
    [[unroll]] for (uint distance = 1; distance < F32_TEAM_LANES; distance *= 2) {
        value += subgroupShuffleXor(value, distance);
    }
    return value;
}

float team_dot(vec4 a[SLICE_VEC4S], vec4 b[SLICE_VEC4S]) {
    float sum = 0;
    FOR(n, SLICE_VEC4S) {
        sum += dot(a[n], b[n]);
    }
    return team_sum(sum);
}

float norm_factor(vec4 row[SLICE_VEC4S]) {
    if (!has_mode(DELTA_NORMS)) {
        return 1;
    }
    float share = 0;
    FOR(n, SLICE_VEC4S) {
        share += share_of_mean_square(row[n]);
    }
    return args.norm_scale * inversesqrt(team_sum(share) + args.norm_epsilon);
}

// Of the largest magnitude, as its bits have it.
uint exponent_of(vec4 row[SLICE_VEC4S]) {
    uvec4 bits = uvec4(0);
    FOR(n, SLICE_VEC4S) {
        bits = max(bits, floatBitsToUint(abs(row[n])));
    }
    uint largest = max(max(bits.x, bits.y), max(bits.z, bits.w));
    [[unroll]] for (uint distance = 1; distance < F32_TEAM_LANES; distance *= 2) {
        largest = max(largest, subgroupShuffleXor(largest, distance));
    }
    return largest >> 23;
}

// A token past the end neither decays the state nor writes to it.
void load_chunk(uint first) {
    FOR(t, F32_CHUNK_TOKENS) FOR(n, SLICE_VEC4S) {
        queries[t][n] = HAS_CHANNELS ? load_f32x4(row_address(args.queries, first + t) + 16 * slice_vec4(n)) : vec4(0);
        keys[t][n] = HAS_CHANNELS ? load_f32x4(row_address(args.keys, first + t) + 16 * slice_vec4(n)) : vec4(0);
    }
    const bool exists = first + OWN_TOKEN < args.tokens;
    const u64 offset = 4 * packed_row(min(first + OWN_TOKEN, args.tokens - 1));
    const float beta = load_f32(args.betas + offset);
    const float step = decay_of(load_f32(args.gates + offset), load_f32(args.gate_bias + 4 * HEAD), load_f32(args.gate_scale + 4 * HEAD));
    const vec2 own = exists ? vec2(has_mode(DELTA_RAW_BETA) ? sigmoid(beta) : beta, step) : vec2(0, 1);
    FOR(t, F32_CHUNK_TOKENS) {
        const vec2 other = subgroupShuffle(own, LANE - OWN_TOKEN + t);
        betas[t] = other.x;
        steps[t] = other.y;
    }
}

// A query is brought just under 2^-8, where its product with a key cannot underflow nor that with the state overflow.
void scale_rows() {
    FOR(t, F32_CHUNK_TOKENS) {
        const uint exponent = min(exponent_of(queries[t]) + 9, 253);
        query_factors[t] = uintBitsToFloat((254 - exponent) << 23);
        key_factors[t] = norm_factor(keys[t]);
        units[t] = uintBitsToFloat(exponent << 23) * inversesqrt(float(HEAD_SIZE)) * norm_factor(queries[t]);
        FOR(n, SLICE_VEC4S) {
            queries[t][n] *= query_factors[t];
            keys[t][n] *= key_factors[t];
        }
    }
}

// The decay over the tokens from `first` to `last`.
float decay_over(uint first, uint last) {
    float decay = 1;
    FOR(t, F32_CHUNK_TOKENS) {
        decay *= first <= t && t <= last ? steps[t] : 1;
    }
    return decay;
}

void store_token(uint first, uint t, vec4 writes, vec4 mixing) {
    const u64 address = terms_address(first + t);
    const uint LAST = F32_CHUNK_TOKENS - 1;
    store_f32x4(address + 16 * F32_WRITES, decay_over(t + 1, LAST) * vec4(writes[t], writes[t ^ 1], writes[t ^ 2], writes[t ^ 3]));
    store_f32x4(address + 16 * F32_MIXING, vec4(mixing[t], mixing[t ^ 1], mixing[t ^ 2], mixing[t ^ 3]));
    store_f32x4(address + 16 * F32_SCALARS, vec4(decay_over(0, t), decay_over(0, LAST), units[t], 0));
    store_f32x4(address + 16 * F32_FACTORS, vec4(query_factors[t], key_factors[t], 0, 0));
}

void main() {
    const uint first = (GROUP.x * (THREADS / F32_TEAM_LANES) + TEAM) * F32_CHUNK_TOKENS;
    load_chunk(first);
    scale_rows();
    // Forward substitution. What token t adds to the state is its key times the sum of deltas[t][s] e[s].
    vec4 deltas[F32_CHUNK_TOKENS];
    FOR(t, F32_CHUNK_TOKENS) {
        vec4 residual = vec4(equal(uvec4(0, 1, 2, 3), uvec4(t))), mixing = vec4(0);
        FOR(s, F32_CHUNK_TOKENS) {
            if (s < t) {
                residual -= decay_over(s + 1, t) * team_dot(keys[t], keys[s]) * deltas[s];
            }
        }
        deltas[t] = betas[t] * residual;
        FOR(s, F32_CHUNK_TOKENS) {
            if (s <= t) {
                mixing += decay_over(s + 1, t) * team_dot(queries[t], keys[s]) * deltas[s];
            }
        }
        if (TEAM_LANE == 0 && first / F32_BLOCK_TOKENS * F32_BLOCK_TOKENS < args.tokens) {
            store_token(first, t, deltas[t], mixing);
        }
    }
}
