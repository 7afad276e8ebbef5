// What the GEMM kernels on cooperative matrices share: everything but the loop over K. A kernel first defines
//   OPERAND_SLOTS   the shared memory that its loop takes, in slots of f16x8
//   ROW_LOADS       how many rows a thread decodes
//   TOKEN_SLOTS     how many slots of a token's activations are loaded at a time
// and after this file, the functions that are only declared here.

#include "kernel/glsl/quirks.glsl"

uint loaded_row(uint load);
void start_loads();                       // of the first step
void start_steps();                       // once the codebook can be read
void multiply_step(uint step, uint next); // and start the next one's loads

const uint SUBGROUP_ROWS = ROW_TILES * TILE_M;
const uint SUBGROUPS_DOWN = BLOCK_ROWS / SUBGROUP_ROWS;

const uint RESULT_LINE = GEMM_LINE(SUBGROUP_ROWS / 4);
const uint RESULT_SLOTS = COOPMAT_RESULT_SLOTS(SUBGROUPS, TILE_N, SUBGROUP_ROWS);
shared uvec4 slots[OPERAND_SLOTS > RESULT_SLOTS ? OPERAND_SLOTS : RESULT_SLOTS];
// COOPMAT_OTHER_BYTES counts these.
shared uint result_columns[BLOCK_TOKENS];
shared float column_scales[BLOCK_TOKENS];
shared uint row_peaks[BLOCK_ROWS];
shared bool rescaled;

// A thread loads the same slot of several tokens.
const uint TOKENS_AT_ONCE = THREADS / TOKEN_SLOTS;
const uint TOKEN_LOADS = (BLOCK_TOKENS + TOKENS_AT_ONCE - 1) / TOKENS_AT_ONCE;

Block block;
u64 rows[ROW_LOADS];
float factors[ROW_LOADS], peaks[ROW_LOADS];
Raw raw[ROW_LOADS];
uint column_offsets[TOKEN_LOADS], last_offset;
uvec4 activations[TOKEN_LOADS];
SumTile sums[ROW_TILES][TOKEN_TILES];

uint loaded_token(uint load) {
    return THREAD / TOKEN_SLOTS + load * TOKENS_AT_ONCE;
}

// Routed blocks are mostly empty. What is left in an unused token's line reaches only its own results.
bool loads_token(uint load) {
    return ROUTED ? loaded_token(load) < block.count
                  : BLOCK_TOKENS % TOKENS_AT_ONCE == 0 || loaded_token(load) < BLOCK_TOKENS;
}

// A dense block's columns are evenly spaced, so with many loads their offsets need no registers.
void load_activations(uint run, uint half_of_run) {
    const uint offset = run * 32 + half_of_run * 16;
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        if (loads_token(i)) {
            const uint spaced = min(column_offsets[0] + offset + i * TOKENS_AT_ONCE * MATMUL.input_stride, last_offset + offset);
            activations[i] = load_u32x4(MATMUL.input_columns + (ROUTED || TOKEN_LOADS <= 8 ? column_offsets[i] + offset : spaced));
        }
    }
}

// Blocks past the end of a row repeat its last unit, and meet the zeros that pad the activations.
uint unit_within_row(uint unit) {
#ifdef ELEMENT_BYTES
    return unit;
#else
    return BLOCK_UNITS >= STEP_UNITS ? unit : min(unit, MATMUL.k / 32 - 1);
#endif
}

uint first_row_of_subgroup() {
    return SUBGROUP % SUBGROUPS_DOWN * SUBGROUP_ROWS;
}

// Subgroups that are neighbours across take neighbouring tiles, so that a routed block's few tokens are shared out.
const uint TOKENS_APART = BLOCK_TOKENS / TOKEN_TILES;

uint first_token_of_tile(uint tile) {
    return SUBGROUP / SUBGROUPS_DOWN * TILE_N + tile * TOKENS_APART;
}

bool uses_tile(uint tile) {
    return !ROUTED || TOKEN_TILES <= 2 || (QUIRKS & QUIRK_COPIES_TILES) != 0 || tile == 0 ||
           first_token_of_tile(tile) < block.count;
}

// Adds one tile's K. The first token's activations are at `slot`, and the others' `line` apart.
void multiply_tiles(LeftTile weights[ROW_TILES], uint slot, uint line) {
    [[unroll]] for (uint across = 0; across < TOKEN_TILES; across++) {
        if (uses_tile(across)) {
            RightTile tokens;
            coopMatLoad(tokens, slots, slot + first_token_of_tile(across) * line, line, COLUMN_MAJOR);
            [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
                sums[down][across] = coopMatMulAdd(weights[down], tokens, sums[down][across]);
            }
        }
    }
}

void clear_sums() {
    [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
        [[unroll]] for (uint across = 0; across < TOKEN_TILES; across++) {
#ifdef COMPACT
            // Mesa splits a tile that starts as a constant into scalars, and copies those around each multiplication.
            sums[down][across] = coopMatMulAdd(LeftTile(0), RightTile(0), SumTile(0));
#else
            sums[down][across] = SumTile(0);
#endif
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

void stage_sums(uint across) {
    [[unroll]] for (uint down = 0; down < ROW_TILES; down++) {
        coopMatStore(sums[down][across], slots, SUBGROUP * TILE_N * RESULT_LINE + down * TILE_M / 4, RESULT_LINE, COLUMN_MAJOR);
    }
}

// Through shared memory, since only there is it known which row and token an element belongs to. Idle subgroups
// take part too: lavapipe needs every subgroup to reach the same subgroup barriers.
// The epilogue may be large, so it is compiled once for all the tiles across.
void store_sums() {
    const uint VEC4S = SUBGROUP_ROWS / 4;
    const uint LINE_LANES = VEC4S < SUBGROUP_SIZE ? VEC4S : SUBGROUP_SIZE, LINES_AT_ONCE = SUBGROUP_SIZE / LINE_LANES;
    [[dont_unroll]] for (uint across = 0; across * TOKENS_APART < block.count; across++) {
        EACH_OF_8(tile, TOKEN_TILES, if (tile == across) { stage_sums(tile); })
        subgroupBarrier();
        [[unroll]] for (uint first_vec4 = 0; first_vec4 < VEC4S; first_vec4 += LINE_LANES) {
            const uint place = first_vec4 + LANE % LINE_LANES, row = first_row_of_subgroup() + 4 * place;
            const vec4 inverses = inverse_factors(row);
            [[unroll]] for (uint first_line = 0; first_line < TILE_N; first_line += LINES_AT_ONCE) {
                const uint line = first_line + LANE / LINE_LANES, token = first_token_of_tile(across) + line;
                if (line < TILE_N && token < block.count) {
                    precise vec4 values = uintBitsToFloat(slots[(SUBGROUP * TILE_N + line) * RESULT_LINE + place]) * inverses;
                    store_vec4(block, result_columns[token], block.first_row + row, values * column_scales[token]);
                }
            }
        }
        subgroupBarrier();
    }
}

void set_up() {
    start_dequantising();
    [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
        rows[i] = weights_row(block.matrix, block.first_row + loaded_row(i));
        factors[i] = USUAL_FACTOR;
        peaks[i] = 0;
    }
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        column_offsets[i] = column_offset_of(result_column_of(block, loaded_token(i)));
    }
    last_offset = column_offset_of(block.first + block.count - 1);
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
        column_scales[token] = has_sums ? load_f32(MATMUL.input_columns + (column_offset_of(column) + 2 * MATMUL.padded_k)) : 0;
    }
}

void main() {
    block = locate_block();
    if (block.count == 0) {
        return;
    }
    set_up();
    [[dont_unroll]] for (uint attempt = 0; attempt < 2; attempt++) {
        clear_sums();
        if (block.first_step < block.end_step) {
            start_loads();
        }
        look_up_columns();
        if (CODEBOOK_WORDS > 0) {
            share_codebook();
            barrier();
        }
        if (block.first_step < block.end_step) {
            start_steps();
        }
        [[dont_unroll]] for (uint step = block.first_step; step < block.end_step; step++) {
            multiply_step(step, min(step + 1, block.end_step - 1));
        }
        if (attempt == 1 || USUAL_FACTOR == 1 || !rescale_rows()) {
            break;
        }
    }
    barrier();
#ifdef COMPACT
    if (ROUTED) {
        block = locate_block(); // so that the expert takes no register during the loop
    }
#endif
    store_sums();
}
