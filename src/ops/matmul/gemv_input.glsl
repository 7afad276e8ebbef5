// Where gemv.comp finds its input, in a layout of convert_input.h: in memory or, if the kernel runs the prologue
// itself, in shared memory, where its workgroup computes a column for each slot.
#define COLUMN_THREADS SLOT_THREADS
#define COLUMN_THREAD SLOT_THREAD
#define INPUT_K MATMUL.k
#include "ops/matmul/prologue.glsl"

// The input is f32 and not int8 for float weights, and for a node that forbids 8-bit activations.
layout(constant_id = GEMV_FLOAT_INPUT_CONSTANT) const bool FLOAT_INPUT = false;
const bool FUSES_PROLOGUE = KEPT > 0;

u64 columns[TOKENS];

const uint OWN_VEC4S = FUSES_PROLOGUE ? KEPT * THREADS : 4;
shared uvec4 own_column[GEMV_INPUT_CHUNKS(FLOAT_INPUT, OWN_VEC4S)];
shared vec2 own_scales[GEMV_INPUT_SCALES(FLOAT_INPUT, OWN_VEC4S)];
#define FIRST_OWN_RUN (SLOT * (KEPT * SLOT_THREADS / 4))

vec4 load_values(uint first) {
    return load_f32x4(columns[0] + min(first, MATMUL.k - 4) * 4);
}

vec4 load_gates(uint first) {
    return load_f32x4(columns[0] + args.gate_distance + min(first, MATMUL.k - 4) * 4);
}

void run_prologue(uint column) {
    input_column = column;
    keep_input(0);
    [[unroll]] for (uint i = 0; i < KEPT; i++) {
        const uint index = 4 * FIRST_OWN_RUN + kept_place(i) / 4;
        if (FLOAT_INPUT) {
            own_column[index] = floatBitsToUint(kept[i]);
        } else {
            vec2 scale_and_sum;
            own_column[index / 4][index % 4] = quantise_vec4(kept[i], peak_bits(kept[i]), scale_and_sum);
            if (index % 4 == 0) {
                own_scales[index / 4] = scale_and_sum;
            }
        }
    }
    barrier();
}

// Four floats, or the bytes of a run.
uvec4 column_chunk(uint token, uint chunk) {
    return FUSES_PROLOGUE ? own_column[FIRST_OWN_RUN * (FLOAT_INPUT ? 4 : 1) + chunk]
                        : load_u32x4(columns[token] + u64(chunk) * 16);
}

vec2 column_scale_and_sum(uint token, uint run) {
    return FUSES_PROLOGUE ? own_scales[FIRST_OWN_RUN + run] : load_f32x2(columns[token] + (MATMUL.padded_k + run * 8));
}
