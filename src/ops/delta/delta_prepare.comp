// Everything about a chunk that depends on neither the state nor the values, for all chunks at once.
// The delta rule is linear in the values. So run it from a zero state, with a value column for each token
// that is 1 at that token and 0 elsewhere: the outputs are `mixing` and the final state is `writes`.
// That is the forward substitution, in f32, and it only ever multiplies by decays, so no gate overflows it.
#version 460
#include "ops/delta/delta.h"
#define ARGUMENTS delta_arguments
#include "kernel/glsl/kernel.glsl"

#include "ops/delta/operands.glsl"

#include "ops/delta/chunk.glsl"
const uint BLOCK = CHUNK_TOKENS, TEAM_COLUMNS = 1;
#include "ops/delta/recurrence.glsl"

const uint BLOCK_VEC4S = CHUNK_TOKENS * CHUNK_TOKENS / 4;
const uint FETCHED_TOKENS = THREADS / VEC4S; // by one vec4 from each thread

shared float mixing[CHUNK_TOKENS][CHUNK_TOKENS];
shared vec2 largest[2][SUBGROUPS];

// The units for two matrices, from each thread's largest magnitudes. Takes a barrier; `round` is 0, then 1.
vec2 agree_on_units(uint round, vec2 magnitudes) {
    [[unroll]] for (uint step = 1; step < SUBGROUP_SIZE; step *= 2) {
        magnitudes = max(magnitudes, subgroupShuffleXor(magnitudes, step));
    }
    if (LANE == 0) {
        largest[round][SUBGROUP] = magnitudes;
    }
    barrier();
    EACH(subgroup, SUBGROUPS) {
        magnitudes = max(magnitudes, largest[round][subgroup]);
    }
    const vec2 units = vec2(unit_for(magnitudes.x), unit_for(magnitudes.y));
    if (THREAD == 0) {
        store_f32x2(chunk_address(GROUP.x) + CHUNK_UNITS + 8 * round, units);
    }
    return units;
}

// `place` counts vec4s within the block.
void store_split(u64 matrix, uint block, uint place, vec4 values, float unit) {
    uvec2 high, low;
    split_vec4(values * inverse_of_unit(unit), high, low);
    const u64 target = matrix + (block * CHUNK_BLOCK_BYTES + 8 * place);
    store_u32x2(target, high);
    store_u32x2(target + CHUNK_PART_BYTES, low);
}

// Scales the fetched keys and queries by the decay since the start of the chunk. Returns the whole chunk's.
vec4 apply_decays(uint count) {
    vec4 decays = vec4(1);
    [[unroll]] for (uint n = 0; n < FETCHED_VEC4S; n++) {
        vec4 own_decays = vec4(0);
        EACH(i, FETCHED_TOKENS) {
            const uint t = n * FETCHED_TOKENS + i;
            const uint row = min(t, count - 1);
            const vec4 step = PER_CHANNEL ? block_decays[PER_CHANNEL ? row : 0][THREAD % VEC4S] : vec4(block_gates[row].y);
            decays *= t < count ? step : vec4(1);
            own_decays = i == THREAD / VEC4S ? decays : own_decays;
        }
        const bool present = n * FETCHED_TOKENS + THREAD / VEC4S < count;
        fetched.keys[n] = present ? own_decays * fetched.keys[n] : vec4(0);
        fetched.queries[n] = present ? own_decays * fetched.queries[n] : vec4(0);
    }
    return decays;
}

void store_keys_and_queries(u64 chunk) {
    vec2 magnitudes = vec2(0);
    [[unroll]] for (uint n = 0; n < FETCHED_VEC4S; n++) {
        magnitudes = max(magnitudes, vec2(largest_of(fetched.keys[n]), largest_of(fetched.queries[n])));
    }
    const vec2 units = agree_on_units(0, magnitudes);
    [[unroll]] for (uint n = 0; n < FETCHED_VEC4S; n++) {
        const uint token = n * FETCHED_TOKENS + THREAD / VEC4S;
        const uint block = THREAD % VEC4S / 4, place = 4 * token + THREAD % 4;
        if (token < CHUNK_TOKENS) {
            store_split(chunk + CHUNK_KEYS, block, place, fetched.keys[n], units.x);
            store_split(chunk + CHUNK_QUERIES(HEAD_SIZE), block, place, fetched.queries[n], units.y);
        }
    }
}

// Fills in this team's column of `mixing` and leaves its column of `writes` in `state`.
// Returns the largest magnitude that this lane saw in `writes` and in `mixing`.
vec2 follow_token(uint count) {
    [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
        state[0][n] = vec4(0);
    }
    output_shares[0] = 0;
    const bool records = TEAM_LANE == 0 && TEAM < CHUNK_TOKENS;
    vec2 magnitudes = vec2(0);
    // Until the first of this subgroup's tokens its columns stay zero.
    const uint first = SUBGROUP * SUBGROUP_TEAMS;
    [[dont_unroll]] for (uint t = first; t < count; t++) {
        read_token(t);
        current.values[0] = t == TEAM ? 1 : 0;
        advance(t);
        magnitudes.y = max(magnitudes.y, abs(outputs[0]));
        if (records && t > first) {
            mixing[t - 1][TEAM] = outputs[0];
        }
    }
    finish_outputs();
    if (records) {
        mixing[count - 1][TEAM] = outputs[0];
    }
    [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
        magnitudes.x = max(magnitudes.x, largest_of(state[0][n]));
    }
    return max(magnitudes, vec2(0, abs(outputs[0])));
}

void store_mixing(u64 chunk, float unit) {
    for (uint place = THREAD; place < BLOCK_VEC4S; place += THREADS) {
        const uint row = place / 4, column = 4 * (place % 4);
        const vec4 values =
            vec4(mixing[row][column], mixing[row][column + 1], mixing[row][column + 2], mixing[row][column + 3]);
        store_split(chunk + CHUNK_MIXING, 0, place, values, unit);
    }
}

// Transposes by way of the place where the keys were.
void store_writes(u64 chunk, float unit) {
    if (TEAM < CHUNK_TOKENS) {
        [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
            block_keys[TEAM][slice_vec4(n)] = state[0][n];
        }
    }
    barrier();
    EACH(n, FETCHED_VEC4S) {
        const uint channel = (n * THREADS + THREAD) / 4;
        if (channel < HEAD_SIZE) {
            vec4 values;
            [[unroll]] for (uint i = 0; i < 4; i++) {
                values[i] = block_keys[4 * (THREAD % 4) + i][channel / 4][channel % 4];
            }
            store_split(chunk + CHUNK_WRITES(HEAD_SIZE), channel / CHUNK_TOKENS, (n * THREADS + THREAD) % BLOCK_VEC4S,
                        values, unit);
        }
    }
}

void main() {
    const uint first = GROUP.x * CHUNK_TOKENS;
    const uint count = min(CHUNK_TOKENS, args.tokens - first);
    const u64 chunk = chunk_address(GROUP.x);
    begin_fetching();
    fetch_block(first);
    for (uint i = THREAD; i < CHUNK_TOKENS * CHUNK_TOKENS; i += THREADS) {
        mixing[i / CHUNK_TOKENS][i % CHUNK_TOKENS] = 0;
    }
    stage_block(count);
    barrier();

    const vec4 decays = apply_decays(count);
    if (THREAD < VEC4S) {
        store_f32x4(chunk + CHUNK_DECAYS + 16 * THREAD, decays);
    }
    store_keys_and_queries(chunk);

    const vec2 units = agree_on_units(1, follow_token(count));
    store_mixing(chunk, units.y);
    store_writes(chunk, units.x);
}
