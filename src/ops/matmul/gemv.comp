#version 460
// Products with a few columns, bound by reading the weights. A team of threads shares ROWS rows, each thread
// taking every TEAM-th piece of them. The order of a sum depends on TEAM alone, so a column gets the same bits
// whatever ROWS and TOKENS are.
#include "ops/matmul/matmul.glsl"
#include "kernel/formats/format.glsl"
#include "ops/matmul/gemv_top_k.glsl"
#include "kernel/glsl/index_report.glsl"

layout(constant_id = 4) const uint TEAM = 32; // a power of two
layout(constant_id = 5) const uint ROWS = 4;  // a power of two
layout(constant_id = 6) const uint TOKENS = 1;
layout(constant_id = GEMV_PASSES_CONSTANT) const uint PASSES = 1; // over further rows, which share the set-up
// Above 1, a workgroup takes the same rows of all the experts that a token uses, and stores their weighted sum.
layout(constant_id = GEMV_SLOTS_CONSTANT) const uint SLOTS = 1;

const uint SLOT_THREADS = THREADS / SLOTS;
#define SLOT (SLOTS > 1 ? THREAD / SLOT_THREADS : 0)
#define SLOT_THREAD (SLOTS > 1 ? THREAD % SLOT_THREADS : THREAD)
const uint PASS_ROWS = SLOT_THREADS / TEAM * ROWS;

const uint TOKEN_SLOTS = TOKENS > 4 ? 8 : TOKENS > 2 ? 4 : TOKENS;
const uint SUMS = ROWS * TOKEN_SLOTS;

u64 rows[ROWS];
float sums[SUMS]; // [token][row]

// One rounding, and no regrouping by the compiler.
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

// Weights may be asked for a step early, so that they arrive during the feeding or the last pass's sums.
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

shared float subgroup_sums[PASSES > 1 ? 2 : 1][SUBGROUPS][SUMS]; // passes take turns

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
           first_row_of(pass) + index % ROWS < args.m;
}

float own_addends[SUMS_A_LANE];

// Early, so that they arrive during the sums.
void fetch_addends(uint first_column, uint column_count, uint pass) {
    [[unroll]] for (uint i = 0; i < SUMS_A_LANE; i++) {
        const uint index = FIRST_LANE_SUM + i;
        own_addends[i] = !ROUTED && args.addend != 0 && stores_sum(column_count, pass, index)
                             ? load_f32(addend_address(first_column + index / ROWS, first_row_of(pass) + index % ROWS))
                             : 0;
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
            sum += own_addends[i];
            store_f32(result_address(0, first_column + index / ROWS, first_row_of(pass) + index % ROWS), sum);
        }
    }
}

#include "ops/matmul/gemv_combine.glsl"

uint expert_of(uint column) {
    const u64 ids = args.ids + column / args.used * args.id_stride[1];
    return PICKED_LOGITS > 0 ? pick_expert(ids, args.experts, column % args.used)
                             : load_u32(ids + column % args.used * args.id_stride[0]);
}

void main() {
    uint first_column = COLUMN_BLOCK * SLOTS + SLOT, column_count = 1;
    bool has_matrix = true;
    u64 matrix;
    if (ROUTED) {
        const uint expert = expert_of(first_column);
        has_matrix = expert < args.experts;
        matrix = matrix_of_expert(has_matrix ? expert : 0);
        if (!has_matrix && int(expert) != -1) {
            report_index(args.index_report, expert, args.experts);
        }
    } else {
        first_column = GROUP.z * args.tokens + COLUMN_BLOCK * TOKENS;
        column_count = min(TOKENS, args.tokens - COLUMN_BLOCK * TOKENS);
        matrix = matrix_of_group(GROUP.z);
    }
    [[unroll]] for (uint token = 0; token < TOKENS; token++) {
        columns[token] = args.columns + input_column_of(first_column + min(token, column_count - 1)) * args.column_stride;
    }
    open_rows(matrix, 0);
    if (FUSES_PROLOGUE) {
        run_prologue();
    }
    [[dont_unroll]] for (uint pass = 0; pass < PASSES; pass++) {
        if (SLOTS > 1) {
            fetch_slot_operands(pass);
        } else {
            fetch_addends(first_column, column_count, pass);
        }
        accumulate(has_matrix ? piece_count() : 0);
        if (pass + 1 < PASSES) {
            open_rows(matrix, pass + 1);
        }
        if (SLOTS > 1) {
            add_slots_and_store(pass);
        } else {
            add_and_store(first_column, column_count, pass);
        }
    }
}
