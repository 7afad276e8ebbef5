// What the integer GEMM kernels share: the loop over K. Each step stages STEP_UNITS units of every row in shared
// memory as signed bytes, beside the matching activations and the factors of both. The next step's loads are in
// flight while the kernel multiplies. For each group, a result then gains
//
//   row's scale * token's scale * dot(row's codes, token's codes) - row's offset * token's sum
//
// A kernel first defines the slots that it takes, as ROW_CODE_SLOTS, TOKEN_CODE_SLOTS and RESULT_SLOTS, and after
// this file the functions that are only declared here.

// Where codes lie in a buffer; `run` counts within the step. Adding to the run, or a multiple of 4 to the row or
// the token, always adds the same to the slot. So a slot is written as a variable one plus a constant one, which
// drivers turn into one register and many immediate offsets.
uint row_slot(uint run, uint row);
uint token_slot(uint run, uint token);
void stage_run(uint slot, uvec4 codes);
void clear_sums();
void multiply_step(uint base);
void store_sums();

layout(constant_id = INT8_GROUP_RUNS_CONSTANT) const uint GROUP_RUNS = 1;
layout(constant_id = INT8_BUFFERS_CONSTANT) const uint BUFFERS = 1;
layout(constant_id = INT8_PREFETCHES_CONSTANT) const bool PREFETCHES = true;

// The first slots of a buffer's arrays, after the rows' codes. Factors are [group or unit][row or token].
const uint STEP_GROUPS = 2 * STEP_UNITS / GROUP_RUNS;
const uint TOKEN_CODES = ROW_CODE_SLOTS;
const uint ROW_SCALES = TOKEN_CODES + TOKEN_CODE_SLOTS;
const uint ROW_OFFSETS = ROW_SCALES + STEP_GROUPS * BLOCK_ROWS / 4;
const uint TOKEN_SUMS = ROW_OFFSETS + STEP_GROUPS * BLOCK_ROWS / 4;
const uint TOKEN_SCALES = TOKEN_SUMS + STEP_GROUPS * BLOCK_TOKENS / 4;
const uint BUFFER_SLOTS = ROW_SCALES + INT8_FACTOR_SLOTS(BLOCK_ROWS, BLOCK_TOKENS, STEP_UNITS, STEP_GROUPS);
shared uvec4 slots[BUFFERS * BUFFER_SLOTS > RESULT_SLOTS ? BUFFERS * BUFFER_SLOTS : RESULT_SLOTS];

// A thread loads the same unit of several rows, and the same 32 activations of several tokens.
const uint LINES_AT_ONCE = THREADS / STEP_UNITS;
const uint ROW_LOADS = (BLOCK_ROWS + LINES_AT_ONCE - 1) / LINES_AT_ONCE;
const uint TOKEN_LOADS = (BLOCK_TOKENS + LINES_AT_ONCE - 1) / LINES_AT_ONCE;
#define OWN_UNIT (THREAD % STEP_UNITS)

struct Activations {
    uvec4 codes[2];
    vec3 scale_and_sums;
};

Block block;
u64 rows[ROW_LOADS];
Raw raw[ROW_LOADS];
uint column_offsets[TOKEN_LOADS];
Activations activations[TOKEN_LOADS];

// The token's scale has room for the product with INT8_SUM_BIAS, so the bias cancels exactly.
float add_group(float sum, int biased, float row_scale, float token_scale) {
    precise float product = fma(intBitsToFloat(biased), token_scale, -INT8_SUM_BIAS * token_scale);
    precise float total = fma(product, row_scale, sum);
    return total;
}

// What a result column's sums are still to be multiplied by.
float column_scale_of(uint column) {
    return load_f32(MATMUL.input_columns + (column_offset_of(column) + MATMUL.padded_k + 12));
}

uint loaded_line(uint load) {
    return THREAD / STEP_UNITS + load * LINES_AT_ONCE;
}

bool loads_row(uint load) {
    return BLOCK_ROWS % LINES_AT_ONCE == 0 || loaded_line(load) < BLOCK_ROWS;
}

// Routed blocks are mostly empty. What is left in an unused token's place reaches only its own results.
bool loads_token(uint load) {
    return ROUTED ? loaded_line(load) < block.count
                  : BLOCK_TOKENS % LINES_AT_ONCE == 0 || loaded_line(load) < BLOCK_TOKENS;
}

// Blocks past the end of a row repeat its last unit, and meet the zeros that pad the activations.
uint unit_at(uint step) {
    const uint unit = step * STEP_UNITS + OWN_UNIT;
    return BLOCK_UNITS >= STEP_UNITS ? unit : min(unit, MATMUL.k / 32 - 1);
}

// Two neighbouring units hold two stretches of 32 neighbours: one each, or else one in each side. The thread of
// unit u loads the activations of the u-th stretch.
const uint RUNS_APART = RUN_DISTANCE == 1 ? 1 : 2;

uint first_run() {
    return RUN_DISTANCE == 1 ? 2 * OWN_UNIT : OWN_UNIT / 2 * 4 + OWN_UNIT % 2;
}

void load_row(uint load, uint step) {
    if (loads_row(load)) {
        raw[load] = load_unit(rows[load], unit_at(step), MATMUL.k);
    }
}

void load_step(uint step) {
    EACH_OF_4(load, ROW_LOADS, load_row(load, step))
    const uint stretch = run_of(step * STEP_UNITS + OWN_UNIT, OWN_UNIT % 2) / 2;
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        if (loads_token(i)) {
            const u64 codes = MATMUL.input_columns + (column_offsets[i] + 32 * stretch);
            const u64 factors = MATMUL.input_columns + (column_offsets[i] + MATMUL.padded_k + 16 * stretch);
            activations[i] = Activations(uvec4[](load_u32x4(codes), load_u32x4(codes + 16)), load_f32x4(factors).xyz);
        }
    }
}

void stage_factor(uint first_slot, uint load, float factor) {
    slots[first_slot + loaded_line(0) / 4 + load * (LINES_AT_ONCE / 4)][loaded_line(0) % 4] = floatBitsToUint(factor);
}

// Codes with a bias are below 128, so no byte carries into the next.
uvec4 centred(uvec4 codes) {
    return CODE_ZERO == 0 ? codes : (codes + (128u - CODE_ZERO) * 0x01010101u) ^ 0x80808080u;
}

void stage_row(uint base, uint load, uint step) {
    if (!loads_row(load)) {
        return;
    }
    const Unit unit = decode_unit(raw[load], unit_at(step));
    const uint slot = base + row_slot(first_run(), loaded_line(0));
    stage_run(slot + row_slot(0, load * LINES_AT_ONCE), centred(unit.codes[0]));
    stage_run(slot + row_slot(RUNS_APART, load * LINES_AT_ONCE), centred(unit.codes[1]));
    [[unroll]] for (uint i = 0; i < 2 / GROUP_RUNS; i++) {
        const uint side = GROUP_RUNS == 1 ? i : OWN_UNIT % 2;
        const uint group = base + (GROUP_RUNS == 1 ? first_run() + i * RUNS_APART : OWN_UNIT) * (BLOCK_ROWS / 4);
        stage_factor(group + ROW_SCALES, load, side == 0 ? unit.scale.x : unit.scale.y);
#ifdef HAS_OFFSETS
        stage_factor(group + ROW_OFFSETS, load, side == 0 ? unit.offset.x : unit.offset.y);
#endif
    }
}

void stage_token(uint base, uint load) {
    const Activations loaded = activations[load];
    const uint slot = base + token_slot(2 * OWN_UNIT, loaded_line(0));
    stage_run(slot + (TOKEN_CODES + token_slot(0, load * LINES_AT_ONCE)), loaded.codes[0]);
    stage_run(slot + (TOKEN_CODES + token_slot(1, load * LINES_AT_ONCE)), loaded.codes[1]);
    const float short_scale = uintBitsToFloat(floatBitsToUint(loaded.scale_and_sums.x) & ~3u); // see add_group
    stage_factor(base + OWN_UNIT * (BLOCK_TOKENS / 4) + TOKEN_SCALES, load, short_scale);
#ifdef HAS_OFFSETS
    const vec2 sums = loaded.scale_and_sums.yz;
    [[unroll]] for (uint i = 0; i < 2 / GROUP_RUNS; i++) {
        const uint group = base + (OWN_UNIT * (2 / GROUP_RUNS) + i) * (BLOCK_TOKENS / 4);
        stage_factor(group + TOKEN_SUMS, load, GROUP_RUNS == 1 ? sums[i] : sums.x + sums.y);
    }
#endif
}

void stage_step(uint base, uint step) {
    EACH_OF_4(load, ROW_LOADS, stage_row(base, load, step))
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        if (loads_token(i)) {
            stage_token(base, i);
        }
    }
}

void main() {
    block = locate_block();
    if (block.count == 0) {
        return;
    }
    [[unroll]] for (uint i = 0; i < ROW_LOADS; i++) {
        rows[i] = weights_row(block.matrix, block.first_row + loaded_line(i));
    }
    [[unroll]] for (uint i = 0; i < TOKEN_LOADS; i++) {
        column_offsets[i] = column_offset_of(result_column_of(block, loaded_line(i)));
    }
    clear_sums();
    if (PREFETCHES && block.first_step < block.end_step) {
        load_step(block.first_step);
    }
    if (CODEBOOK_WORDS > 0) {
        share_codebook();
        barrier();
    }
    [[dont_unroll]] for (uint step = block.first_step; step < block.end_step; step++) {
        const uint base = step % BUFFERS * BUFFER_SLOTS;
        if (!PREFETCHES) {
            load_step(step);
        }
        stage_step(base, step);
        barrier();
        if (PREFETCHES && step + 1 < block.end_step) {
            load_step(step + 1);
        }
        multiply_step(base);
        if (BUFFERS == 1) {
            barrier();
        }
    }
    store_sums();
}
