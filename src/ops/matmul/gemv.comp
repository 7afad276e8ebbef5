#version 460
// Matmuls with a few columns, which are bound by reading the weights. A team of threads shares ROWS rows, each
// thread taking every TEAM-th piece of them. The order of a sum depends on TEAM alone, so a column gets the same
// bits whatever ROWS and TOKENS are.
// Built optimised.
#include "ops/matmul/gemv.h"
#include "ops/matmul/routing.h"
#define ARGUMENTS gemv_arguments
#include "ops/matmul/matmul.glsl"
#define SHARED_CODEBOOK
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
// A workgroup takes a tile of up to TOKENS pairs that use one expert (routing.h), and decodes its weights once for all.
layout(constant_id = GEMV_GROUPED_CONSTANT) const bool GROUPED = false;
// Only several dense matrices, or inputs that some of a token's slots share, take divisions to find. The kernel's time is
// mostly that of its instructions, and these would come before its first load.
layout(constant_id = GEMV_DIVIDES_CONSTANT) const bool DIVIDES = false;
// With a GLU, a team's rows come in pairs: one of the weights, and the same one of the gate's.
layout(constant_id = GEMV_GLU_CONSTANT) const uint EPILOGUE_GLU = NO_GLU;

const uint SIDES = EPILOGUE_GLU == NO_GLU ? 1 : 2;
const uint SLOT_THREADS = THREADS / SLOTS;
#define SLOT (SLOTS > 1 ? THREAD / SLOT_THREADS : 0)
#define SLOT_THREAD (SLOTS > 1 ? THREAD % SLOT_THREADS : THREAD)
// Of a routed matmul that is not grouped.
#define ROUTED_SLOT (SLOTS > 1 ? SLOT : GROUP.y)
#define ROUTED_TOKEN GROUP.z
const uint PASS_ROWS = SLOT_THREADS / TEAM * (ROWS / SIDES); // of the result

const uint TOKEN_SLOTS = TOKENS > 4 ? 8 : TOKENS > 2 ? 4 : TOKENS;
const uint SUMS = ROWS * TOKEN_SLOTS;

uint first_column, column_count; // of the workgroup's results or, if grouped, of its pairs
u64 rows[ROWS];
float sums[SUMS]; // [token][row]

// Columns past the workgroup's last repeat it.
uint result_column(uint column) {
    const uint index = first_column + (TOKENS > 1 ? min(column, column_count - 1) : SLOTS > 1 ? column : 0);
    return GROUPED ? load_u32(args.ids_or_scores + (args.id_stride[0] + index * 4)) : index;
}

// Most tiles are not full, and an odd batch lacks the last token.
bool takes_token(uint token) {
    return token < (GROUPED ? 1 : TOKENS > 2 ? TOKENS - 1 : TOKENS) || token < column_count;
}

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

// Weights may be asked for a piece early, so that they arrive during the prologue, the last pass's sums or the piece
// before. Loads that outlast a turn of the loop take registers, and so leave room for fewer workgroups. Where a thread
// has few pieces, only its first is therefore early, and not even that one if there are several and they are large.
const uint FEW_PIECES = 4;

bool has_few_pieces() {
    return FUSES_PROLOGUE && piece_count() <= FEW_PIECES * TEAM;
}

bool loads_first_piece_early() {
    return has_few_pieces() ? piece_count() <= TEAM || !PIECES_ARE_LARGE : FUSES_PROLOGUE || PASSES > 1;
}

uint first_row_of(uint pass) {
    return (ROW_BLOCK * PASSES + pass) * PASS_ROWS + SLOT_THREAD / TEAM * (ROWS / SIDES);
}

void open_rows(u64 matrix, uint pass) {
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        rows[row] = row_of(matrix, first_row_of(pass) + row / SIDES) + row % SIDES * args.gate_distance;
    }
    if (loads_first_piece_early()) {
        load_pieces(min(THREAD % TEAM, piece_count() - 1));
    }
}

void accumulate(uint pieces) {
    [[unroll]] for (uint i = 0; i < SUMS; i++) {
        sums[i] = 0;
    }
    uint piece = THREAD % TEAM;
    if (has_few_pieces() && loads_first_piece_early()) {
        if (piece < pieces) {
            add_pieces(piece);
        }
        if (piece_count() <= TEAM) {
            return;
        }
        piece += TEAM;
    }
    const bool loads_ahead = !has_few_pieces() && loads_first_piece_early();
    for (; piece < pieces; piece += TEAM) {
        if (!loads_ahead) {
            load_pieces(piece);
        }
        add_pieces(piece);
        if (loads_ahead && piece + TEAM < pieces) {
            load_pieces(piece + TEAM);
        }
    }
}

const uint TEAM_LANES = TEAM < SUBGROUP_SIZE ? TEAM : SUBGROUP_SIZE;
const uint TEAM_SUBGROUPS = TEAM / TEAM_LANES;
const uint SUMS_A_LANE = SUMS / SIDES > TEAM_LANES ? SUMS / TEAM_LANES : SIDES;
const uint LANES_A_SUM = TEAM_LANES * SUMS_A_LANE / SUMS;

shared float subgroup_sums[GEMV_SUM_COPIES(PASSES)][TEAM_SUBGROUPS > 1 ? SUBGROUPS : 1][SUMS];

// A butterfly in which partners trade halves of their lists, so that it takes about one shuffle for each sum.
// A lane ends up with the SUMS_A_LANE totals from FIRST_LANE_SUM on.
#define FIRST_LANE_SUM (LANE % TEAM_LANES / LANES_A_SUM * SUMS_A_LANE)
void add_across_lanes() {
    [[unroll]] for (uint stage = 1; stage <= 7; stage++) {
        const uint distance = TEAM_LANES >> stage, kept = SUMS >> stage;
        const bool upper = (LANE & distance) != 0;
        [[unroll]] for (uint i = 0; i < (SUMS / 2 > SIDES ? SUMS / 2 : SIDES); i++) {
            if (distance > 0 && kept < SIDES && i < SIDES) {
                sums[i] += subgroupShuffleXor(sums[i], distance);
            } else if (distance > 0 && i < kept) {
                const float low = sums[i], high = sums[i + kept];
                sums[i] = (upper ? high : low) + subgroupShuffleXor(upper ? low : high, distance);
            }
        }
    }
}

// Where the lane's i-th sum belongs.
ChainPlace place_of_sum(uint i, uint expert, uint pass) {
    const uint index = FIRST_LANE_SUM + i;
    return ChainPlace(1, MATMUL.m, result_column(index / ROWS), first_row_of(pass) + index % ROWS / SIDES, expert);
}

// The first subgroup of a team stores its totals.
bool stores_sum(uint i, ChainPlace place) {
    return THREAD % TEAM < TEAM_LANES && LANE % LANES_A_SUM == 0 && (FIRST_LANE_SUM + i) / ROWS < column_count &&
           place.row < MATMUL.m;
}

float own_operands[SUMS_A_LANE][epilogue_length > 0 ? epilogue_length : 1];

// The epilogue's operands are loaded early, so that they arrive during the sums.
void load_operands(uint expert, uint pass) {
    [[unroll]] for (uint i = 0; i < SUMS_A_LANE; i++) {
        const ChainPlace place = place_of_sum(i, expert, pass);
        [[unroll]] for (uint step = 0; step < epilogue_length; step++) {
            const uint kind = epilogue_step(step);
            const u64 operand = args.epilogue.operands[STEP_OPERAND(kind) + i % SIDES * EPILOGUE_GATE_OPERANDS];
            own_operands[i][step] = stores_sum(i, place) ? load_step_operand(STEP_BROADCAST(kind), operand, place).x : 0;
        }
    }
}

float finish_sum(uint i, uint pass) {
    precise float sum = sums[i];
    [[unroll]] for (uint other = 1; other < TEAM_SUBGROUPS; other++) {
        sum += subgroup_sums[pass % 2][SUBGROUP + other][FIRST_LANE_SUM + i];
    }
    float gate = 1;
    [[unroll]] for (uint step = 0; step < epilogue_length; step++) {
        sum = epilogue_apply(step, sum, own_operands[i][step], gate);
    }
    return sum;
}

void add_and_store(uint pass) {
    add_across_lanes();
    if (TEAM_SUBGROUPS > 1) {
        [[unroll]] for (uint i = 0; i < SUMS_A_LANE; i++) {
            if (LANE % LANES_A_SUM == 0) {
                subgroup_sums[pass % 2][SUBGROUP][FIRST_LANE_SUM + i] = sums[i];
            }
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < SUMS_A_LANE; i += SIDES) {
        const ChainPlace place = place_of_sum(i, NO_EXPERT, pass);
        if (stores_sum(i, place)) {
            vec2 sides;
            [[unroll]] for (uint side = 0; side < SIDES; side++) {
                sides[side] = finish_sum(i + side, pass);
            }
            const float alpha = args.epilogue.parameters[0], limit = args.epilogue.parameters[1];
            store_f32(result_address(place.column, place.row),
                      SIDES == 1 ? sides.x : gated_linear_unit(EPILOGUE_GLU, sides.y, sides.x, alpha, limit));
        }
    }
}

uint load_id(uint token, uint slot) {
    return load_u32(args.ids_or_scores + (token * args.id_stride[1] + slot * args.id_stride[0]));
}

#include "ops/matmul/gemv_combine.glsl"

// The whole workgroup calls it.
uint find_expert(uint token, uint slot) {
    if (LANE_SCORES == 0) {
        const uint id = load_id(token, slot);
        if (id >= MATMUL.matrices && int(id) != -1) {
            report_index(args.report_or_biases, id, MATMUL.matrices);
        }
        return id < MATMUL.matrices ? id : NO_EXPERT;
    }
    if (SUBGROUP == 0) {
        pick_expert(args.ids_or_scores + token * args.id_stride[1], args.report_or_biases, MATMUL.matrices, slot);
    }
    barrier();
    return picked_expert;
}

void main() {
    uint expert = NO_EXPERT;
    u64 matrix;
    if (GROUPED) {
        const uvec4 tile = load_u32x4(args.ids_or_scores + COLUMN_BLOCK * ROUTING_TILE_BYTES);
        first_column = tile.y;
        column_count = tile.z;
        if (column_count == 0) {
            return;
        }
        expert = tile.x < MATMUL.matrices ? tile.x : NO_EXPERT;
        matrix = matrix_of_expert(min(tile.x, MATMUL.matrices - 1));
    } else if (ROUTED) {
        first_column = SLOTS > 1 ? ROUTED_TOKEN * SLOTS : ROUTED_TOKEN * MATMUL.used + ROUTED_SLOT;
        column_count = SLOTS;
        expert = find_expert(ROUTED_TOKEN, ROUTED_SLOT);
        matrix = matrix_of_expert(expert == NO_EXPERT ? 0 : expert);
    } else {
        first_column = (DIVIDES ? GROUP.z * MATMUL.tokens : 0) + COLUMN_BLOCK * TOKENS;
        column_count = TOKENS > 1 ? min(TOKENS, MATMUL.tokens - COLUMN_BLOCK * TOKENS) : 1;
        matrix = DIVIDES ? matrix_of_group(GROUP.z) : MATMUL.weights;
    }
    open_columns();
    open_rows(matrix, 0);
    share_codebook();
    if (FUSES_PROLOGUE) {
        run_prologue();
    }
    if (FUSES_PROLOGUE || CODEBOOK_WORDS > 0) {
        barrier();
    }
    [[dont_unroll]] for (uint pass = 0; pass < PASSES; pass++) {
        if (SLOTS > 1) {
            load_combine_operands(pass);
        } else {
            load_operands(expert, pass);
        }
        accumulate(ROUTED && expert == NO_EXPERT ? 0 : piece_count());
        if (pass + 1 < PASSES) {
            open_rows(matrix, pass + 1);
        }
        if (SLOTS > 1) {
            combine_and_store(pass);
        } else {
            add_and_store(pass);
        }
        if (PASSES == 1) {
            break; // or Mesa keeps the loop, and with it two more copies of the early loads
        }
    }
}
