// Where gemv.comp finds its input, in a layout of convert_input.h: in memory or, if the kernel runs the prologue
// itself, in shared memory, where its workgroup computes a column for each token or slot.

// Only a kernel that runs the prologue is built for the length of its columns.
layout(constant_id = GEMV_K_CONSTANT) const uint OWN_K = 0;
// The input is f32 and not int8 for float weights, and for a node that forbids 8-bit activations.
layout(constant_id = GEMV_FLOAT_INPUT_CONSTANT) const bool FLOAT_INPUT = false;

const bool FUSES_PROLOGUE = OWN_K > 0;
const uint OWN_COLUMNS = SLOTS * TOKENS;
const uint OWN_RUNS = FUSES_PROLOGUE ? GEMV_COLUMN_RUNS(OWN_K, OWN_COLUMNS, SUBGROUP_SIZE / 4) : 2;
#define INPUT_K (FUSES_PROLOGUE ? OWN_K : MATMUL.k)
#define COLUMNS OWN_COLUMNS
// With several vec4s for each thread, doing without the checks takes NVIDIA's compiler more registers.
#define FILLS_THREADS (FUSES_PROLOGUE && OWN_K == 16 * OWN_RUNS && OWN_COLUMNS * OWN_K == 4 * THREADS)
#define COLUMN_RUNS OWN_RUNS
#include "kernel/formats/runs.glsl"
#include "ops/matmul/prologue.glsl"

// Floats lie in order. Bytes lie as [column][side][unit], and the scales and sums as a vec4 for each unit.
const uint OWN_UNITS = OWN_RUNS / 2;
shared uvec4 own_chunks[COLUMNS * OWN_RUNS * (FLOAT_INPUT ? 4 : 1)];
shared vec4 own_scales[FLOAT_INPUT ? 1 : COLUMNS * OWN_UNITS];

uint input_column(uint column) {
    if (GROUPED || (ROUTED && DIVIDES)) {
        return input_column_of(result_column(column));
    }
    return ROUTED && SLOTS == 1 ? ROUTED_TOKEN * MATMUL.input_slots + min(ROUTED_SLOT, MATMUL.input_slots - 1)
                                : result_column(column);
}

u64 column_address(uint column) {
    return MATMUL.input_columns + u64(input_column(column)) * MATMUL.input_stride;
}

vec4 load_values(uint column, uint first) {
    return load_f32x4(column_address(column) + readable(first) * 4);
}

vec4 load_gates(uint column, uint first) {
    return load_f32x4(column_address(column) + args.gate_distance + readable(first) * 4);
}

void share_bytes(uint i) {
    const float peak = peak_of_run(peak_bits(kept[i]));
    int total = 0;
    const uint word = quantise_vec4(kept[i], peak, total);
    const vec2 scale_and_sum = scale_and_sum_of_run(peak, total);
    const uvec2 place = place_of_run(kept_place(i) / 16, RUN_DISTANCE);
    const uint unit = kept_column(i) * OWN_UNITS + place.x, chunk = unit + (kept_column(i) + place.y) * OWN_UNITS;
    if (is_inside(kept_place(i))) {
        own_chunks[chunk][THREAD % 4] = word;
        if (THREAD % 4 == 0) {
            own_scales[unit][2 * place.y] = scale_and_sum.x;
            own_scales[unit][2 * place.y + 1] = scale_and_sum.y;
        }
    }
}

// The caller passes a barrier before the columns are read.
void run_prologue() {
    keep_input(0);
    if (subgroup_has_runs()) {
        [[unroll]] for (uint i = 0; i < KEPT; i++) {
            if (!FLOAT_INPUT) {
                share_bytes(i);
            } else if (is_inside(kept_place(i))) {
                own_chunks[4 * kept_column(i) * OWN_RUNS + kept_place(i) / 4] = floatBitsToUint(kept[i]);
            }
        }
    }
}

u64 columns[TOKENS];

void open_columns() {
    [[unroll]] for (uint token = 0; token < TOKENS; token++) {
        columns[token] = column_address(SLOT + token);
    }
}

vec4 column_vec4(uint token, uint index) {
    return FUSES_PROLOGUE ? uintBitsToFloat(own_chunks[4 * (SLOT + token) * OWN_RUNS + index])
                          : load_f32x4(columns[token] + u64(index) * 16);
}

ivec4 column_bytes(uint token, uint unit, uint side) {
    return ivec4(FUSES_PROLOGUE ? own_chunks[(2 * (SLOT + token) + side) * OWN_UNITS + unit]
                                : load_u32x4(columns[token] + (side * (MATMUL.padded_k / 2) + unit * 16)));
}

// The scale and the sum of each of a unit's runs.
vec4 column_scales(uint token, uint unit) {
    return FUSES_PROLOGUE ? own_scales[(SLOT + token) * OWN_UNITS + unit]
                          : load_f32x4(columns[token] + (MATMUL.padded_k + unit * 16));
}
