// Where gemv.comp finds its activations, in a form of convert_input.h: in memory or, if it feeds itself, in the
// column for each slot that its workgroup computes into shared memory.
#define COLUMN_THREADS SLOT_THREADS
#define COLUMN_THREAD SLOT_THREAD
#include "ops/matmul/prologue.glsl"

// f32 and not bytes: for float weights, and for a node that forbids 8-bit activations.
layout(constant_id = 7) const bool FLOAT_COLUMNS = false;
const bool FUSES_PROLOGUE = KEPT > 0;

u64 columns[TOKENS];

const uint OWN_QUADS = FUSES_PROLOGUE ? KEPT * THREADS : 4;
shared uvec4 own_column[FLOAT_COLUMNS ? OWN_QUADS : OWN_QUADS / 4];
shared vec2 own_scales[FLOAT_COLUMNS ? 1 : OWN_QUADS / 4];
#define FIRST_OWN_RUN (SLOT * (KEPT * SLOT_THREADS / 4))

vec4 load_values(uint first) {
    return load_f32x4(columns[0] + min(first, args.k - 4) * 4);
}

vec4 load_gates(uint first) {
    return load_f32x4(columns[0] + args.gate_distance + min(first, args.k - 4) * 4);
}

void run_prologue() {
    keep_activations(0);
    [[unroll]] for (uint quad = 0; quad < KEPT; quad++) {
        const uint index = 4 * FIRST_OWN_RUN + kept_place(quad) / 4;
        if (FLOAT_COLUMNS) {
            own_column[index] = floatBitsToUint(kept[quad]);
        } else {
            vec2 scale_and_sum;
            own_column[index / 4][index % 4] = quantise_quad(kept[quad], scale_and_sum);
            if (index % 4 == 0) {
                own_scales[index / 4] = scale_and_sum;
            }
        }
    }
    barrier();
}

// Four floats, or the bytes of a run.
uvec4 column_chunk(uint token, uint chunk) {
    return FUSES_PROLOGUE ? own_column[FIRST_OWN_RUN * (FLOAT_COLUMNS ? 4 : 1) + chunk]
                        : load_u32x4(columns[token] + u64(chunk) * 16);
}

vec2 column_scale_and_sum(uint token, uint run) {
    return FUSES_PROLOGUE ? own_scales[FIRST_OWN_RUN + run] : load_f32x2(columns[token] + (args.padded_k + run * 8));
}
