#version 460
// On cooperative matrices. Each subgroup keeps its cells' keys in tiles for the whole run, while the workgroup
// passes one tile's columns of queries at a time through shared memory. Every key and query is scaled by a power
// of two before it is converted to f16; a positive factor passes through max(x, 0), so it is undone afterwards.
// Queries are fetched a step ahead, except in the compact build, which has no registers for that.
// Built again as indexer_matrix_compact, with COMPACT defined.
#include "kernel/glsl/coopmat.glsl"
#include "ops/indexer/indexer.glsl"
#include "kernel/formats/format.glsl"

layout(constant_id = INDEXER_HEAD_SIZE_CONSTANT) const uint HEAD_SIZE = 128; // a power of two
layout(constant_id = INDEXER_CELL_TILES_CONSTANT) const uint CELL_TILES = 1; // of a subgroup; at most 4

const uint CELLS = CELL_TILES * TILE_M, TOKENS = TILE_N / FOLD;
const uint K_TILES = HEAD_SIZE / TILE_K, UNITS = HEAD_SIZE / 32;
const uint COLUMN_LANES = THREADS / TILE_N; // share a query
const uint LANE_F16X8S = (HEAD_SIZE / 8 + COLUMN_LANES - 1) / COLUMN_LANES;

const uint LINE = INDEXER_LINE(HEAD_SIZE), TOTAL_LINE = INDEXER_TOTAL_LINE(CELLS);
const uint AREA = INDEXER_AREA(TILE_M, TILE_N, LINE, TOTAL_LINE);
const uint STEP_SLOTS = TILE_N * LINE;
shared uvec4 slots[INDEXER_SLOTS(SUBGROUPS, AREA, STEP_SLOTS)];
shared vec4 column_weights[2][TILE_N / 4];
shared float key_scales[SUBGROUPS * CELLS];

uint first_cell, first_token;
LeftTile keys[CELL_TILES][K_TILES];
SumTile totals[CELL_TILES];
vec4 fetched[2 * LANE_F16X8S];
float fetched_weight;

float peak_of(vec4 vec, float peak) {
    const vec4 sizes = abs(vec);
    return max(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), peak);
}

// For a row that `lanes` neighbours share: the factor that brings its peak just below 2^15, and the inverse.
vec2 f16_factors(float peak, uint lanes) {
    [[unroll]] for (uint apart = 1; apart < lanes; apart *= 2) {
        peak = max(peak, subgroupShuffleXor(peak, apart));
    }
    const uint exponent = clamp(floatBitsToUint(peak) >> 23, 16u, 254u);
    return uintBitsToFloat(uvec2(268u - exponent, exponent - 14u) << 23);
}

uvec4 pack_f16x8(vec4 low, vec4 high, float factor) {
    const f16vec4 a = f16vec4(low * factor), b = f16vec4(high * factor);
    return uvec4(packFloat2x16(a.xy), packFloat2x16(a.zw), packFloat2x16(b.xy), packFloat2x16(b.zw));
}

void stage_key(uint tile, uint row) {
    const uint unit = LANE % UNITS, cell = tile * TILE_M + min(row, TILE_M - 1);
    const Unit decoded = decode_unit(load_unit(key_row(first_cell + cell), unit, HEAD_SIZE), unit);
    vec4 vecs[8];
    float peak = 0;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        vecs[i] = unit_vec4(decoded, i / 4, i % 4);
        peak = peak_of(vecs[i], peak);
    }
    const vec2 factors = f16_factors(peak, UNITS);
    if (row < TILE_M) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            slots[SUBGROUP * AREA + row * LINE + 2 * run_of(unit, i / 2) + i % 2] =
                pack_f16x8(vecs[2 * i], vecs[2 * i + 1], factors.x);
        }
        if (unit == 0) {
            key_scales[SUBGROUP * CELLS + cell] = factors.y;
        }
    }
}

void load_keys(uint tile) {
    for (uint first = 0; first < TILE_M; first += SUBGROUP_SIZE / UNITS) {
        stage_key(tile, first + LANE / UNITS);
    }
    barrier();
    [[unroll]] for (uint k = 0; k < K_TILES; k++) {
        coopMatLoad(keys[tile][k], slots, SUBGROUP * AREA + k * TILE_K / 8, LINE, ROW_MAJOR);
    }
    totals[tile] = SumTile(0);
    barrier();
}

uint own_f16x8(uint i) {
    return THREAD % COLUMN_LANES + i * COLUMN_LANES;
}

void fetch_queries(uint first_head) {
    const uint column = THREAD / COLUMN_LANES, head = first_head + column % FOLD, token = first_token + column / FOLD;
    const u64 row = query_row(head, token);
    [[unroll]] for (uint i = 0; i < 2 * LANE_F16X8S; i++) {
        fetched[i] = query_vec4(row, 8 * own_f16x8(i / 2) + i % 2 * 4, HEAD_SIZE);
    }
    fetched_weight = head_weight(head, token);
}

void stage_queries(uint side) {
    const uint column = THREAD / COLUMN_LANES;
    float peak = 0;
    [[unroll]] for (uint i = 0; i < 2 * LANE_F16X8S; i++) {
        peak = peak_of(fetched[i], peak);
    }
    const vec2 factors = f16_factors(peak, COLUMN_LANES);
    [[unroll]] for (uint i = 0; i < LANE_F16X8S; i++) {
        if (COLUMN_LANES <= HEAD_SIZE / 8 || own_f16x8(i) < HEAD_SIZE / 8) {
            slots[side * STEP_SLOTS + column * LINE + own_f16x8(i)] =
                pack_f16x8(fetched[2 * i], fetched[2 * i + 1], factors.x);
        }
    }
    if (THREAD % COLUMN_LANES == 0) {
        column_weights[side][column / 4][column % 4] = fetched_weight * factors.y;
    }
}

void add_step(uint side) {
    SumTile products[CELL_TILES];
    [[unroll]] for (uint tile = 0; tile < CELL_TILES; tile++) {
        products[tile] = SumTile(0);
    }
    [[unroll]] for (uint k = 0; k < K_TILES; k++) {
        RightTile queries;
        coopMatLoad(queries, slots, side * STEP_SLOTS + k * TILE_K / 8, LINE, COLUMN_MAJOR);
        [[unroll]] for (uint tile = 0; tile < CELL_TILES; tile++) {
            products[tile] = coopMatMulAdd(keys[tile][k], queries, products[tile]);
        }
    }
    SumTile weights;
    coopMatLoad(weights, column_weights[side], 0, 0, ROW_MAJOR);
    [[unroll]] for (uint tile = 0; tile < CELL_TILES; tile++) {
        [[unroll]] for (uint i = 0; i < weights.length(); i++) {
            totals[tile][i] = fma(max(products[tile][i], 0), weights[i], totals[tile][i]);
        }
    }
}

// Through shared memory, since only there is it known which cell and column an element belongs to.
void store_totals() {
    const uint ROUNDS = (TOKENS * CELLS + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE, AT_ONCE = ROUNDS < 8 ? ROUNDS : 8;
    [[unroll]] for (uint tile = 0; tile < CELL_TILES; tile++) {
        coopMatStore(totals[tile], slots, SUBGROUP * AREA + tile * TILE_M / 4, TOTAL_LINE, COLUMN_MAJOR);
    }
    barrier();
    for (uint first = LANE; first < TOKENS * CELLS; first += AT_ONCE * SUBGROUP_SIZE) {
        float masks[AT_ONCE]; // loaded together, ahead of the stores
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
            const uint place = first + i * SUBGROUP_SIZE;
            masks[i] = load_mask(first_cell + place % CELLS, first_token + place / CELLS);
        }
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
            const uint place = first + i * SUBGROUP_SIZE, cell = place % CELLS, token = place / CELLS;
            float score = 0;
            [[unroll]] for (uint column = token * FOLD, head = 0; head < FOLD; head++) {
                score += uintBitsToFloat(slots[SUBGROUP * AREA + (column + head) * TOTAL_LINE + cell / 4][cell % 4]);
            }
            store_score(first_cell + cell, first_token + token, score * key_scales[SUBGROUP * CELLS + cell], masks[i]);
        }
    }
}

void main() {
    first_token = GROUP.x * TOKENS;
    first_cell = (GROUP.y * SUBGROUPS + SUBGROUP) * CELLS;
#ifndef COMPACT
    fetch_queries(0);
#endif
    // Unrolled by hand: a driver may keep so large a loop, and the tiles would then be in memory.
    load_keys(0);
    if (CELL_TILES > 1) {
        load_keys(1 % CELL_TILES);
    }
    if (CELL_TILES > 2) {
        load_keys(2 % CELL_TILES);
        load_keys(3 % CELL_TILES);
    }
    [[dont_unroll]] for (uint first_head = 0, side = 0; first_head < args.heads; first_head += FOLD, side ^= 1) {
#ifdef COMPACT
        fetch_queries(first_head);
        stage_queries(side);
#else
        stage_queries(side);
        fetch_queries(first_head + FOLD);
#endif
        barrier();
        add_step(side);
    }
    barrier();
    store_totals();
}
