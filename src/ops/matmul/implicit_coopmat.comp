#version 460
// Implicit GEMM on any device's cooperative matrices. Each step converts its part of the patches and of the filters
// to f16 in shared memory; the next step's loads are in flight while the subgroups multiply. Where registers are few,
// nothing is loaded ahead.
//
// Both operands are first converted as they are. If the peak of some row or column shows that f16 has not held it,
// the block is computed again, with a power of two for each.
// Built optimised.
// Built again as implicit_coopmat_compact, with COMPACT defined.
#ifndef COMPACT
#define LOADS_STAY_IN_PLACE
#endif
#include "kernel/glsl/coopmat.glsl"
#include "ops/matmul/implicit.glsl"

layout(constant_id = IMPLICIT_WIDE_FILTERS_CONSTANT) const bool WIDE_FILTERS = true;
layout(constant_id = IMPLICIT_SUBGROUPS_DOWN_CONSTANT) const uint SUBGROUPS_DOWN = 2;

const vec2 USUAL_PEAKS = vec2(exp2(-10.0), 65504);

const uint SUBGROUP_ROWS = BLOCK_ROWS / SUBGROUPS_DOWN, SUBGROUP_COLUMNS = BLOCK_COLUMNS * SUBGROUPS_DOWN / SUBGROUPS;
const uint ROW_TILES = SUBGROUP_ROWS / TILE_M, COLUMN_TILES = SUBGROUP_COLUMNS / TILE_N;
#define SUBGROUP_ROW (SUBGROUP % SUBGROUPS_DOWN * SUBGROUP_ROWS)
#define SUBGROUP_COLUMN (SUBGROUP / SUBGROUPS_DOWN * SUBGROUP_COLUMNS)

// A line holds a step of a row or, after the rows, of a column.
const uint STEP_SLOTS = STEP / 8, LINE = STEP_SLOTS + 1, RESULT_LINE = SUBGROUP_ROWS / 4 + 1;
const uint OPERAND_SLOTS = IMPLICIT_OPERAND_SLOTS(BLOCK_ROWS, BLOCK_COLUMNS, STEP);
const uint RESULT_SLOTS = IMPLICIT_RESULT_SLOTS(SUBGROUPS, TILE_N, SUBGROUP_ROWS);
shared uvec4 slots[OPERAND_SLOTS > RESULT_SLOTS ? OPERAND_SLOTS : RESULT_SLOTS];
shared uint line_peaks[BLOCK_ROWS + BLOCK_COLUMNS];
shared bool doubted, rescaled;

// A thread loads several slots of one row, and the same slot of several columns.
const uint PATCH_LOADS = BLOCK_ROWS * STEP_SLOTS / THREADS;
const uint COLUMNS_AT_ONCE = THREADS / STEP_SLOTS, FILTER_LOADS = (BLOCK_COLUMNS + COLUMNS_AT_ONCE - 1) / COLUMNS_AT_ONCE;
const bool COPIES_FILTERS = WIDE_FILTERS && FILTER_TYPE == ELEMENT_F16;
#define OWN_ROW (THREAD % BLOCK_ROWS)
#define PATCH_SLOT(load) (THREAD / BLOCK_ROWS * PATCH_LOADS + (load))
#define OWN_COLUMN(load) (THREAD / STEP_SLOTS + (load) * COLUMNS_AT_ONCE)
#define LOADS_COLUMN(load) (BLOCK_COLUMNS % COLUMNS_AT_ONCE == 0 || OWN_COLUMN(load) < BLOCK_COLUMNS)

Patch own_patch;
uvec4 pixels[PATCH_LOADS][2], weights[FILTER_LOADS][2]; // an element in each word, unless COPIES_FILTERS
float row_factor = 1, row_peak = 0, column_factors[FILTER_LOADS], column_peaks[FILTER_LOADS];
SumTile sums[ROW_TILES][COLUMN_TILES];

void load_filter(uint load, uint first) {
    const u64 address = filter_of(FIRST_COLUMN + OWN_COLUMN(load)) + u64(first) * (WIDE_FILTERS ? element_bytes(FILTER_TYPE) : args.element_stride);
    weights[load][0] = weights[load][1] = uvec4(0);
    if (!WIDE_FILTERS) {
        FOR(i, 8) {
            if (first + i < K) {
                weights[load][i / 4][i % 4] = load_element_bits(FILTER_TYPE, 1, address + u64(args.element_stride) * i).x;
            }
        }
    } else if (first < K && COPIES_FILTERS) {
        weights[load][0] = load_u32x4(address);
    } else if (first < K) {
        FOR(i, 2) { weights[load][i] = load_element_bits(FILTER_TYPE, 4, address + 4 * i * element_bytes(FILTER_TYPE)); }
    }
}

void load_filters(uint step) {
    FOR(load, FILTER_LOADS) { load_filter(load, step * STEP + THREAD % STEP_SLOTS * 8); }
}

void load_patch(uint step) {
    FOR(load, PATCH_LOADS) FOR(i, 2) { pixels[load][i] = load_taps(own_patch, step, 2 * PATCH_SLOT(load) + i); }
}

uvec4 convert_f16x8(uint type, uvec4 bits[2], float factor, inout float peak) {
    const vec4 low = decode_vec4(type, bits[0]), high = decode_vec4(type, bits[1]), larger = max(abs(low), abs(high));
    peak = max(peak, max(max(larger.x, larger.y), max(larger.z, larger.w)));
    return uvec4(packHalf2x16(low.xy * factor), packHalf2x16(low.zw * factor), packHalf2x16(high.xy * factor),
                 packHalf2x16(high.zw * factor));
}

void stage_filters() {
    FOR(load, FILTER_LOADS) {
        if (LOADS_COLUMN(load)) {
            slots[(BLOCK_ROWS + OWN_COLUMN(load)) * LINE + THREAD % STEP_SLOTS] =
                COPIES_FILTERS ? weights[load][0] : convert_f16x8(FILTER_TYPE, weights[load], column_factors[load], column_peaks[load]);
        }
    }
}

void stage_patch() {
    FOR(load, PATCH_LOADS) { slots[OWN_ROW * LINE + PATCH_SLOT(load)] = convert_f16x8(IMAGE_TYPE, pixels[load], row_factor, row_peak); }
}

#ifdef COMPACT
#define OVER_TILES [[dont_unroll]]
#define NO_SUMS coopMatMulAdd(LeftTile(0), RightTile(0), SumTile(0)) // see clear_sums in gemm_coopmat.glsl
#else
#define OVER_TILES [[unroll]]
#define NO_SUMS SumTile(0)
#endif

void multiply_staged() {
    OVER_TILES for (uint slot = 0; slot < STEP_SLOTS; slot += TILE_K / 8) {
        LeftTile left[ROW_TILES];
        FOR(down, ROW_TILES) { coopMatLoad(left[down], slots, (SUBGROUP_ROW + down * TILE_M) * LINE + slot, LINE, ROW_MAJOR); }
        FOR(across, COLUMN_TILES) {
            RightTile right;
            coopMatLoad(right, slots, (BLOCK_ROWS + SUBGROUP_COLUMN + across * TILE_N) * LINE + slot, LINE, COLUMN_MAJOR);
            FOR(down, ROW_TILES) { sums[down][across] = coopMatMulAdd(left[down], right, sums[down][across]); }
        }
    }
}

void multiply_block() {
    FOR(down, ROW_TILES) FOR(across, COLUMN_TILES) { sums[down][across] = NO_SUMS; }
    const uint steps = divide_up(K, STEP);
    list_taps(0);
#ifdef COMPACT
    [[dont_unroll]] for (uint step = 0; step < steps; step++) {
        barrier();
        load_filters(step);
        stage_filters();
        load_patch(step);
        stage_patch();
        list_taps(step + 1);
        barrier();
        multiply_staged();
    }
#else
    load_filters(0);
    barrier();
    load_patch(0);
    list_taps(1);
    stage_filters();
    stage_patch();
    [[dont_unroll]] for (uint next = 1; next < steps; next++) {
        barrier();
        load_filters(next);
        load_patch(next);
        multiply_staged();
        list_taps(next + 1);
        barrier();
        stage_filters();
        stage_patch();
    }
    barrier();
    multiply_staged();
#endif
}

// Brings the peak between 64 and 128.
float factor_of_line(uint line) {
    return uintBitsToFloat((260u - clamp(line_peaks[line] >> 23, 8u, 254u)) << 23);
}

bool is_unusual(float peak) {
    return peak != 0 && (peak < USUAL_PEAKS.x || peak > USUAL_PEAKS.y);
}

// Whether f16 has failed some line. If so, each line gets a factor. The threads' peaks are merged only if one of
// them is unusual by itself.
bool rescale_lines() {
    bool has_doubt = is_unusual(row_peak);
    FOR(load, FILTER_LOADS) { has_doubt = has_doubt || is_unusual(column_peaks[load]); }
    if (has_doubt) {
        doubted = true;
    }
    barrier();
    if (!doubted) {
        return false;
    }
    atomicMax(line_peaks[OWN_ROW], floatBitsToUint(row_peak));
    FOR(load, FILTER_LOADS) {
        if (!COPIES_FILTERS && LOADS_COLUMN(load)) {
            atomicMax(line_peaks[BLOCK_ROWS + OWN_COLUMN(load)], floatBitsToUint(column_peaks[load]));
        }
    }
    barrier();
    for (uint line = THREAD; line < BLOCK_ROWS + BLOCK_COLUMNS; line += THREADS) {
        if (is_unusual(uintBitsToFloat(line_peaks[line]))) {
            rescaled = true;
        }
    }
    barrier();
    if (rescaled) {
        row_factor = factor_of_line(OWN_ROW);
        FOR(load, FILTER_LOADS) { column_factors[load] = factor_of_line(BLOCK_ROWS + OWN_COLUMN(load) % BLOCK_COLUMNS); }
    }
    return rescaled;
}

// A tile across at a time, through shared memory, since only there is it known where an element belongs.
void store_sums(bool has_factors) {
    const uint LINE_LANES = SUBGROUP_ROWS < SUBGROUP_SIZE ? SUBGROUP_ROWS : SUBGROUP_SIZE;
    const uint area = SUBGROUP * TILE_N * RESULT_LINE;
    [[dont_unroll]] for (uint across = 0; across < COLUMN_TILES; across++) {
        FOR(tile, COLUMN_TILES) {
            if (tile == across) {
                FOR(down, ROW_TILES) { coopMatStore(sums[down][tile], slots, area + down * TILE_M / 4, RESULT_LINE, COLUMN_MAJOR); }
            }
        }
        subgroup_shared_barrier();
        [[dont_unroll]] for (uint first = 0; first < SUBGROUP_ROWS; first += LINE_LANES) {
            const uint own = first + LANE % LINE_LANES, row = SUBGROUP_ROW + own;
            const uvec2 place = locate_row(FIRST_ROW + row);
            const float inverse = has_factors ? 1 / factor_of_line(row) : 1;
            FOR(turn, TILE_N * LINE_LANES / SUBGROUP_SIZE) {
                const uint line = turn * (SUBGROUP_SIZE / LINE_LANES) + LANE / LINE_LANES;
                const uint column = SUBGROUP_COLUMN + across * TILE_N + line;
                precise float sum = uintBitsToFloat(slots[area + line * RESULT_LINE + own / 4][own % 4]) * inverse;
                if (has_factors && !COPIES_FILTERS) {
                    sum /= factor_of_line(BLOCK_ROWS + column);
                }
                if (FIRST_ROW + row < args.rows && FIRST_COLUMN + column < args.columns) {
                    store_sum(place, FIRST_COLUMN + column, sum);
                }
            }
        }
        subgroup_shared_barrier();
    }
}

void main() {
    own_patch = patch_of(FIRST_ROW + OWN_ROW);
    FOR(load, FILTER_LOADS) {
        column_factors[load] = 1;
        column_peaks[load] = 0;
    }
    for (uint line = THREAD; line < BLOCK_ROWS + BLOCK_COLUMNS; line += THREADS) {
        line_peaks[line] = 0;
    }
    if (THREAD == 0) {
        doubted = rescaled = false;
    }
    bool has_factors = false;
    [[dont_unroll]] while (true) {
        multiply_block();
        if (has_factors || !rescale_lines()) {
            break;
        }
        has_factors = true;
    }
    if (has_factors) {
        barrier();
    }
    store_sums(has_factors);
}
