#version 460
// On cooperative matrices. Each subgroup keeps its cells' keys in tiles for the whole run, while the workgroup
// passes one tile's columns of queries at a time through shared memory. Every key and query is scaled by a power
// of two before it is narrowed; a positive factor passes through max(x, 0), so it is undone afterwards.
#include "kernel/glsl/coopmat.glsl"
#include "ops/indexer/indexer.glsl"
#include "kernel/formats/format.glsl"

layout(constant_id = 5) const uint DEPTH = 128;    // a power of two
layout(constant_id = 6) const uint CELL_TILES = 1; // of a subgroup; at most 4

const uint CELLS = CELL_TILES * TILE_M, TOKENS = TILE_N / FOLD;
const uint DEPTH_TILES = DEPTH / TILE_K, UNITS = DEPTH / 32;
const uint COLUMN_LANES = THREADS / TILE_N; // share a query
const uint LANE_OCTETS = (DEPTH / 8 + COLUMN_LANES - 1) / COLUMN_LANES;

// In slots of 16 bytes. Odd lines keep rows in different banks. A subgroup's area holds a tile's keys at the
// start and its totals at the end; in between, the same slots hold two steps' queries.
const uint LINE = DEPTH / 8 + 1, TOTAL_LINE = CELLS / 4 + 1;
const uint AREA = TILE_M * LINE > TILE_N * TOTAL_LINE ? TILE_M * LINE : TILE_N * TOTAL_LINE;
const uint STEP_SLOTS = TILE_N * LINE;
shared uvec4 slots[SUBGROUPS * AREA > 2 * STEP_SLOTS ? SUBGROUPS * AREA : 2 * STEP_SLOTS];
shared vec4 column_weights[2][TILE_N / 4];
shared float key_scales[SUBGROUPS * CELLS];

uint first_cell, first_token;
LeftTile keys[CELL_TILES][DEPTH_TILES];
SumTile totals[CELL_TILES];
vec4 fetched[2 * LANE_OCTETS];
float fetched_weight;

float peak_of(vec4 quad, float peak) {
    const vec4 sizes = abs(quad);
    return max(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), peak);
}

// For a row that `lanes` neighbours share: the factor that brings its peak just below 2^15, and the inverse.
vec2 narrowing_factors(float peak, uint lanes) {
    [[unroll]] for (uint apart = 1; apart < lanes; apart *= 2) {
        peak = max(peak, subgroupShuffleXor(peak, apart));
    }
    const uint exponent = clamp(floatBitsToUint(peak) >> 23, 16u, 254u);
    return uintBitsToFloat(uvec2(268u - exponent, exponent - 14u) << 23);
}

uvec4 narrow_octet(vec4 low, vec4 high, float factor) {
    const f16vec4 a = f16vec4(low * factor), b = f16vec4(high * factor);
    return uvec4(packFloat2x16(a.xy), packFloat2x16(a.zw), packFloat2x16(b.xy), packFloat2x16(b.zw));
}

void stage_key(uint tile, uint row) {
    const uint unit = LANE % UNITS, cell = tile * TILE_M + min(row, TILE_M - 1);
    const Unit decoded = decode_unit(load_unit(key_row(first_cell + cell), unit, DEPTH), unit);
    vec4 quads[8];
    float peak = 0;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        quads[i] = unit_vec4(decoded, i / 4, i % 4);
        peak = peak_of(quads[i], peak);
    }
    const vec2 factors = narrowing_factors(peak, UNITS);
    if (row < TILE_M) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            slots[SUBGROUP * AREA + row * LINE + 2 * run_of(unit, i / 2) + i % 2] =
                narrow_octet(quads[2 * i], quads[2 * i + 1], factors.x);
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
    [[unroll]] for (uint k = 0; k < DEPTH_TILES; k++) {
        coopMatLoad(keys[tile][k], slots, SUBGROUP * AREA + k * TILE_K / 8, LINE, ROW_MAJOR);
    }
    totals[tile] = SumTile(0);
    barrier();
}

uint own_octet(uint i) {
    return THREAD % COLUMN_LANES + i * COLUMN_LANES;
}

void fetch_queries(uint first_head) {
    const uint column = THREAD / COLUMN_LANES, head = first_head + column % FOLD, token = first_token + column / FOLD;
    const u64 row = query_row(head, token);
    [[unroll]] for (uint i = 0; i < 2 * LANE_OCTETS; i++) {
        fetched[i] = query_quad(row, 8 * own_octet(i / 2) + i % 2 * 4, DEPTH);
    }
    fetched_weight = head_weight(head, token);
}

void stage_queries(uint side) {
    const uint column = THREAD / COLUMN_LANES;
    float peak = 0;
    [[unroll]] for (uint i = 0; i < 2 * LANE_OCTETS; i++) {
        peak = peak_of(fetched[i], peak);
    }
    const vec2 factors = narrowing_factors(peak, COLUMN_LANES);
    [[unroll]] for (uint i = 0; i < LANE_OCTETS; i++) {
        if (COLUMN_LANES <= DEPTH / 8 || own_octet(i) < DEPTH / 8) {
            slots[side * STEP_SLOTS + column * LINE + own_octet(i)] =
                narrow_octet(fetched[2 * i], fetched[2 * i + 1], factors.x);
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
    [[unroll]] for (uint k = 0; k < DEPTH_TILES; k++) {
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
    fetch_queries(0);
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
        stage_queries(side);
        fetch_queries(first_head + FOLD);
        barrier();
        add_step(side);
    }
    barrier();
    store_totals();
}
