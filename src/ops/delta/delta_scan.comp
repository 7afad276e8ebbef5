// Carries a state through the prepared chunks; chunk.h gives the three matmuls. A workgroup takes COLUMNS
// value columns of one head, and each subgroup keeps a band of their key channels in f32 accumulators.
// Operands are fetched into registers a chunk ahead, so the serial chain touches only shared memory.
// No loop is under a condition that differs between lanes: after one, NVIDIA's compiler tracks the active lanes
// through the whole kernel, which then takes twice as long.
// A workgroup that cannot vouch for its results leaves its state as it was, and flags its columns for delta_tokens.
#version 460
#include "ops/delta/delta.h"
#define ARGUMENTS delta_arguments
#include "kernel/glsl/kernel.glsl"

#include "kernel/glsl/coopmat.glsl"
#include "ops/delta/operands.glsl"

#include "ops/delta/chunk.glsl"

layout(constant_id = DELTA_COLUMNS_CONSTANT) const uint COLUMNS = 16;

#define HalfTile coopmat<float16_t, gl_ScopeSubgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>

layout(buffer_reference, scalar, buffer_reference_align = 16) readonly buffer Halves { float16_t elements[]; };
layout(buffer_reference, scalar, buffer_reference_align = 16) buffer Floats { float elements[]; };

const uint HIGH = 0, LOW = 1;
const uint BAND = HEAD_SIZE / SUBGROUPS;
const uint BAND_ROWS = BAND / TILE_M, BAND_STEPS = BAND / TILE_K;
const uint TOKEN_ROWS = CHUNK_TOKENS / TILE_M, TOKEN_STEPS = CHUNK_TOKENS / TILE_K;
const uint TILE_COLUMNS = COLUMNS / TILE_N;

// Between the matmuls, threads work on vec4s of a [token, column] matrix.
const uint ROW_VEC4S = COLUMNS / 4;
const uint CHUNK_VEC4S = CHUNK_TOKENS * ROW_VEC4S;
const uint THREAD_VEC4S = (CHUNK_VEC4S + THREADS - 1) / THREADS;

const uint STATE_PITCH = SCAN_STATE_PITCH(COLUMNS);
const uint MATRIX_PITCH = SCAN_MATRIX_PITCH(ROW_VEC4S);
const uint MATRIX_SIZE = CHUNK_TOKENS * MATRIX_PITCH;
const uint REGION = SCAN_REGION(BAND * STATE_PITCH, MATRIX_SIZE);

// A region for each subgroup: first its band in two f16 parts, then its terms of `keys S` and `queries S`.
// At the end it holds the band in f32, for check_final_state.
shared uvec4 exchange[SUBGROUPS * REGION];
shared uvec2 residuals[2 * MATRIX_SIZE]; // R in two f16 parts
shared uvec4 mixed[MATRIX_SIZE];         // mixing R
shared float band_units[SUBGROUPS];      // of a subgroup's terms
shared float residual_units[SUBGROUPS];  // for a subgroup's vec4s of R

SumTile state[BAND_ROWS][TILE_COLUMNS];
LeftTile keys[TOKEN_ROWS][BAND_STEPS][2], queries[TOKEN_ROWS][BAND_STEPS][2];
LeftTile writes[BAND_ROWS][TOKEN_STEPS][2], next_writes[BAND_ROWS][TOKEN_STEPS][2];
LeftTile mixing[TOKEN_ROWS][TOKEN_STEPS][2], next_mixing[TOKEN_ROWS][TOKEN_STEPS][2];
SumTile channel_decays[BAND_ROWS], next_channel_decays[BAND_ROWS];
float decay, next_decay, state_unit, own_residual_unit;
vec4 units, next_units; // of keys, queries, writes and mixing
vec4 values[THREAD_VEC4S], next_values[THREAD_VEC4S];
vec4 recalled[THREAD_VEC4S];        // `keys S`
vec4 pending_outputs[THREAD_VEC4S]; // `queries S`, waiting for `mixing R`

// Outputs are dealt from the last thread down: with more threads than vec4s, other threads do them.
#define RESIDUAL_VEC4(n) ((n) * THREADS + THREAD)
#define OUTPUT_VEC4(n) ((n) * THREADS + THREADS - 1 - THREAD)

uint token_of(uint vec) {
    return vec / ROW_VEC4S;
}

uint column_of(uint vec) {
    return GROUP.x * COLUMNS + 4 * (vec % ROW_VEC4S);
}

uint place_of(uint vec) {
    return token_of(vec) * MATRIX_PITCH + vec % ROW_VEC4S;
}

uint tile_place(uint m, uint n) {
    return m * TILE_M * MATRIX_PITCH + n * TILE_N / 4;
}

#include "ops/delta/accuracy.glsl"

// The product of two split operands, without low times low.
SumTile multiply_add(LeftTile left[2], RightTile right[2], SumTile sum) {
    sum = coopMatMulAdd(left[LOW], right[HIGH], sum);
    sum = coopMatMulAdd(left[HIGH], right[LOW], sum);
    return coopMatMulAdd(left[HIGH], right[HIGH], sum);
}

// Only one of `row` and `column` may pass the first block.
void fetch_tile(out LeftTile tile[2], u64 matrix, uint row, uint column) {
    const uint block = row / CHUNK_TOKENS + column / CHUNK_TOKENS;
    const uint element = row % CHUNK_TOKENS * CHUNK_TOKENS + column % CHUNK_TOKENS;
    EACH(part, 2) {
        coopMatLoad(tile[part], Halves(matrix).elements,
                    (block * CHUNK_BLOCK_BYTES + part * CHUNK_PART_BYTES) / 2 + element, CHUNK_TOKENS, ROW_MAJOR);
    }
}

// A wait for one load from memory tends to be a wait for all of them. So a chunk's loads are issued together,
// once the keys and queries before them are spent, and nothing looks at them until take_operands.
void fetch_operands(uint first, u64 chunk) {
    EACH(n, THREAD_VEC4S) {
        const uint vec = RESIDUAL_VEC4(n) % CHUNK_VEC4S;
        next_values[n] = load_f32x4(value_address(min(first + token_of(vec), args.tokens - 1), column_of(vec)));
    }
    next_units = load_f32x4(chunk + CHUNK_UNITS);
    const u64 band = chunk + SUBGROUP * CHUNK_MATRIX_BYTES(BAND);
    EACH(m, TOKEN_ROWS) EACH(k, BAND_STEPS) {
        fetch_tile(keys[m][k], band + CHUNK_KEYS, m * TILE_M, k * TILE_K);
        fetch_tile(queries[m][k], band + CHUNK_QUERIES(HEAD_SIZE), m * TILE_M, k * TILE_K);
    }
    EACH(m, BAND_ROWS) EACH(k, TOKEN_STEPS) {
        fetch_tile(next_writes[m][k], band + CHUNK_WRITES(HEAD_SIZE), m * TILE_M, k * TILE_K);
    }
    EACH(m, TOKEN_ROWS) EACH(k, TOKEN_STEPS) {
        fetch_tile(next_mixing[m][k], chunk + CHUNK_MIXING, m * TILE_M, k * TILE_K);
    }
    if (PER_CHANNEL) {
        // A stride of zero repeats one column.
        EACH(m, BAND_ROWS) {
            coopMatLoad(next_channel_decays[m], Floats(chunk + CHUNK_DECAYS).elements, SUBGROUP * BAND + m * TILE_M, 0,
                        COLUMN_MAJOR);
        }
    } else {
        next_decay = load_f32(chunk + CHUNK_DECAYS);
    }
}

// Past the last token `values` repeat its row, which `mixing` and `writes` multiply by zero.
void take_operands() {
    units = next_units;
    decay = next_decay;
    EACH(n, THREAD_VEC4S) {
        values[n] = next_values[n];
    }
    EACH(m, BAND_ROWS) EACH(k, TOKEN_STEPS) EACH(part, 2) {
        writes[m][k][part] = next_writes[m][k][part];
    }
    EACH(m, TOKEN_ROWS) EACH(k, TOKEN_STEPS) EACH(part, 2) {
        mixing[m][k][part] = next_mixing[m][k][part];
    }
    EACH(m, PER_CHANNEL ? BAND_ROWS : 0) {
        channel_decays[m] = next_channel_decays[m];
    }
}

Floats state_tile(u64 address, uint m, uint n) {
    return Floats(address + offset_in_state(GROUP.x * COLUMNS + n * TILE_N, SUBGROUP * BAND + m * TILE_M));
}

void load_state() {
    float poison;
    const u64 address = initial_state_address(poison);
    EACH(m, BAND_ROWS) EACH(n, TILE_COLUMNS) {
        coopMatLoad(state[m][n], state_tile(address, m, n).elements, 0, HEAD_SIZE, COLUMN_MAJOR);
        state[m][n] += SumTile(poison);
        [[unroll]] for (int i = 0; i < state[m][n].length(); i++) {
            record_input(vec4(state[m][n][i]));
        }
    }
}

void store_state() {
    EACH(m, BAND_ROWS) EACH(n, TILE_COLUMNS) {
        coopMatStore(state[m][n], state_tile(snapshot_address(0), m, n).elements, 0, HEAD_SIZE, COLUMN_MAJOR);
    }
}

uint state_place(uint part, uint row, uint column) {
    return SUBGROUP * REGION + (part * BAND + row) * STATE_PITCH + column / 8;
}

// Keeps the subgroup's largest magnitude in the top two binades under MOST_UNITS. Votes are much faster
// than a maximum, and a unit seldom has to change.
void adapt_unit(inout float unit, float magnitude) {
    const bool too_fine = subgroupAny(magnitude >= MOST_UNITS * unit);
    const bool too_coarse = subgroupAll(magnitude < MOST_UNITS / 4 * unit && unit > unit_for(0));
    if (too_fine || too_coarse) {
        unit = unit_for(subgroupMax(magnitude));
    }
}

// Accumulators become operands only by way of memory.
void convert_state() {
    float largest = 0;
    EACH(m, BAND_ROWS) EACH(n, TILE_COLUMNS) {
        float tile_largest = 0;
        [[unroll]] for (int i = 0; i < state[m][n].length(); i++) {
            tile_largest = max(tile_largest, abs(state[m][n][i]));
        }
        largest = max(largest, tile_largest);
    }
    adapt_unit(state_unit, largest);
    if (LANE == 0) {
        band_units[SUBGROUP] = state_unit;
    }
    EACH(m, BAND_ROWS) EACH(n, TILE_COLUMNS) {
        const SumTile scaled = state[m][n] * inverse_of_unit(state_unit);
        SumTile high = scaled;
        [[unroll]] for (int i = 0; i < high.length(); i++) {
            high[i] = HIGH_PART(scaled[i]);
        }
        coopMatStore(HalfTile(high), exchange, state_place(HIGH, m * TILE_M, n * TILE_N), STATE_PITCH, ROW_MAJOR);
        coopMatStore(HalfTile(scaled - high), exchange, state_place(LOW, m * TILE_M, n * TILE_N), STATE_PITCH,
                     ROW_MAJOR);
    }
}

// Replaces the f16 band with its terms of `keys S` and `queries S`.
void recall() {
    SumTile by_keys[TOKEN_ROWS][TILE_COLUMNS], by_queries[TOKEN_ROWS][TILE_COLUMNS];
    subgroup_shared_barrier();
    EACH(k, BAND_STEPS) EACH(n, TILE_COLUMNS) {
        RightTile band[2];
        EACH(part, 2) {
            coopMatLoad(band[part], exchange, state_place(part, k * TILE_K, n * TILE_N), STATE_PITCH, ROW_MAJOR);
        }
        EACH(m, TOKEN_ROWS) {
            by_keys[m][n] = multiply_add(keys[m][k], band, k == 0 ? SumTile(0) : by_keys[m][n]);
            by_queries[m][n] = multiply_add(queries[m][k], band, k == 0 ? SumTile(0) : by_queries[m][n]);
        }
    }
    subgroup_shared_barrier();
    EACH(m, TOKEN_ROWS) EACH(n, TILE_COLUMNS) {
        const uint place = SUBGROUP * REGION + tile_place(m, n);
        coopMatStore(by_keys[m][n], exchange, place, MATRIX_PITCH, ROW_MAJOR);
        coopMatStore(by_queries[m][n], exchange, place + MATRIX_SIZE, MATRIX_PITCH, ROW_MAJOR);
    }
}

vec4 sum_of_bands(uint place) {
    vec4 sum = vec4(0);
    EACH(band, SUBGROUPS) {
        sum += band_units[band] * uintBitsToFloat(exchange[band * REGION + place]);
    }
    return sum;
}

// What the error of a product with the state is proportional to, when the other operand's unit is 1.
float recall_scale() {
    float unit = 0;
    EACH(band, SUBGROUPS) {
        unit = max(unit, band_units[band]);
    }
    return RECALL_ERROR * MOST_UNITS * unit;
}

// Where the terms of R cancel, the token-by-token form loses as much. So R is scaled and judged by their sizes.
vec4 residual_size(uint n) {
    return abs(values[n]) + abs(recalled[n]);
}

void find_residuals(float key_unit) {
    float largest = 0;
    EACH(n, THREAD_VEC4S) {
        recalled[n] = key_unit * sum_of_bands(place_of(RESIDUAL_VEC4(n) % CHUNK_VEC4S));
        largest = max(largest, largest_of(residual_size(n)));
    }
    adapt_unit(own_residual_unit, largest);
    if (LANE == 0) {
        residual_units[SUBGROUP] = own_residual_unit;
    }
}

// Returns the unit that R is stored in. `recall_unit` is that of the error in `keys S`.
float convert_residuals(uint first, float recall_unit) {
    float unit = 0;
    EACH(subgroup, SUBGROUPS) {
        unit = max(unit, residual_units[subgroup]);
    }
    EACH(n, THREAD_VEC4S) {
        if (RESIDUAL_VEC4(n) < CHUNK_VEC4S) {
            const uint place = place_of(RESIDUAL_VEC4(n));
            uvec2 high, low;
            split_vec4((values[n] - recalled[n]) * inverse_of_unit(unit), high, low);
            residuals[place] = high;
            residuals[place + MATRIX_SIZE] = low;
            record_input(values[n]);
            check_precision(RESIDUALS, first, RESIDUAL_VEC4(n), residual_size(n), unit + recall_unit);
        }
    }
    return unit;
}

void begin_outputs(float query_unit) {
    EACH(n, THREAD_VEC4S) {
        pending_outputs[n] = query_unit * sum_of_bands(MATRIX_SIZE + place_of(OUTPUT_VEC4(n) % CHUNK_VEC4S));
    }
}

// `error_unit` is that of the error in both terms together.
void finish_outputs(uint first, float mixed_unit, float error_unit) {
    EACH(n, THREAD_VEC4S) {
        const uint vec = OUTPUT_VEC4(n);
        if (vec < CHUNK_VEC4S && first + token_of(vec) < args.tokens) {
            const vec4 outputs = pending_outputs[n] + mixed_unit * uintBitsToFloat(mixed[place_of(vec)]);
            store_f32x4(output_address(first + token_of(vec), column_of(vec)), outputs);
            check_finite(outputs);
            check_precision(OUTPUTS, first, vec, abs(outputs), error_unit);
        }
    }
}

// Adds `writes R` to the decayed state, and leaves `mixing R` for the next round.
void update(float written_unit) {
    RightTile right[TILE_COLUMNS][TOKEN_STEPS][2];
    EACH(n, TILE_COLUMNS) EACH(k, TOKEN_STEPS) EACH(part, 2) {
        coopMatLoad(right[n][k][part], residuals, part * MATRIX_SIZE + k * TILE_K * MATRIX_PITCH + n * TILE_N / 4,
                    MATRIX_PITCH, ROW_MAJOR);
    }
    EACH(n, TILE_COLUMNS) EACH(m, BAND_ROWS) {
        SumTile written = SumTile(0);
        EACH(k, TOKEN_STEPS) {
            written = multiply_add(writes[m][k], right[n][k], written);
        }
        state[m][n] = written * written_unit + (PER_CHANNEL ? state[m][n] * channel_decays[m] : state[m][n] * decay);
    }
    EACH(n, TILE_COLUMNS) {
        if (n % SUBGROUPS == SUBGROUP) {
            EACH(m, TOKEN_ROWS) {
                SumTile sum = SumTile(0);
                EACH(k, TOKEN_STEPS) {
                    sum = multiply_add(mixing[m][k], right[n][k], sum);
                }
                coopMatStore(sum, mixed, tile_place(m, n), MATRIX_PITCH, ROW_MAJOR);
            }
        }
    }
}

void main() {
    u64 chunk = chunk_address(0);
    fetch_operands(0, chunk);
    begin_checks();
    load_state();

    state_unit = own_residual_unit = unit_for(0);
    float mixed_unit = 0, output_error_unit = 0, state_error_unit = 0;
    uint first = 0;
    for (; first < args.tokens; first += CHUNK_TOKENS) {
        convert_state();
        take_operands();
        recall();
        chunk += first + CHUNK_TOKENS < args.tokens ? CHUNK_BYTES(HEAD_SIZE) : 0;
        fetch_operands(first + CHUNK_TOKENS, chunk);
        barrier();

        find_residuals(units.x);
        if (first > 0) {
            finish_outputs(first - CHUNK_TOKENS, mixed_unit, output_error_unit);
        }
        const float query_unit = units.y * inversesqrt(float(HEAD_SIZE)), state_scale = recall_scale();
        begin_outputs(query_unit);
        barrier();

        const float residual_unit = convert_residuals(first, units.x * state_scale);
        barrier();

        update(units.z * residual_unit);
        mixed_unit = units.w * residual_unit;
        output_error_unit = MOST_UNITS * mixed_unit + query_unit * state_scale;
        state_error_unit = max(state_error_unit * (PER_CHANNEL ? 1 : decay),
                               MOST_UNITS * units.z * (residual_unit + units.x * state_scale));
        check_unit(min(units.z, units.w) * residual_unit);
    }
    check_final_state(first, state_error_unit);
    barrier();
    finish_outputs(first - CHUNK_TOKENS, mixed_unit, output_error_unit);

    const bool redo = must_redo();
    if (THREAD < COLUMNS / DELTA_FLAG_COLUMNS) {
        store_u32(redo_flag_address(GROUP.x * COLUMNS + THREAD * DELTA_FLAG_COLUMNS), uint(redo));
    }
    if (subgroupAll(!redo)) {
        store_state();
    }
}
