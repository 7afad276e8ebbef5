#version 460
// Attention in f32 for a few tokens in a short context, a workgroup for each row. The time goes to fetching the
// program more than to running it, so every loop but the innermost stays rolled.

#include "ops/attention/arguments.h"
#define ARGUMENTS attention_arguments
#include "kernel/glsl/kernel.glsl"

#define UNROLL
#include "ops/attention/cache_vec8.glsl"
#include "ops/attention/tile.glsl"

const uint ROW_THREADS = THREADS;
#include "kernel/glsl/reduce.glsl"

layout(constant_id = ATTENTION_KEY_VEC8S_CONSTANT) const uint KEY_VEC8S = 16;
layout(constant_id = ATTENTION_VALUE_VEC8S_CONSTANT) const uint VALUE_VEC8S = 16;
layout(constant_id = ATTENTION_TEAM_CONSTANT) const uint TEAM = 16; // lanes that share a key; a power of two

#define FOR(index, count) [[unroll]] for (uint index = 0; index < (count); index++)

const uint IN_FLIGHT = 4; // vec8s for each thread
const uint TEAMS = THREADS / TEAM, LANE_VEC8S = (KEY_VEC8S + TEAM - 1) / TEAM;
const uint KEYS_AT_ONCE = LANE_VEC8S < IN_FLIGHT ? IN_FLIGHT / LANE_VEC8S : 1;
const uint SHARES = THREADS / VALUE_VEC8S; // of the cells, for the weighted sum

shared float masks[ATTENTION_SHORT_CELLS];
shared float weights[ATTENTION_SHORT_CELLS]; // first the products, then the scores
shared vec4 share_sums[ATTENTION_SHORT_SUMS(THREADS)];
shared float multiplier;

mat2x4 query[LANE_VEC8S];

bool attends_to(uint cell) {
    return cell < tile.cells && !is_masked(masks[cell]);
}

uint key_vec8(uint held) {
    return held * TEAM + THREAD % TEAM;
}

bool has_key_vec8(uint held) {
    return KEY_VEC8S % TEAM == 0 || key_vec8(held) < KEY_VEC8S;
}

void load_query() {
    FOR(held, LANE_VEC8S) {
        const u64 address = query_address(0) + key_vec8(held) * 32;
        query[held] = has_key_vec8(held) ? mat2x4(load_f32x4(address), load_f32x4(address + 16)) : mat2x4(0);
    }
}

void multiply_keys(uint first) {
    uvec4 fetched[KEYS_AT_ONCE * LANE_VEC8S];
    bool any_live = false;
    FOR(i, KEYS_AT_ONCE) {
        const bool live = attends_to(first + i * TEAMS);
        any_live = any_live || live;
        FOR(held, LANE_VEC8S) {
            fetched[i * LANE_VEC8S + held] =
                live && has_key_vec8(held) ? fetch_vec8(KEY_TYPE, key_address(first + i * TEAMS), key_vec8(held), 0)
                                            : uvec4(0);
        }
    }
    if (!subgroupAny(any_live)) {
        return;
    }
    FOR(i, KEYS_AT_ONCE) {
        precise vec4 parts = vec4(0);
        FOR(held, LANE_VEC8S) {
            const mat2x4 keys = vec8_values(KEY_TYPE, fetched[i * LANE_VEC8S + held], key_vec8(held));
            parts = fma(keys[1], query[held][1], fma(keys[0], query[held][0], parts));
        }
        precise float product = (parts.x + parts.y) + (parts.z + parts.w);
        [[unroll]] for (uint distance = 1; distance < TEAM; distance *= 2) {
            product += subgroupShuffleXor(product, distance);
        }
        if (THREAD % TEAM == 0 && first + i * TEAMS < tile.cells) {
            weights[first + i * TEAMS] = product;
        }
    }
}

// Returns the row's largest score and the sum of its weights.
vec2 weigh_cells() {
    const float factor = mask_factor(0);
    float running_max = LOWEST_MAX;
    [[dont_unroll]] for (uint cell = THREAD; cell < tile.cells; cell += THREADS) {
        weights[cell] = capped_score_of(weights[cell], masks[cell], factor);
        running_max = max(running_max, weights[cell]);
    }
    running_max = row_max(0, running_max);
    precise float sum = 0;
    [[dont_unroll]] for (uint cell = THREAD; cell < tile.cells; cell += THREADS) {
        weights[cell] = exp2(weights[cell] - running_max);
        sum += weights[cell];
    }
    return vec2(running_max, row_sum(1, sum));
}

void add_values(uint first, uint vec, inout mat2x4 weighted) {
    uvec4 fetched[IN_FLIGHT];
    bool live[IN_FLIGHT];
    FOR(i, IN_FLIGHT) {
        live[i] = attends_to(first + i * SHARES);
        fetched[i] = live[i] ? fetch_vec8(VALUE_TYPE, value_address(first + i * SHARES), vec, 0) : uvec4(0);
    }
    FOR(i, IN_FLIGHT) {
        if (live[i]) {
            const mat2x4 values = vec8_values(VALUE_TYPE, fetched[i], vec);
            const vec4 weight = vec4(weights[first + i * SHARES]);
            precise const mat2x4 sum = mat2x4(fma(weight, values[0], weighted[0]), fma(weight, values[1], weighted[1]));
            weighted = sum;
        }
    }
}

void main() {
    find_tile(GROUP.x);
    load_query();
    [[dont_unroll]] for (uint cell = THREAD; cell < tile.cells; cell += THREADS) {
        masks[cell] = unpackHalf2x16(load_mask(token_of(0), cell)).x;
    }
    barrier();
    [[dont_unroll]] for (uint first = 0; first < tile.cells; first += TEAMS * KEYS_AT_ONCE) {
        multiply_keys(first + THREAD / TEAM);
    }
    barrier();
    const vec2 max_and_sum = weigh_cells();
    if (THREAD == 0) {
        multiplier = finish_row(0, max_and_sum.x, max_and_sum.y);
    }

    mat2x4 weighted = mat2x4(0);
    const uint share = THREAD / VALUE_VEC8S;
    [[dont_unroll]] for (uint first = share; first < tile.cells && share < SHARES; first += SHARES * IN_FLIGHT) {
        add_values(first, THREAD % VALUE_VEC8S, weighted);
    }
    share_sums[2 * THREAD] = weighted[0];
    share_sums[2 * THREAD + 1] = weighted[1];
    barrier();
    [[dont_unroll]] for (uint column = THREAD; column < 8 * VALUE_VEC8S; column += THREADS) {
        precise float total = 0;
        for (uint i = 0; i < SHARES; i++) {
            total += share_sums[2 * VALUE_VEC8S * i + column / 4][column % 4];
        }
        store_f32(target_address(0) + column * 4, total * multiplier);
    }
}
