#version 460
// Tiled products on cooperative matrices. Each step decodes STEP_UNITS units of every row into shared memory, beside
// the matching activations; the next step's loads are in flight while the subgroups multiply.
#include "ops/coopmat.glsl"
#include "ops/matmul/product.glsl"
#include "formats/format.glsl"
#include "ops/matmul/narrow.glsl"
#include "ops/matmul/tile.glsl"

// A subgroup's share of the block, in tiles.
layout(constant_id = 7) const uint ROW_TILES = 2;
layout(constant_id = 8) const uint TOKEN_TILES = 2;
layout(constant_id = 9) const uint BUFFERS = 1; // 2 saves a barrier a step

const uint SUBGROUP_ROWS = ROW_TILES * TILE_M;
const uint SUBGROUPS_DOWN = BLOCK_ROWS / SUBGROUP_ROWS;

// Shared memory is counted in slots of eight halves. The odd strides keep lines in different banks.
const uint STEP_SLOTS = 4 * STEP_UNITS;
const uint LINE = STEP_SLOTS + 1;
const uint BUFFER_SLOTS = (BLOCK_ROWS + BLOCK_TOKENS) * LINE; // the rows, then the tokens
const uint RESULT_LINE = SUBGROUP_ROWS / 4 + 1;
const uint RESULT_SLOTS = SUBGROUPS * TILE_N * RESULT_LINE;
shared uvec4 slots[BUFFERS * BUFFER_SLOTS > RESULT_SLOTS ? BUFFERS * BUFFER_SLOTS : RESULT_SLOTS];
shared uint result_columns[BLOCK_TOKENS];
shared float column_scales[BLOCK_TOKENS];
shared uint row_peaks[BLOCK_ROWS];
shared bool rescaled;

// A thread loads the same unit of several rows, and the same slot of several tokens.
const uint ROWS_AT_ONCE = THREADS / STEP_UNITS;
const uint ROW_LOADS = (BLOCK_ROWS + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;
const uint TOKENS_AT_ONCE = THREADS / STEP_SLOTS;
const uint TOKEN_LOADS = (BLOCK_TOKENS + TOKENS_AT_ONCE - 1) / TOKENS_AT_ONCE;

Block block;
u64 rows[ROW_LOADS];
float factors[ROW_LOADS], peaks[ROW_LOADS];
uint column_offsets[TOKEN_LOADS];
Raw raw[ROW_LOADS];
uvec4 activations[TOKEN_LOADS];
SumTile sums[ROW_TILES][TOKEN_TILES];

uint loaded_row(uint load) {
    return THREAD / STEP_UNITS + load * ROWS_AT_ONCE;
}

uint loaded_token(uint load) {
    return THREAD / STEP_SLOTS + load * TOKENS_AT_ONCE;
}

bool loads_row(uint load) {
    return BLOCK_ROWS % ROWS_AT_ONCE == 0 || loaded_row(load) < BLOCK_ROWS;
}

// Routed blocks are mostly empty. What is left in an unused token's line reaches only its own results.
bool loads_token(uint load) {
    return ROUTED ? loaded_token(load) < block.count
                  : BLOCK_TOKENS % TOKENS_AT_ONCE == 0 || loaded_token(load) < BLOCK_TOKENS;
}

// The order of a unit's four slots in its line, chosen so that neighbouring threads store to different banks.
uint shuffle_slot(uint unit, uint slot) {
    return slot ^ (unit & 2u) ^ (unit >> 2 & 1u);
}

// Blocks past the end of a row repeat its last unit, and meet the zeros that pad the activations.
uint unit_at(uint step) {
    const uint unit = step * STEP_UNITS + THREAD % STEP_UNITS;
#if defined(ELEMENT_BYTES)
    return unit;
#else
    return BLOCK_UNITS >= STEP_UNITS ? unit : min(unit, args.depth / 32 - 1);
#endif
}

void load_step(uint step) {
    [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
        if (loads_row(i)) {
            raw[i] = load_unit(rows[i], unit_at(step), args.depth);
        }
    }
    const uint unit = THREAD % STEP_SLOTS / 4, eighth = shuffle_slot(unit, THREAD % 4);
    const u64 start = args.columns + (run_of(step * STEP_UNITS + unit, eighth / 2) * 32 + eighth % 2 * 16);
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        if (loads_token(i)) {
            activations[i] = load_u32x4(start + column_offsets[i]);
        }
    }
}

void stage_step(uint step, uint base) {
    const uint unit_in_step = THREAD % STEP_UNITS;
    [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
        if (loads_row(i)) {
            const Unit unit = decode_unit(raw[i], unit_at(step));
            [[unroll]] for (uint eighth = 0; eighth < 4; eighth++) {
                slots[base + loaded_row(i) * LINE + 4 * unit_in_step + shuffle_slot(unit_in_step, eighth)] =
                    narrow_eight(unit, eighth, factors[i], peaks[i]);
            }
        }
    }
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        if (loads_token(i)) {
            slots[base + (BLOCK_ROWS + loaded_token(i)) * LINE + THREAD % STEP_SLOTS] = activations[i];
        }
    }
}

uint first_row_of_subgroup() {
    return SUBGROUP % SUBGROUPS_DOWN * SUBGROUP_ROWS;
}

uint first_token_of_tile(uint tile) {
    return (SUBGROUP / SUBGROUPS_DOWN * TOKEN_TILES + tile) * TILE_N;
}

void multiply_step(uint base) {
    [[unroll]] for (uint slot = 0; slot < STEP_SLOTS; slot += TILE_K / 8) {
        LeftTile weights[ROW_TILES];
        [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
            coopMatLoad(weights[down], slots, base + (first_row_of_subgroup() + down * TILE_M) * LINE + slot, LINE, ROW_MAJOR);
        }
        [[unroll]] for (uint across = 0; across < TOKEN_TILES; across++) {
            if (!ROUTED || across == 0 || first_token_of_tile(across) < block.count) {
                RightTile tokens;
                coopMatLoad(tokens, slots, base + (BLOCK_ROWS + first_token_of_tile(across)) * LINE + slot, LINE, COLUMN_MAJOR);
                [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
                    sums[down][across] = coopMatMulAdd(weights[down], tokens, sums[down][across]);
                }
            }
        }
    }
}

void multiply_all_steps() {
    [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
        [[unroll]] for (uint across = 0; across < TOKEN_TILES; across++) {
            sums[down][across] = SumTile(0);
        }
    }
    if (block.first_step < block.end_step) {
        load_step(block.first_step);
    }
    [[dont_unroll]] for (uint step = block.first_step; step < block.end_step; step++) {
        const uint base = step % BUFFERS * BUFFER_SLOTS;
        stage_step(step, base);
        load_step(min(step + 1, block.end_step - 1));
        barrier();
        multiply_step(base);
        if (BUFFERS == 1) {
            barrier();
        }
    }
}

// Whether the usual factor failed some row. If so, each row gets a factor of its own.
bool rescale_rows() {
    [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
        if (!peak_is_usual(peaks[i])) {
            rescaled = true;
        }
    }
    barrier();
    if (!rescaled) {
        return false;
    }
    [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
        atomicMax(row_peaks[loaded_row(i) % BLOCK_ROWS], floatBitsToUint(peaks[i]));
    }
    barrier();
    [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
        factors[i] = factor_for_peak(row_peaks[loaded_row(i) % BLOCK_ROWS]);
    }
    return true;
}

vec4 inverse_factors(uint row) {
    vec4 inverses = vec4(1 / USUAL_FACTOR);
    if (rescaled) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            inverses[i] = 1 / factor_for_peak(row_peaks[row + i]);
        }
    }
    return inverses;
}

// Through shared memory, since only there is it known which row and token an element belongs to. Idle subgroups
// take part too: lavapipe needs every subgroup to reach the same subgroup barriers.
void store_sums() {
    const uint base = SUBGROUP * TILE_N * RESULT_LINE;
    [[unroll]] for (uint across = 0; across < TOKEN_TILES; across++) {
        [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
            coopMatStore(sums[down][across], slots, base + down * TILE_M / 4, RESULT_LINE, COLUMN_MAJOR);
        }
        subgroupBarrier();
        for (uint index = LANE; index < TILE_N * SUBGROUP_ROWS / 4; index += SUBGROUP_SIZE) {
            const uint line = index / (SUBGROUP_ROWS / 4), quad = index % (SUBGROUP_ROWS / 4);
            const uint token = first_token_of_tile(across) + line, row = first_row_of_subgroup() + 4 * quad;
            if (token < block.count) {
                precise vec4 unscaled = uintBitsToFloat(slots[base + line * RESULT_LINE + quad]) * column_scales[token];
                store_result_quad(block.split, result_columns[token], block.first_row + row, unscaled * inverse_factors(row));
            }
        }
        subgroupBarrier();
    }
}

void set_up() {
    [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
        rows[i] = row_of(block.matrix, block.first_row + loaded_row(i));
        factors[i] = USUAL_FACTOR;
        peaks[i] = 0;
    }
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        column_offsets[i] = column_offset_of(result_column_of(block, loaded_token(i)));
    }
    for (uint row = THREAD; row < BLOCK_ROWS; row += THREADS) {
        row_peaks[row] = 0;
    }
    if (THREAD == 0) {
        rescaled = false;
    }
}

void look_up_columns() {
    for (uint token = THREAD; token < block.count; token += THREADS) {
        const uint column = result_column_of(block, token);
        const bool has_sums = block.first_step < block.end_step;
        result_columns[token] = column;
        column_scales[token] = has_sums ? load_f32(args.columns + (column_offset_of(column) + 2 * args.padded_depth)) : 0;
    }
}

void main() {
    block = locate_block();
    if (block.count == 0) {
        return;
    }
    set_up();
    [[dont_unroll]] for (uint attempt = 0; attempt < 2; attempt++) {
        multiply_all_steps();
        if (attempt == 1 || USUAL_FACTOR == 1 || !rescale_rows()) {
            break;
        }
    }
    look_up_columns();
    barrier();
    store_sums();
}
