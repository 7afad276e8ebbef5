// Carries a state through the prepared chunks; chunk.h gives the three matmuls. A workgroup takes COLUMNS
// value columns of one head, and each subgroup keeps a band of their key channels in f32.
// No loop is under a condition that differs between lanes: after one, NVIDIA's compiler tracks the active lanes
// through the whole kernel, which then takes twice as long.
// A workgroup that cannot vouch for its results leaves its state as it was, and flags its columns for delta_tokens.
// Built again as delta_scan_compact, with COMPACT defined.
#version 460
#include "ops/delta/delta.h"
#define ARGUMENTS delta_arguments
#include "kernel/glsl/kernel.glsl"

#include "kernel/glsl/coopmat.glsl"
#include "ops/delta/operands.glsl"

#include "ops/delta/chunk.glsl"

layout(constant_id = DELTA_COLUMNS_CONSTANT) const uint COLUMNS = 16;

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

const uint MATRIX_PITCH = SCAN_MATRIX_PITCH(ROW_VEC4S);
const uint MATRIX_SIZE = CHUNK_TOKENS * MATRIX_PITCH;
#ifdef COMPACT
const uint REGION = COMPACT_REGION(BAND, MATRIX_PITCH);
const uint EXCHANGE_SIZE = COMPACT_EXCHANGE(HEAD_SIZE, COLUMNS, MATRIX_PITCH);
#else
const uint STATE_PITCH = SCAN_STATE_PITCH(COLUMNS);
const uint REGION = SCAN_REGION(BAND * STATE_PITCH, MATRIX_SIZE);
const uint EXCHANGE_SIZE = SUBGROUPS * REGION;
#endif

// The state in two f16 parts, and the products `keys S` and `queries S`. At the end each subgroup has a region of
// it for its band in f32, for check_final_state.
shared uvec4 exchange[EXCHANGE_SIZE];
shared uvec2 residuals[2 * MATRIX_SIZE]; // R in two f16 parts
shared uvec4 mixed[MATRIX_SIZE];         // mixing R
shared float band_units[SUBGROUPS];      // of a subgroup's terms
shared float residual_units[SUBGROUPS];  // for a subgroup's vec4s of R

float decay, state_unit, own_residual_unit;
vec4 units; // of keys, queries, writes and mixing
vec4 values[THREAD_VEC4S];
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

// The product of two split operands, without low times low.
SumTile multiply_add(LeftTile left[2], RightTile right[2], SumTile sum) {
    sum = coopMatMulAdd(left[LOW], right[HIGH], sum);
    sum = coopMatMulAdd(left[HIGH], right[LOW], sum);
    return coopMatMulAdd(left[HIGH], right[HIGH], sum);
}

// The product of a row of tiles and a column of them, over the side of a block.
SumTile multiply_block(LeftTile left[TOKEN_STEPS][2], RightTile right[TOKEN_STEPS][2]) {
    SumTile sum = SumTile(0);
    EACH(k, TOKEN_STEPS) {
        sum = multiply_add(left[k], right[k], sum);
    }
    return sum;
}

// Past the last token the values repeat its row, which `mixing` and `writes` multiply by zero.
vec4 load_values(uint first, uint n) {
    const uint vec = RESIDUAL_VEC4(n) % CHUNK_VEC4S;
    return load_f32x4(value_address(min(first + token_of(vec), args.tokens - 1), column_of(vec)));
}

// The two builds differ in where they keep the state, and in when they load a chunk's tiles. Each defines these.
void load_state();
void store_state();
SumTile band_tile(uint m, uint n);
float largest_in_band();                    // as far as this lane knows
void store_band();                          // in two f16 parts, in units of state_unit
void fetch_operands(uint first, u64 chunk); // of the chunk after the current one
void take_operands();                       // makes that one the current one
void recall();                              // works out `keys S` and `queries S`
vec4 sum_of_bands(uint place);              // a vec4 of those, one barrier later
void update(float written_unit);            // adds `writes R` to the decayed state, and leaves `mixing R`

#include "ops/delta/accuracy.glsl"
#ifdef COMPACT
#include "ops/delta/scan_compact.glsl"
#else
#include "ops/delta/scan_prefetch.glsl"
#endif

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
    adapt_unit(state_unit, largest_in_band());
    if (LANE == 0) {
        band_units[SUBGROUP] = state_unit;
    }
    store_band();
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
