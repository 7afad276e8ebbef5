#version 460
// Matmuls with a few columns, which are bound by reading the weights. A team of threads shares ROWS rows, each
// thread taking every TEAM-th piece of them. The order of a sum depends on TEAM alone, so a column gets the same
// bits whatever ROWS and TOKENS are.
// Built again as gemv_chained, with PROLOGUE_HAS_CHAIN defined.
#include "ops/matmul/gemv.h"
#define ARGUMENTS gemv_arguments
#include "ops/matmul/matmul.glsl"
#include "kernel/formats/format.glsl"
#include "kernel/glsl/index_report.glsl"
#include "ops/matmul/gemv_top_k.glsl"

layout(constant_id = GEMV_TEAM_CONSTANT) const uint TEAM = 32; // a power of two
layout(constant_id = GEMV_ROWS_CONSTANT) const uint ROWS = 4;  // a power of two
layout(constant_id = GEMV_TOKENS_CONSTANT) const uint TOKENS = 1;
// A workgroup goes over further rows in further passes, which share its prologue.
layout(constant_id = GEMV_PASSES_CONSTANT) const uint PASSES = 1;
// Above 1, a workgroup takes the same rows of all the experts that a token uses, and runs the MoE combine.
layout(constant_id = GEMV_SLOTS_CONSTANT) const uint SLOTS = 1;

const uint SLOT_THREADS = THREADS / SLOTS;
#define SLOT (SLOTS > 1 ? THREAD / SLOT_THREADS : 0)
#define SLOT_THREAD (SLOTS > 1 ? THREAD % SLOT_THREADS : THREAD)
const uint PASS_ROWS = SLOT_THREADS / TEAM * ROWS;

const uint TOKEN_SLOTS = TOKENS > 4 ? 8 : TOKENS > 2 ? 4 : TOKENS;
const uint SUMS = ROWS * TOKEN_SLOTS;

u64 rows[ROWS];
float sums[SUMS]; // [token][row]

// This rounds once, and the compiler may not regroup it.
void add_product(uint sum, float a, float b) {
    precise float total = fma(a, b, sums[sum]);
    sums[sum] = total;
}

#include "ops/matmul/gemv_input.glsl"
#ifdef ELEMENT_BYTES
#include "ops/matmul/gemv_floats.glsl"
#else
#include "ops/matmul/gemv_blocks.glsl"
#endif

// Weights may be asked for a step early, so that they arrive during the prologue or the last pass's sums.
const bool LOADS_EARLY = FUSES_PROLOGUE ? true : PASSES > 1;

uint first_row_of(uint pass) {
    return (ROW_BLOCK * PASSES + pass) * PASS_ROWS + SLOT_THREAD / TEAM * ROWS;
}

void open_rows(u64 matrix, uint pass) {
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        rows[row] = row_of(matrix, first_row_of(pass) + row);
    }
    if (LOADS_EARLY) {
        load_pieces(min(THREAD % TEAM, piece_count() - 1));
    }
}

void accumulate(uint pieces) {
    [[unroll]] for (uint i = 0; i < SUMS; i++) {
        sums[i] = 0;
    }
    for (uint piece = THREAD % TEAM; piece < pieces; piece += TEAM) {
        if (!LOADS_EARLY) {
            load_pieces(piece);
        }
        add_pieces(piece);
        if (LOADS_EARLY && piece + TEAM < pieces) {
            load_pieces(piece + TEAM);
        }
    }
}

const uint TEAM_LANES = TEAM < SUBGROUP_SIZE ? TEAM : SUBGROUP_SIZE;
const uint TEAM_SUBGROUPS = TEAM / TEAM_LANES;
const uint SUMS_A_LANE = SUMS > TEAM_LANES ? SUMS / TEAM_LANES : 1;
const uint LANES_A_SUM = TEAM_LANES > SUMS ? TEAM_LANES / SUMS : 1;

shared float subgroup_sums[GEMV_SUM_COPIES(PASSES)][SUBGROUPS][SUMS];

// A butterfly in which partners trade halves of their lists, so that it takes about one shuffle for each sum.
// A lane ends up with the SUMS_A_LANE totals from FIRST_LANE_SUM on.
#define FIRST_LANE_SUM (LANE % TEAM_LANES / LANES_A_SUM * SUMS_A_LANE)
void add_across_lanes() {
    [[unroll]] for (uint stage = 1; stage <= 7; stage++) {
        const uint distance = TEAM_LANES >> stage, kept = SUMS >> stage;
        const bool upper = (LANE & distance) != 0;
        if (distance > 0 && kept == 0) {
            sums[0] += subgroupShuffleXor(sums[0], distance);
        } else if (distance > 0) {
            [[unroll]] for (uint i = 0; i < SUMS / 2; i++) {
                if (i < kept) {
                    const float low = sums[i], high = sums[i + kept];
                    sums[i] = (upper ? high : low) + subgroupShuffleXor(upper ? low : high, distance);
                }
            }
        }
    }
}

// The first subgroup of a team stores its totals.
bool stores_sum(uint column_count, uint pass, uint index) {
    return THREAD % TEAM < TEAM_LANES && LANE % LANES_A_SUM == 0 && index / ROWS < column_count &&
           first_row_of(pass) + index % ROWS < MATMUL.m;
}

float own_operands[SUMS_A_LANE][epilogue_length > 0 ? epilogue_length : 1];

// The epilogue's operands are loaded early, so that they arrive during the sums.
void load_operands(uint first_column, uint column_count, uint expert, uint pass) {
    [[unroll]] for (uint i = 0; i < SUMS_A_LANE; i++) {
        const uint index = FIRST_LANE_SUM + i;
        const ChainPlace place =
            ChainPlace(1, MATMUL.m, first_column + index / ROWS, first_row_of(pass) + index % ROWS, expert);
        [[unroll]] for (uint step = 0; step < epilogue_length; step++) {
            own_operands[i][step] = stores_sum(column_count, pass, index) ? epilogue_load(step, place).x : 0;
        }
    }
}

void add_and_store(uint first_column, uint column_count, uint pass) {
    add_across_lanes();
    if (TEAM_SUBGROUPS > 1) {
        [[unroll]] for (uint i = 0; i < SUMS_A_LANE; i++) {
            if (LANE % LANES_A_SUM == 0) {
                subgroup_sums[pass % 2][SUBGROUP][FIRST_LANE_SUM + i] = sums[i];
            }
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < SUMS_A_LANE; i++) {
        const uint index = FIRST_LANE_SUM + i;
        if (stores_sum(column_count, pass, index)) {
            precise float sum = sums[i];
            [[unroll]] for (uint other = 1; other < TEAM_SUBGROUPS; other++) {
                sum += subgroup_sums[pass % 2][SUBGROUP + other][index];
            }
            float gate = 1;
            [[unroll]] for (uint step = 0; step < epilogue_length; step++) {
                sum = epilogue_apply(step, sum, own_operands[i][step], gate);
            }
            store_f32(result_address(first_column + index / ROWS, first_row_of(pass) + index % ROWS), sum);
        }
    }
}

uint load_id(uint token, uint slot) {
    return load_u32(args.ids_or_logits + (token * args.id_stride[1] + slot * args.id_stride[0]));
}

#include "ops/matmul/gemv_combine.glsl"

uint expert_of(uint column) {
    return PICKED_LOGITS > 0 ? pick_expert(args.ids_or_logits, MATMUL.matrices, column)
                             : load_id(column / MATMUL.used, column % MATMUL.used);
}

void main() {
    uint first_column = COLUMN_BLOCK * SLOTS + SLOT, column_count = 1, expert = NO_EXPERT;
    bool has_matrix = true;
    u64 matrix;
    if (ROUTED) {
        expert = expert_of(first_column);
        has_matrix = expert < MATMUL.matrices;
        matrix = matrix_of_expert(has_matrix ? expert : 0);
        if (!has_matrix && int(expert) != -1) {
            report_index(args.index_report, expert, MATMUL.matrices);
        }
    } else {
        first_column = GROUP.z * MATMUL.tokens + COLUMN_BLOCK * TOKENS;
        column_count = min(TOKENS, MATMUL.tokens - COLUMN_BLOCK * TOKENS);
        matrix = matrix_of_group(GROUP.z);
    }
    [[unroll]] for (uint token = 0; token < TOKENS; token++) {
        const uint column = input_column_of(first_column + min(token, column_count - 1));
        columns[token] = MATMUL.input_columns + u64(column) * MATMUL.input_stride;
    }
    open_rows(matrix, 0);
    if (FUSES_PROLOGUE) {
        run_prologue(input_column_of(first_column));
    }
    [[dont_unroll]] for (uint pass = 0; pass < PASSES; pass++) {
        if (SLOTS > 1) {
            load_combine_operands(pass);
        } else {
            load_operands(first_column, column_count, has_matrix ? expert : NO_EXPERT, pass);
        }
        accumulate(has_matrix ? piece_count() : 0);
        if (pass + 1 < PASSES) {
            open_rows(matrix, pass + 1);
        }
        if (SLOTS > 1) {
            combine_and_store(pass);
        } else {
            add_and_store(first_column, column_count, pass);
        }
        if (PASSES == 1) {
            break; // or Mesa keeps the loop, and with it two more copies of the early loads
        }
    }
}
