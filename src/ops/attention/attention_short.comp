#version 460
// Attention in f32 for a few tokens in a short context. A workgroup has ROWS heads of one token, and one KV split. Each
// team of lanes keeps an online softmax over its share of the cells, and the teams are merged at the end. Few of a GPU's
// cores take part, so what counts is the instructions that a workgroup runs: a subgroup skips the cells that are masked.
// A head has the same bits whatever ROWS is.
// Built optimised.
#include "ops/attention/short.h"
#define ARGUMENTS attention_short_arguments
#include "kernel/glsl/kernel.glsl"
#include "ops/attention/cache_vec8.glsl"
#include "ops/attention/result_rotation.glsl"
#include "ops/attention/scores.glsl"

layout(constant_id = ATTENTION_ROWS_CONSTANT) const uint ROWS = 1; // they share their keys, values and mask
layout(constant_id = SHORT_PLAIN_CONSTANT) const bool IS_PLAIN = false;
layout(constant_id = SHORT_LOADING_CONSTANT) const uint LOADING = SHORT_LOADS_TOGETHER;
layout(constant_id = SHORT_SPLIT_CELLS_CONSTANT) const uint SPLIT_CELLS = 256;
layout(constant_id = SHORT_SPLITS_CONSTANT) const bool HAS_SPLITS = false;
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

#define HEAD head_of(0)
#define TOKEN (HAS_SPLITS ? GROUP.y % args.tokens : GROUP.y)
#define SPLIT (HAS_SPLITS ? args.first_split + GROUP.y / args.tokens : 0)
#define FIRST_CELL (SPLIT * SPLIT_CELLS)
#define BATCH GROUP.z

const uint TEAMS = THREADS / TEAM;
const uint LANE_KEYS = (KEY_VEC8S + TEAM - 1) / TEAM, LANE_VALUES = (VALUE_VEC8S + TEAM - 1) / TEAM; // in vec8s
const uint MASKED = MASKED_PAIR >> 16;

// Where ROWS does not divide the heads that share their keys, the last of them is repeated.
uint head_of(uint row) {
    const uint TILES = (KEY_RATIO + ROWS - 1) / ROWS;
    return ROWS == 1 ? GROUP.x : GROUP.x / TILES * KEY_RATIO + min(GROUP.x % TILES * ROWS + row, KEY_RATIO - 1);
}

u64 address_in(short_operand operand, uint row, uint head) {
    return operand.address + (row * operand.row_stride + head * operand.head_stride + BATCH * operand.batch_stride);
}

#include "ops/attention/short_new_rows.glsl"

// For each cell its mask as an f16, and then a byte each for the new rows that are its key and its value.
shared uint cells[SPLIT_CELLS];
shared vec2 subgroup_states[ROWS][SUBGROUPS]; // the running max and the sum
shared vec4 subgroup_sums[ROWS][SUBGROUPS][2 * VALUE_VEC8S];

mat2x4 queries[ROWS][LANE_KEYS], weighted[ROWS][LANE_VALUES];
float running_max[ROWS], sum[ROWS], mask_factors[ROWS];

uint listed_row(uint cell) {
    return load_u32(args.cache_rows + (BATCH * args.cells + cell) * 4);
}

// A negative listed row masks its cell. One past the cache gets NaN, which its score carries into the result.
uint describe_cell(uint cell) {
    const uint F16_NAN = 0x7e00;
    if (cell >= args.cells) {
        return MASKED;
    }
    const uint head = IS_PLAIN ? 0 : HEAD % args.mask.extra;
    const uint batch = IS_PLAIN ? BATCH : BATCH % args.mask_batches; // a single one has a stride of 0
    const uint offset = TOKEN * args.mask.row_stride + head * args.mask.head_stride + batch * args.mask.batch_stride;
    const uint mask = args.mask.address == 0 ? 0 : load_u16(args.mask.address + (offset + cell * 2));
    if (LISTED != 0) {
        const uint row = listed_row(cell);
        return int(row) < 0 ? MASKED : row > args.last_cache_row && mask != MASKED ? F16_NAN : mask;
    }
    return mask | new_row_at(args.cache_rows, cell) << 16 | new_row_at(NEW.value_rows, cell) << 24;
}

uint vec8_of_lane(uint held) {
    return held * TEAM + THREAD % TEAM;
}

// Past the end of a row, its last one.
uint readable_vec8(uint held, uint vec8s) {
    return vec8s % TEAM == 0 ? vec8_of_lane(held) : min(vec8_of_lane(held), vec8s - 1);
}

// The cells that the team is at.
uint descriptions[TEAM_CELLS];
uvec4 keys[TEAM_CELLS][LANE_KEYS], values[TEAM_CELLS][LANE_VALUES];

bool is_live(uint i) {
    return (descriptions[i] & 0xffffu) != MASKED;
}

// `first` counts within the split. Returns whether the subgroup has a cell that is not masked.
bool describe_team_cells(uint first) {
    bool any_live = false;
    FOR(i, TEAM_CELLS) {
        descriptions[i] = TEAMS * TEAM_CELLS <= SPLIT_CELLS || first + i < SPLIT_CELLS ? cells[first + i] : MASKED;
        any_live = any_live || is_live(i);
    }
    return subgroupAny(any_live);
}

u64 cell_address(short_operand operand, uint listed_bit, uint cell_in_split, uint head) {
    const uint cell = min(FIRST_CELL + cell_in_split, args.cells - 1);
    return address_in(operand, (LISTED & listed_bit) != 0 ? min(listed_row(cell), args.last_cache_row) : cell, head);
}

// Branches would keep the loads from overlapping. So these two also read the cells that are masked, and those that
// another workgroup is writing, and the next two drop what they got.
void fetch_keys(uint first) {
    FOR(i, TEAM_CELLS) {
        const u64 key = cell_address(args.keys, LISTED_KEYS, first + i, HEAD / KEY_RATIO);
        FOR(held, LANE_KEYS) {
            keys[i][held] = fetch_vec8(KEY_TYPE, key, readable_vec8(held, KEY_VEC8S), 0);
        }
    }
}

void fetch_values(uint first) {
    FOR(i, TEAM_CELLS) {
        const u64 value = cell_address(args.values, LISTED_VALUES, first + i, HEAD / VALUE_RATIO);
        FOR(held, LANE_VALUES) {
            values[i][held] = fetch_vec8(VALUE_TYPE, value, readable_vec8(held, VALUE_VEC8S), 0);
        }
    }
}

// Puts in the new keys, and zeros past a key's end.
void mend_keys() {
    FOR(i, TEAM_CELLS) FOR(held, LANE_KEYS) {
        const uint new_key = descriptions[i] >> 16 & 0xffu;
        if (NEW_ROWS > 0 && new_key != 0) {
            keys[i][held] = made_rows[(NEW_ROWS > 1 ? 2 * new_key - 2 : 0) * KEY_VEC8S + readable_vec8(held, KEY_VEC8S)];
        }
        keys[i][held] = KEY_VEC8S % TEAM == 0 || vec8_of_lane(held) < KEY_VEC8S ? keys[i][held] : uvec4(0);
    }
}

// Puts in the new values, and zeros for those that are masked.
void mend_values() {
    FOR(i, TEAM_CELLS) FOR(held, LANE_VALUES) {
        const uint new_value = descriptions[i] >> 24;
        if (NEW_ROWS > 0 && new_value != 0) {
            values[i][held] = made_rows[(NEW_ROWS > 1 ? 2 * new_value - 1 : 1) * KEY_VEC8S + readable_vec8(held, VALUE_VEC8S)];
        }
        values[i][held] = is_live(i) ? values[i][held] : uvec4(0);
    }
}

void load_queries() {
    FOR(row, ROWS) FOR(held, LANE_KEYS) {
        const uint vec = vec8_of_lane(held), made = row * 2 * KEY_VEC8S + 2 * vec;
        const u64 address = address_in(args.queries, TOKEN, head_of(row)) + vec * 32;
        queries[row][held] = KEY_VEC8S % TEAM != 0 && vec >= KEY_VEC8S ? mat2x4(0)
                             : NEW_ROWS > 0 ? mat2x4(made_queries[made], made_queries[made + 1])
                                            : mat2x4(load_f32x4(address), load_f32x4(address + 16));
    }
}

// The products of a team's cell with each of the queries.
void multiply_key(uvec4 key[LANE_KEYS], out float products[ROWS]) {
    precise vec2 parts[ROWS];
    FOR(row, ROWS) {
        parts[row] = vec2(0);
    }
    FOR(held, LANE_KEYS) {
        const mat2x4 elements = vec8_values(KEY_TYPE, key[held], vec8_of_lane(held));
        FOR(row, ROWS) FOR(part, 2) {
            const vec4 query = queries[row][held][part];
            parts[row] = fma(elements[part].zw, query.zw, fma(elements[part].xy, query.xy, parts[row]));
        }
    }
    FOR(row, ROWS) {
        precise float product = parts[row].x + parts[row].y;
        [[unroll]] for (uint distance = 1; distance < TEAM; distance *= 2) {
            product += subgroupShuffleXor(product, distance);
        }
        products[row] = product;
    }
}

void add_cells(uint first) {
    const bool is_capped = !IS_PLAIN && args.soft_cap != 0;
    float scores[TEAM_CELLS][ROWS], decays[ROWS];
    FOR(i, TEAM_CELLS) {
        multiply_key(keys[i], scores[i]);
    }
    if (is_capped) {
        FOR(i, TEAM_CELLS) FOR(row, ROWS) {
            scores[i][row] = soft_capped(scores[i][row], args.scale);
        }
    }
    FOR(row, ROWS) {
        float new_max = running_max[row];
        FOR(i, TEAM_CELLS) {
            scores[i][row] = score_of(scores[i][row], (is_capped ? args.soft_cap : args.scale) * LOG2_E,
                                      unpackHalf2x16(descriptions[i]).x, mask_factors[row]);
            new_max = max(new_max, scores[i][row]);
        }
        const float decay = exp2(running_max[row] - new_max);
        running_max[row] = new_max;
        precise float new_sum = sum[row] * decay;
        FOR(i, TEAM_CELLS) {
            scores[i][row] = exp2(scores[i][row] - new_max);
            new_sum += scores[i][row];
        }
        sum[row] = new_sum;
        decays[row] = decay;
    }
    if (LOADING == SHORT_LOADS_VALUES_LATE) {
        fetch_values(first);
    }
    mend_values();
    FOR(held, LANE_VALUES) FOR(i, TEAM_CELLS) {
        const mat2x4 value = vec8_values(VALUE_TYPE, values[i][held], vec8_of_lane(held));
        FOR(row, ROWS) FOR(part, 2) {
            precise const vec4 earlier = weighted[row][held][part] * (i == 0 ? decays[row] : 1);
            precise const vec4 sums = fma(vec4(scores[i][row]), value[part], earlier);
            weighted[row][held][part] = sums;
        }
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

void share_subgroup_sums(uint row) {
    const float subgroup_max = TEAM < SUBGROUP_SIZE ? subgroupMax(running_max[row]) : running_max[row];
    const float decay = TEAM < SUBGROUP_SIZE ? exp2(running_max[row] - subgroup_max) : 1;
    precise const float own_sum = sum[row] * decay;
    const float subgroup_sum = add_teams(vec4(own_sum)).x;
    FOR(i, 2 * LANE_VALUES) {
        precise const vec4 own = weighted[row][i / 2][i % 2] * decay;
        const vec4 total = add_teams(own);
        if (LANE < TEAM && vec8_of_lane(i / 2) < VALUE_VEC8S) {
            subgroup_sums[row][SUBGROUP][2 * vec8_of_lane(i / 2) + i % 2] = total;
        }
    }
    if (LANE == 0) {
        subgroup_states[row][SUBGROUP] = vec2(subgroup_max, subgroup_sum);
    }
}

const uint VALUE_WIDTH = 8 * VALUE_VEC8S;
const uint ROW_STRETCHES = (VALUE_WIDTH + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE; // of a column for each lane

// A lane has the factor of the subgroup with its number. There are no more subgroups than lanes.
void merge_and_store(uint row, uint column, float sink) {
    const vec2 turn = HAS_SPLITS ? vec2(0) : load_result_turn(BATCH * args.tokens + TOKEN, column);
    const vec2 state = LANE < SUBGROUPS ? subgroup_states[row][LANE] : vec2(LOWEST_MAX, 0);
    const float row_max = subgroupMax(state.x), decay = exp2(state.x - row_max);
    precise const float row_sum = subgroupAdd(state.y * decay);
    const uint held = min(column, VALUE_WIDTH - 1);
    precise float total = 0;
    FOR(other, SUBGROUPS) {
        total = fma(subgroup_sums[row][other][held / 4][held % 4], subgroupShuffle(decay, other), total);
    }
    const uint result_row = (BATCH * args.tokens + TOKEN) * args.heads + head_of(row);
    const u64 partial =
        args.target + u64(result_row * divide_up(args.cells, SPLIT_CELLS) + SPLIT) * PARTIAL_BYTES(VALUE_WIDTH);
    if (HAS_SPLITS && column == 0) {
        store_f32x2(partial, vec2(row_max, row_sum));
    }
    if (HAS_SPLITS && column == held) {
        store_f32(partial + PARTIAL_HEADER_BYTES + column * 4, total);
    }
    if (!HAS_SPLITS) {
        precise float result = total * inverse_of_sum(add_sink(row_sum, sink, row_max));
        if (RESULT_PAIRS > 0) {
            result = rotate_result(column, result, subgroupShuffleXor(result, 1), turn);
        }
        if (column == held) {
            store_f32(args.target + u64(result_row) * (VALUE_WIDTH * 4) + column * 4, result);
        }
    }
}

// lavapipe may carry out a uniform load in a branch that is not taken.
float load_sink(uint head) {
    const float sink = load_f32(args.sinks != 0 ? args.sinks + head * 4 : args.queries.address);
    return args.sinks != 0 ? sink : -INFINITY;
}

void main() {
    // The first row's sink is loaded early. With splits, attention_combine takes the sinks.
    const float first_sink = HAS_SPLITS ? 0 : load_sink(HEAD);
    const uint team_first = THREAD / TEAM * TEAM_CELLS;
    if (LOADING == SHORT_LOADS_EARLY) {
        fetch_keys(team_first);
        fetch_values(team_first);
    }
    if (NEW_ROWS > 0) {
        make_heads();
    } else {
        load_queries();
    }
    [[dont_unroll]] for (uint cell = THREAD; cell < SPLIT_CELLS; cell += THREADS) {
        cells[cell] = describe_cell(FIRST_CELL + cell);
    }
    barrier();
    if (NEW_ROWS > 0) {
        load_queries();
    }
    FOR(row, ROWS) {
        running_max[row] = LOWEST_MAX;
        sum[row] = 0;
        mask_factors[row] = IS_PLAIN ? LOG2_E : mask_factor_of_head(head_of(row));
        FOR(held, LANE_VALUES) {
            weighted[row][held] = mat2x4(0);
        }
    }
    [[dont_unroll]] for (uint first = 0; first < SPLIT_CELLS; first += TEAMS * TEAM_CELLS) {
        if (describe_team_cells(first + team_first)) {
            if (LOADING != SHORT_LOADS_EARLY || first > 0) {
                fetch_keys(first + team_first);
                if (LOADING != SHORT_LOADS_VALUES_LATE) {
                    fetch_values(first + team_first);
                }
            }
            mend_keys();
            add_cells(first + team_first);
        }
    }
    FOR(row, ROWS) {
        share_subgroup_sums(row);
    }
    barrier();
    [[dont_unroll]] for (uint stretch = SUBGROUP; stretch < ROWS * ROW_STRETCHES; stretch += SUBGROUPS) {
        const uint row = ROWS > 1 ? stretch / ROW_STRETCHES : 0;
        merge_and_store(row, (stretch - row * ROW_STRETCHES) * SUBGROUP_SIZE + LANE,
                        row == 0 || HAS_SPLITS ? first_sink : load_sink(head_of(row)));
    }
}
