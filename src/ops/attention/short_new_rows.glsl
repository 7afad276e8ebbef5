// The part of attention_short.comp that makes the queries and the new keys and values (attention.h), in shared memory.
// Every workgroup makes those that it attends to, and one writes each to the cache, so none reads what another writes.
#include "kernel/glsl/index_report.glsl"
#include "kernel/norm_prescale.h"

layout(constant_id = SHORT_NEW_ROWS_CONSTANT) const uint NEW_ROWS = 0; // the most that there may be
layout(constant_id = SHORT_WIDE_INDICES_CONSTANT) const bool WIDE_INDICES = true;
layout(constant_id = SHORT_PAIRS_CONSTANT) const uint PAIRS = 0; // that are rotated; even
layout(constant_id = SHORT_PAIR_OFFSET_CONSTANT) const uint PAIR_OFFSET = 0; // in elements; a multiple of 4
layout(constant_id = SHORT_NEIGHBOURS_CONSTANT) const bool PAIRS_ARE_NEIGHBOURS = false;
layout(constant_id = SHORT_NORM_CONSTANT) const bool HAS_NORM = false;

#define NEW args.new_rows
#define NEW_COUNT (NEW_ROWS > 1 ? args.tokens * args.batches : NEW_ROWS)

const uint WIDTH = 8 * KEY_VEC8S; // of the values too
// A lane takes two pairs at a time, which lie in two vec2s.
const uint LANE_QUADS = (WIDTH / 4 + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE;

shared vec4 made_queries[NEW_ROWS > 0 ? ROWS * WIDTH / 4 : 1];
shared uvec4 made_rows[NEW_ROWS > 0 ? 2 * NEW_ROWS * KEY_VEC8S : 1]; // f16, [row][key, value]

uint load_new_index(u64 indices, uint row) {
    return load_row_index(indices + row * (WIDE_INDICES ? 8 : 4), WIDE_INDICES);
}

// The number of the new row that goes to this cell, counting from 1; or else 0.
uint new_row_at(u64 indices, uint cell) {
    uint found = 0;
    [[dont_unroll]] for (uint row = 0; row < NEW_COUNT; row++) {
        found = load_new_index(indices, row) == NEW.first_row + BATCH * NEW.batch_rows + cell ? row + 1 : found;
    }
    return found;
}

bool is_rotated(uint quad) {
    return quad - PAIR_OFFSET / 4 < PAIRS / 2;
}

// The first elements of a quad's vec2s.
uvec2 columns_of(uint quad) {
    return is_rotated(quad) && !PAIRS_ARE_NEIGHBOURS ? PAIR_OFFSET / 2 + 2 * quad + uvec2(0, PAIRS)
                                                     : 4 * quad + uvec2(0, 2);
}

vec4 load_quad(u64 row, uint quad) {
    return vec4(load_f32x2(row + columns_of(quad).x * 4), load_f32x2(row + columns_of(quad).y * 4));
}

// `turns` is the cosine and the sine of each pair.
vec4 rotate(vec4 quad, vec4 turns) {
    const vec2 first = PAIRS_ARE_NEIGHBOURS ? quad.xz : quad.xy, second = PAIRS_ARE_NEIGHBOURS ? quad.yw : quad.zw;
    precise const vec4 turned = vec4(first * turns.xz - second * turns.yw, first * turns.yw + second * turns.xz);
    return PAIRS_ARE_NEIGHBOURS ? turned.xzyw : turned;
}

// One subgroup makes one head of a token. The first tasks are the queries, and then each new row has its key and its value.
void make_head(uint task) {
    const bool is_query = task < ROWS, is_value = !is_query && (task - ROWS) % 2 == 1;
    const uint own_row = BATCH * args.tokens + TOKEN, row = is_query ? own_row : (task - ROWS) / 2;
    const uint head = HEAD / KEY_RATIO;
    const u64 source = is_query   ? address_in(args.queries, TOKEN, head_of(task))
                       : is_value ? NEW.values + (row * args.values.extra + head * WIDTH * 4)
                                  : NEW.keys + (row * args.keys.extra + head * WIDTH * 4);
    const u64 gain = is_query ? NEW.query_gain : NEW.key_gain;
    const uint index = is_query ? 0 : load_new_index(is_value ? NEW.value_rows : args.cache_rows, row);
    vec4 quads[LANE_QUADS], gains[LANE_QUADS], turns[LANE_QUADS];
    precise vec4 squares = vec4(0);
    FOR(i, LANE_QUADS) {
        const uint own = i * SUBGROUP_SIZE + LANE, quad = min(own, WIDTH / 4 - 1);
        quads[i] = load_quad(source, quad);
        gains[i] = HAS_NORM && gain != 0 ? load_quad(gain, quad) : vec4(1);
        turns[i] = is_rotated(quad) ? load_f32x4(NEW.table + (row * PAIRS + 2 * quad - PAIR_OFFSET / 2) * 8) : vec4(0);
        precise const vec4 small = own == quad ? quads[i] * NORM_PRESCALE : vec4(0);
        squares = fma(small, small, squares);
    }
    precise const float sum = HAS_NORM ? subgroupAdd((squares.x + squares.y) + (squares.z + squares.w)) : 0;
    const float factor = HAS_NORM ? inverse_rms(sum * (1.0 / WIDTH), NEW.epsilon) : 1;

    const bool writes = !is_query && row == own_row && HEAD % KEY_RATIO == 0 && SPLIT == 0;
    const bool fits = index <= args.last_cache_row;
    const u64 cache = is_value ? args.values.address : args.keys.address;
    const u64 target = cache + (u64(index) - NEW.first_row) * args.keys.row_stride + head * WIDTH * 2;
    FOR(i, LANE_QUADS) {
        const uint quad = i * SUBGROUP_SIZE + LANE;
        precise vec4 made = is_value ? quads[i] : quads[i] * factor * gains[i];
        made = is_rotated(quad) && !is_value ? rotate(made, turns[i]) : made;
        FOR(part, 2) {
            const uint column = columns_of(quad)[part];
            const vec2 pair = part == 0 ? made.xy : made.zw;
            if (quad < WIDTH / 4 && is_query) {
                made_queries[(task * WIDTH + column) / 4][column % 4] = pair.x * NEW.query_scale;
                made_queries[(task * WIDTH + column) / 4][column % 4 + 1] = pair.y * NEW.query_scale;
            } else if (quad < WIDTH / 4) {
                const uint halves = convert_to_f16(pair.x) | convert_to_f16(pair.y) << 16;
                made_rows[(task - ROWS) * KEY_VEC8S + column / 8][column % 8 / 2] = halves;
                if (writes && fits) {
                    store_u32(target + column * 2, halves);
                }
            }
        }
    }
    if (writes && !fits) {
        report_index(NEW.index_report, index, args.last_cache_row + 1);
    }
}

// The last subgroups go first, since the first ones have the mask to read. A barrier must follow.
void make_heads() {
    [[dont_unroll]] for (uint task = SUBGROUPS - 1 - SUBGROUP; task < ROWS + 2 * NEW_COUNT; task += SUBGROUPS) {
        make_head(task);
    }
}
