// Where the delta net's operands are, and the arithmetic of their fused parts. A workgroup serves one head of one sequence.

#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/quirks.glsl"

layout(constant_id = DELTA_HEAD_SIZE_CONSTANT) const uint HEAD_SIZE = 128;
layout(constant_id = DELTA_PER_CHANNEL_CONSTANT) const bool PER_CHANNEL = false; // a gate for each key channel (KDA)
layout(constant_id = DELTA_ALIGNED_CONSTANT) const bool ALIGNED = true; // every row starts at a multiple of 16 bytes
layout(constant_id = DELTA_MODES_CONSTANT) const uint FIXED_MODES = 0;
layout(constant_id = DELTA_BLOCK_CONSTANT) const uint FIXED_BLOCK = 0;
const bool IS_ONE_TOKEN = FIXED_BLOCK == 1;
const uint VEC4S = HEAD_SIZE / 4;
// A vector of decays leaves fewer registers, so where that would spill, operands are loaded just before their use.
const bool LOADS_LATE = (QUIRKS & (PER_CHANNEL ? QUIRK_SPILLS_READILY : 0u)) != 0;

#define HEAD GROUP.y
#define SEQUENCE GROUP.z
#define TOKENS (IS_ONE_TOKEN ? 1 : args.tokens)

vec4 load_vec4(u64 address) {
    if (ALIGNED) {
        return load_f32x4(address);
    }
    return vec4(load_f32(address), load_f32(address + 4), load_f32(address + 8), load_f32(address + 12));
}

void store_vec4(u64 address, vec4 value) {
    if (ALIGNED) {
        store_f32x4(address, value);
    } else {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            store_f32(address + 4 * i, value[i]);
        }
    }
}

bool has_mode(uint mode) {
    return ((FIXED_BLOCK > 0 ? FIXED_MODES : args.modes & ~DELTA_CONVOLVES) & mode) != 0;
}

// A device's exp may lean to one side by an ulp or two, which thousands of weak gates would add up.
float decay_of(float gate, float bias, float scale) {
    precise float g = has_mode(DELTA_RAW_GATE) ? scale * softplus(gate + bias) : gate;
    precise float series = fma(g, fma(g, fma(g, fma(g, 1.0 / 24, 1.0 / 6), 0.5), 1.0), 1.0);
    return abs(g) < 1.0 / 32 ? series : exp(g);
}

// Dividing before the sum keeps it finite whenever each square is, as on ggml's CPU, which sums in double.
// fusions.c sees to it that the epsilon swamps whatever underflows.
float share_of_mean_square(vec4 values) {
    precise vec4 shares = values * (1.0 / HEAD_SIZE);
    precise float sum = fma(shares.x, values.x, fma(shares.y, values.y, fma(shares.z, values.z, shares.w * values.w)));
    return sum;
}

u64 first_row_address(delta_vectors vectors, uint head, uint sequence) {
    return vectors.address + head * vectors.head_stride + sequence * vectors.sequence_stride;
}

u64 value_address(uint token, uint column) {
    return first_row_address(args.values, HEAD, SEQUENCE) + token * args.values.token_stride + 4 * column;
}

// The index of a token's row in the packed operands: gates, betas and outputs.
u64 packed_row(uint token) {
    return u64(SEQUENCE * args.sequence_tokens + token) * args.heads + HEAD;
}

u64 output_address(uint token, uint column) {
    return args.outputs + 4 * (packed_row(token) * HEAD_SIZE + column);
}

// A state holds one packed row of key channels for each value column.
u64 offset_in_state(uint column, uint channel) {
    return 4 * (u64(HEAD) * (HEAD_SIZE * HEAD_SIZE) + (column * HEAD_SIZE + channel));
}

// `poison` is to be added to the state: zero, or NaN if the sequence names a row outside the cache.
u64 initial_state_address(out float poison) {
    const uint row = has_mode(DELTA_ROWS) ? load_u32(args.rows + 4 * u64(SEQUENCE)) : SEQUENCE;
    poison = row < args.state_count ? 0 : NOT_A_NUMBER;
    return args.states + min(row, args.state_count - 1) * args.state_stride;
}

u64 redo_flag_address(uint column) {
    return args.redo_flags + 4 * u64(((SEQUENCE * args.heads + HEAD) * HEAD_SIZE + column) / DELTA_FLAG_COLUMNS);
}

u64 snapshot_address(uint slot) {
    return args.snapshots + slot * args.slot_stride + SEQUENCE * args.snapshot_stride;
}
