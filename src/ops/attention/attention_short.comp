#version 460
// Attention in f32 for a few tokens in a short context. A workgroup has one head of one token. Each team of lanes
// keeps an online softmax over its share of the cells, and the teams are merged at the end. Few of a GPU's cores take
// part, so what counts is the instructions that a workgroup runs: a subgroup skips the cells that are masked.
// Built optimised.
#include "ops/attention/short.h"
#define ARGUMENTS attention_short_arguments
#include "kernel/glsl/kernel.glsl"
#include "ops/attention/cache_vec8.glsl"
#include "ops/attention/scores.glsl"

layout(constant_id = ATTENTION_KEY_TYPE_CONSTANT) const uint KEY_TYPE = 1;
layout(constant_id = ATTENTION_VALUE_TYPE_CONSTANT) const uint VALUE_TYPE = 1;
layout(constant_id = ATTENTION_LISTED_CONSTANT) const uint LISTED = 0;
layout(constant_id = SHORT_KEY_VEC8S_CONSTANT) const uint KEY_VEC8S = 16;
layout(constant_id = SHORT_VALUE_VEC8S_CONSTANT) const uint VALUE_VEC8S = 16;
layout(constant_id = SHORT_TEAM_CONSTANT) const uint TEAM = 16;            // lanes that share a cell; a power of two
layout(constant_id = SHORT_TEAM_CELLS_CONSTANT) const uint TEAM_CELLS = 4; // that a team loads at once
// Query heads for each head of the keys, and of the values.
layout(constant_id = SHORT_KEY_RATIO_CONSTANT) const uint KEY_RATIO = 1;
layout(constant_id = SHORT_VALUE_RATIO_CONSTANT) const uint VALUE_RATIO = 1;

#define FOR(index, count) [[unroll]] for (uint index = 0; index < (count); index++)
#define HEAD GROUP.x
#define TOKEN GROUP.y
#define BATCH GROUP.z

const uint TEAMS = THREADS / TEAM;
const uint LANE_KEYS = (KEY_VEC8S + TEAM - 1) / TEAM, LANE_VALUES = (VALUE_VEC8S + TEAM - 1) / TEAM; // in vec8s
const uint MASKED = MASKED_PAIR >> 16;

u64 address_in(short_operand operand, uint row, uint head) {
    return operand.address + (row * operand.row_stride + head * operand.head_stride + BATCH * operand.batch_stride);
}

#include "ops/attention/short_new_rows.glsl"

// For each cell its mask as an f16, and then a byte each for the new rows that are its key and its value.
shared uint cells[SHORT_CELLS];
shared vec2 subgroup_states[SUBGROUPS]; // the running max and the sum
shared vec4 subgroup_sums[SUBGROUPS][2 * VALUE_VEC8S];

mat2x4 query[LANE_KEYS], weighted[LANE_VALUES];
float running_max = LOWEST_MAX, sum = 0;

uint listed_row(uint cell) {
    return load_u32(args.cache_rows + (BATCH * args.cells + cell) * 4);
}

// A negative listed row masks its cell. One past the cache gets NaN, which its score carries into the result.
uint describe_cell(uint cell) {
    const uint F16_NAN = 0x7e00;
    const uint head = args.mask.extra > 1 ? HEAD % args.mask.extra : 0;
    const uint batch = BATCH < args.mask_batches ? BATCH : BATCH % args.mask_batches;
    const uint offset = TOKEN * args.mask.row_stride + head * args.mask.head_stride + batch * args.mask.batch_stride;
    const uint mask = args.mask.address == 0 ? 0 : load_u16(args.mask.address + (offset + cell * 2));
    if (LISTED != 0) {
        const uint row = listed_row(cell);
        return int(row) < 0 ? MASKED : row > args.last_cache_row && mask != MASKED ? F16_NAN : mask;
    }
    return mask | new_row_at(NEW.key_rows, cell) << 16 | new_row_at(NEW.value_rows, cell) << 24;
}

uint vec8_of_lane(uint held) {
    return held * TEAM + THREAD % TEAM;
}

// `side` is 0 for the key and 1 for the value. A cell that is masked gives zeros.
uvec4 fetch_cell(uint side, uint cell, uint description, uint held) {
    const uint vec = vec8_of_lane(held), new_row = NEW_ROWS > 0 ? description >> (16 + 8 * side) & 0xffu : 0;
    const uint vec8s = side == 0 ? KEY_VEC8S : VALUE_VEC8S;
    const bool is_live = (description & 0xffffu) != MASKED && (vec8s % TEAM == 0 || vec < vec8s);
    uvec4 fetched = uvec4(0);
    if (is_live && new_row != 0) {
        fetched = made_rows[(2 * (new_row - 1) + side) * KEY_VEC8S + vec];
    }
    if (is_live && new_row == 0) {
        const bool is_listed = (LISTED & (side == 0 ? LISTED_KEYS : LISTED_VALUES)) != 0;
        const uint row = is_listed ? min(listed_row(cell), args.last_cache_row) : cell;
        fetched = side == 0 ? fetch_vec8(KEY_TYPE, address_in(args.keys, row, HEAD / KEY_RATIO), vec, 0)
                            : fetch_vec8(VALUE_TYPE, address_in(args.values, row, HEAD / VALUE_RATIO), vec, 0);
    }
    return fetched;
}

void load_query() {
    FOR(held, LANE_KEYS) {
        const uint vec = vec8_of_lane(held);
        const u64 address = address_in(args.queries, TOKEN, HEAD) + vec * 32;
        query[held] = KEY_VEC8S % TEAM != 0 && vec >= KEY_VEC8S ? mat2x4(0)
                      : NEW_ROWS > 0 ? mat2x4(made_query[2 * vec], made_query[2 * vec + 1])
                                     : mat2x4(load_f32x4(address), load_f32x4(address + 16));
    }
}

void add_cells(uint first, float mask_factor) {
    uint descriptions[TEAM_CELLS];
    bool any_live = false;
    FOR(i, TEAM_CELLS) {
        descriptions[i] = first + i < args.cells ? cells[first + i] : MASKED;
        any_live = any_live || (descriptions[i] & 0xffffu) != MASKED;
    }
    if (!subgroupAny(any_live)) {
        return;
    }
    uvec4 keys[TEAM_CELLS * LANE_KEYS], values[TEAM_CELLS * LANE_VALUES];
    FOR(i, TEAM_CELLS * LANE_KEYS) {
        keys[i] = fetch_cell(0, first + i / LANE_KEYS, descriptions[i / LANE_KEYS], i % LANE_KEYS);
    }
    FOR(i, TEAM_CELLS * LANE_VALUES) {
        values[i] = fetch_cell(1, first + i / LANE_VALUES, descriptions[i / LANE_VALUES], i % LANE_VALUES);
    }
    float scores[TEAM_CELLS], new_max = running_max;
    FOR(i, TEAM_CELLS) {
        precise vec2 parts = vec2(0);
        FOR(held, LANE_KEYS) {
            const mat2x4 key = vec8_values(KEY_TYPE, keys[i * LANE_KEYS + held], vec8_of_lane(held));
            FOR(part, 2) {
                parts = fma(key[part].zw, query[held][part].zw, fma(key[part].xy, query[held][part].xy, parts));
            }
        }
        precise float product = parts.x + parts.y;
        [[unroll]] for (uint distance = 1; distance < TEAM; distance *= 2) {
            product += subgroupShuffleXor(product, distance);
        }
        scores[i] = product;
    }
    if (args.soft_cap != 0) {
        FOR(i, TEAM_CELLS) {
            scores[i] = soft_capped(scores[i], args.scale);
        }
    }
    FOR(i, TEAM_CELLS) {
        scores[i] = score_of(scores[i], (args.soft_cap != 0 ? args.soft_cap : args.scale) * LOG2_E,
                             unpackHalf2x16(descriptions[i]).x, mask_factor);
        new_max = max(new_max, scores[i]);
    }
    const float decay = exp2(running_max - new_max);
    running_max = new_max;
    precise float new_sum = sum * decay;
    FOR(i, TEAM_CELLS) {
        scores[i] = exp2(scores[i] - new_max);
        new_sum += scores[i];
    }
    sum = new_sum;
    FOR(held, LANE_VALUES) {
        precise mat2x4 sums = weighted[held] * decay;
        FOR(i, TEAM_CELLS) {
            const mat2x4 value = vec8_values(VALUE_TYPE, values[i * LANE_VALUES + held], vec8_of_lane(held));
            sums = mat2x4(fma(vec4(scores[i]), value[0], sums[0]), fma(vec4(scores[i]), value[1], sums[1]));
        }
        weighted[held] = sums;
    }
}

// The sum over the subgroup's teams.
vec4 add_teams(vec4 own) {
    precise vec4 total = own;
    [[unroll]] for (uint distance = TEAM; distance < SUBGROUP_SIZE; distance *= 2) {
        total += subgroupShuffleXor(total, distance);
    }
    return total;
}

void share_subgroup_sums() {
    const float subgroup_max = TEAM < SUBGROUP_SIZE ? subgroupMax(running_max) : running_max;
    const float decay = TEAM < SUBGROUP_SIZE ? exp2(running_max - subgroup_max) : 1;
    const float subgroup_sum = add_teams(vec4(sum * decay)).x;
    FOR(i, 2 * LANE_VALUES) {
        const vec4 total = add_teams(weighted[i / 2][i % 2] * decay);
        if (LANE < TEAM && vec8_of_lane(i / 2) < VALUE_VEC8S) {
            subgroup_sums[SUBGROUP][2 * vec8_of_lane(i / 2) + i % 2] = total;
        }
    }
    if (LANE == 0) {
        subgroup_states[SUBGROUP] = vec2(subgroup_max, subgroup_sum);
    }
}

// A lane has the factor of the subgroup with its number. There are no more subgroups than lanes.
void merge_and_store(float sink) {
    const vec2 state = LANE < SUBGROUPS ? subgroup_states[LANE] : vec2(LOWEST_MAX, 0);
    const float row_max = subgroupMax(state.x), decay = exp2(state.x - row_max);
    precise const float row_sum = subgroupAdd(state.y * decay) + exp2(sink * LOG2_E - row_max);
    const float normaliser = is_zero(row_sum) ? 0 : 1 / row_sum;
    const u64 row = args.result + u64((BATCH * args.tokens + TOKEN) * args.heads + HEAD) * (VALUE_VEC8S * 32);
    [[dont_unroll]] for (uint first = SUBGROUP * SUBGROUP_SIZE; first < 8 * VALUE_VEC8S; first += THREADS) {
        const uint column = min(first + LANE, 8 * VALUE_VEC8S - 1);
        precise float total = 0;
        FOR(other, SUBGROUPS) {
            total = fma(subgroup_sums[other][column / 4][column % 4], subgroupShuffle(decay, other), total);
        }
        if (column == first + LANE) {
            store_f32(row + column * 4, total * normaliser);
        }
    }
}

void main() {
    const float sink = args.sinks != 0 ? load_f32(args.sinks + HEAD * 4) : -INFINITY;
    if (NEW_ROWS > 0) {
        make_heads();
    } else {
        load_query();
    }
    [[dont_unroll]] for (uint cell = THREAD; cell < args.cells; cell += THREADS) {
        cells[cell] = describe_cell(cell);
    }
    barrier();
    if (NEW_ROWS > 0) {
        load_query();
    }
    FOR(held, LANE_VALUES) {
        weighted[held] = mat2x4(0);
    }
    const float mask_factor = mask_factor_of_head(HEAD);
    [[dont_unroll]] for (uint first = 0; first < args.cells; first += TEAMS * TEAM_CELLS) {
        add_cells(first + THREAD / TEAM * TEAM_CELLS, mask_factor);
    }
    share_subgroup_sums();
    barrier();
    if (SUBGROUP * SUBGROUP_SIZE < 8 * VALUE_VEC8S) {
        merge_and_store(sink);
    }
}
