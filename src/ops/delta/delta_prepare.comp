// Everything about a chunk that depends on neither the state nor the values, for all chunks at once.
// The delta rule is linear in the values. So run it from a zero state, with a value column for each token
// that is 1 at that token and 0 elsewhere: the outputs are `mixing` and the final state is `writes`.
// That is the forward substitution, in f32, and it only ever multiplies by decays, so no gate overflows it.
#version 460
#include "ops/delta/delta.h"
#define ARGUMENTS delta_arguments
#include "ops/kernel.glsl"

#include "ops/delta/operands.glsl"

#include "ops/delta/chunk.glsl"
const uint BLOCK = CHUNK_TOKENS, TEAM_COLUMNS = 1;
#include "ops/delta/recurrence.glsl"

const uint KEYS = 0, QUERIES = 1, WRITES = 2, MIXING = 3;
const uint BLOCK_QUADS = CHUNK_TOKENS * CHUNK_TOKENS / 4;

shared float mixing[CHUNK_TOKENS][CHUNK_TOKENS];
shared uint largest[4]; // the bits of each matrix's largest magnitude

void note_largest(uint matrix, float magnitude) {
    const float subgroup_magnitude = subgroup_largest(magnitude);
    if (subgroupElect()) {
        atomicMax(largest[matrix], floatBitsToUint(subgroup_magnitude));
    }
}

float unit_of(uint matrix) {
    return unit_for(uintBitsToFloat(largest[matrix]));
}

// Fills in this team's column of `mixing` and leaves its column of `writes` in `state`.
void follow_token(uint count) {
    [[unroll]] for (uint n = 0; n < SLICE_QUADS; n++) {
        state[0][n] = vec4(0);
    }
    const bool records = TEAM_LANE == 0 && TEAM < CHUNK_TOKENS;
    float share = 0, largest_mixing = 0, largest_write = 0;
    // Until the first of this subgroup's tokens its columns stay zero.
    const uint first = SUBGROUP * SUBGROUP_TEAMS;
    for (uint t = first; t < count; t++) {
        read_token(t);
        const float previous = finish_output(share);
        share = advance(0, t == TEAM ? 1 : 0);
        largest_mixing = max(largest_mixing, abs(previous));
        if (records && t > first) {
            mixing[t - 1][TEAM] = previous;
        }
    }
    const float last = finish_output(share);
    if (records) {
        mixing[count - 1][TEAM] = last;
    }
    [[unroll]] for (uint n = 0; n < SLICE_QUADS; n++) {
        largest_write = max(largest_write, largest_of(state[0][n]));
    }
    note_largest(MIXING, max(largest_mixing, abs(last)));
    note_largest(WRITES, largest_write);
}

// Scales the keys and queries by the decay since the start of the chunk, and stores the whole chunk's.
void apply_decays(uint count, u64 chunk) {
    float largest_key = 0, largest_query = 0;
    if (THREAD < QUADS) {
        vec4 decays = vec4(1);
        EACH(t, CHUNK_TOKENS) {
            const bool present = t < count;
            decays *= !present ? vec4(1) : PER_CHANNEL ? block_decays[t][THREAD] : vec4(block_gates[t].y);
            const vec4 key = present ? decays * block_keys[t][THREAD] : vec4(0);
            const vec4 query = present ? decays * block_queries[t][THREAD] : vec4(0);
            block_keys[t][THREAD] = key;
            block_queries[t][THREAD] = query;
            largest_key = max(largest_key, largest_of(key));
            largest_query = max(largest_query, largest_of(query));
        }
        store_f32x4(chunk + CHUNK_DECAYS + 16 * THREAD, decays);
    }
    note_largest(KEYS, largest_key);
    note_largest(QUERIES, largest_query);
}

// Four neighbours in a row of a block. `writes` is read from where the keys were, and transposed.
vec4 read_quad(uint matrix, uint block, uint row, uint quad) {
    if (matrix == KEYS) {
        return block_keys[row][4 * block + quad];
    }
    if (matrix == QUERIES) {
        return block_queries[row][4 * block + quad];
    }
    vec4 values;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        values[i] = matrix == MIXING ? mixing[row][4 * quad + i] : block_keys[4 * quad + i][4 * block + row / 4][row % 4];
    }
    return values;
}

void store_matrix(uint matrix, uint blocks, u64 address) {
    const float scale = inverse_of_unit(unit_of(matrix));
    EACH(n, divide_up(blocks * BLOCK_QUADS, THREADS)) {
        const uint block = (n * THREADS + THREAD) / BLOCK_QUADS;
        const uint place = (n * THREADS + THREAD) % BLOCK_QUADS;
        if (block < blocks) {
            uvec2 high, low;
            split_quad(scale * read_quad(matrix, block, place / 4, place % 4), high, low);
            const u64 target = address + (block * CHUNK_BLOCK_BYTES + 8 * place);
            store_u32x2(target, high);
            store_u32x2(target + CHUNK_PART_BYTES, low);
        }
    }
}

void main() {
    const uint first = GROUP.x * CHUNK_TOKENS;
    const uint count = min(CHUNK_TOKENS, args.tokens - first);
    const u64 chunk = chunk_address(GROUP.x);
    fetch_gate_parameters();
    fetch_block(first);
    for (uint i = THREAD; i < CHUNK_TOKENS * CHUNK_TOKENS; i += THREADS) {
        mixing[i / CHUNK_TOKENS][i % CHUNK_TOKENS] = 0;
    }
    if (THREAD < 4) {
        largest[THREAD] = 0;
    }
    stage_block(count);
    barrier();

    follow_token(count);
    barrier();
    apply_decays(count, chunk);
    barrier();

    if (THREAD < 4) {
        store_f32(chunk + CHUNK_UNITS + 4 * THREAD, unit_of(THREAD));
    }
    store_matrix(MIXING, 1, chunk + CHUNK_MIXING);
    store_matrix(KEYS, HEAD_SIZE / CHUNK_TOKENS, chunk + CHUNK_KEYS);
    store_matrix(QUERIES, HEAD_SIZE / CHUNK_TOKENS, chunk + CHUNK_QUERIES(HEAD_SIZE));
    barrier();
    if (TEAM < CHUNK_TOKENS) {
        [[unroll]] for (uint n = 0; n < SLICE_QUADS; n++) {
            block_keys[TEAM][slice_quad(n)] = state[0][n];
        }
    }
    barrier();
    store_matrix(WRITES, HEAD_SIZE / CHUNK_TOKENS, chunk + CHUNK_WRITES(HEAD_SIZE));
}
