// The dispatches of a matmul. One whose converted input would not fit in its temporaries is done in pieces.
#include "ops/matmul/gemm_int8.h"
#include "ops/matmul/gemv.h"
#include "ops/matmul/kernels.h"
#include "ops/matmul/routing.h"
#include "shaders.h"

// A piece has at most so many pairs of slot and token, whose grouping then fits in MAX_ROUTING_BYTES.
#define MAX_PAIRS (512 * KIB)
#define MAX_ROUTING_BYTES (4 * MIB)

// A range of groups, or a range of tokens within one. A routed matmul is one group.
struct piece {
    uint64_t first_group, groups;
    uint64_t tokens;                   // in each group
    uint64_t first_token, token_count; // counted through all the groups
};

struct work {
    struct builder *builder;
    const struct matmul *matmul;
    const struct matmul_config *config;
    uint64_t groups, tokens;
    // These count columns. A token stores fewer than it has results if the epilogue combines them.
    uint64_t inputs_a_token, results_a_token, stored_a_token;
    struct range converted; // empty if the kernel reads the input where it is
    struct range routing;   // the tiles, then the pairs
    struct range partial_sums;
};

static bool groups_pairs(const struct work *work) {
    return work->matmul->ids && (work->config->is_gemm || work->config->is_grouped);
}

static uint64_t count_tiles(const struct work *work, uint64_t tokens) {
    return tokens * work->results_a_token / work->config->block_tokens +
           (uint64_t)work->matmul->weights->ne[2] + 1;
}

static uint32_t pairs_offset(const struct work *work, const struct piece *piece) {
    return (uint32_t)(ROUTING_TILE_BYTES * count_tiles(work, piece->tokens));
}

static struct range result_of(const struct work *work, const struct piece *piece) {
    const uint64_t token_bytes =
        sizeof(float) * work->stored_a_token * (uint64_t)work->matmul->weights->ne[1];
    return (struct range){value_address(work->matmul->result) + piece->first_token * token_bytes,
                          piece->token_count * token_bytes};
}

static epilogue_arguments bind_epilogue(const struct work *work, const struct piece *piece) {
    return epilogue_bind(work->builder, &work->matmul->epilogue, (uint64_t)work->matmul->weights->ne[1],
                         piece->first_token * work->stored_a_token,
                         piece->token_count * work->stored_a_token);
}

static uint64_t bind_ids(const struct work *work, const struct piece *piece) {
    const struct value *ids = work->matmul->ids;
    return bind_value(work->builder, ACCESS_READ, ids) + piece->first_token * ids->nb[1];
}

// Returns the distance from the weights to the gate's, if there is one.
static uint64_t bind_gate(const struct work *work) {
    const struct value *gate = work->matmul->epilogue.gate.weights;
    return gate ? bind_value(work->builder, ACCESS_READ, gate) - value_address(work->matmul->weights) : 0;
}

static matmul_arguments bind_matmul(const struct work *work, const struct piece *piece,
                                    struct range written) {
    const struct matmul *matmul = work->matmul;
    const struct value *weights = matmul->weights;
    return (matmul_arguments){.weights = bind_value(work->builder, ACCESS_READ, weights),
                              .row_stride = weights->nb[1],
                              .matrix_stride = {weights->nb[2], weights->nb[3]},
                              .codebook = matmul->format.codebook,
                              .input_columns = bind_range(work->builder, ACCESS_READ, work->converted),
                              .result = bind_range(work->builder, ACCESS_WRITE, written),
                              .input_stride = (u32)input_column_bytes(matmul, work->config->input_type),
                              .m = (u32)weights->ne[1],
                              .k = (u32)weights->ne[0],
                              .padded_k = (u32)input_padded_k(matmul),
                              .matrices = (u32)weights->ne[2],
                              .tokens = (u32)piece->tokens,
                              .first_group = (u32)piece->first_group,
                              .matrix_repeat =
                                  work->groups > 1 ? (u32)(matmul->input->ne[3] / weights->ne[3]) : 0,
                              .used = (u32)work->results_a_token,
                              .input_slots = (u32)work->inputs_a_token};
}

// The main kernel's dispatch, without its arguments.
static struct dispatch main_dispatch(const struct work *work, const struct piece *piece,
                                     uint64_t written_bytes) {
    const struct matmul *matmul = work->matmul;
    const struct matmul_config *config = work->config;
    const uint64_t k = (uint64_t)matmul->weights->ne[0], m = (uint64_t)matmul->weights->ne[1];
    const uint64_t rows = m * matmul_sides(matmul);
    const uint64_t results = piece->token_count * work->results_a_token;
    const uint32_t row_blocks = (uint32_t)divide_up(m, config->block_rows);
    const uint64_t matrices =
        matmul->ids ? min_u64(results, (uint64_t)matmul->weights->ne[2]) : piece->groups;
    struct dispatch dispatch = {.kernel = config->kernel,
                                .grid = {(uint32_t)divide_up(piece->tokens, config->block_tokens), row_blocks,
                                         (uint32_t)piece->groups * config->split_k},
                                .bytes = matrices * rows * ggml_row_size(matmul->format.type, (int64_t)k) +
                                         written_bytes,
                                .flops = 2 * results * rows * k};
    if (matmul->ids) {
        dispatch.grid[0] = row_blocks;
        dispatch.grid[1] =
            (uint32_t)(groups_pairs(work) ? count_tiles(work, piece->tokens) : work->stored_a_token);
        dispatch.grid[2] = groups_pairs(work) ? dispatch.grid[2] : (uint32_t)piece->tokens;
    } else if (config->is_gemm) {
        const uint32_t band_blocks = GEMM_BAND_BLOCKS(config->block_tokens);
        dispatch.grid[1] *= (uint32_t)divide_up(dispatch.grid[0], band_blocks);
        dispatch.grid[0] = (uint32_t)min_u64(dispatch.grid[0], band_blocks);
    }
    return dispatch;
}

static void emit_main(const struct work *work, const struct piece *piece, struct range written,
                      struct dispatch with_arguments) {
    struct dispatch dispatch = main_dispatch(work, piece, written.bytes);
    dispatch.arguments = with_arguments.arguments;
    dispatch.argument_bytes = with_arguments.argument_bytes;
    builder_emit(work->builder, &dispatch);
}

static void emit_gemv(const struct work *work, const struct piece *piece) {
    const struct matmul *matmul = work->matmul;
    const struct range result = result_of(work, piece);
    gemv_arguments arguments = {.matmul = bind_matmul(work, piece, result),
                                .epilogue = bind_epilogue(work, piece)};
    if (work->config->reads_input) {
        const struct prologue *prologue = &matmul->prologue;
        const uint64_t first = piece->first_token * work->inputs_a_token,
                       stride = input_even_stride(prologue);
        arguments.prologue =
            prologue_bind(work->builder, prologue, first, piece->token_count * work->inputs_a_token);
        arguments.matmul.input_columns = value_address(&prologue->values) + first * stride;
        arguments.matmul.input_stride = (u32)stride;
        arguments.gate_distance =
            prologue_gates(prologue) ? value_address(&prologue->gates) - value_address(&prologue->values) : 0;
    }
    if (matmul->epilogue.gate.weights) {
        arguments.gate_distance = bind_gate(work);
    }
    if (groups_pairs(work)) {
        arguments.ids_or_scores = bind_range(work->builder, ACCESS_READ, work->routing);
        arguments.id_stride[0] = pairs_offset(work, piece);
    } else if (work->config->picks_experts) {
        arguments.ids_or_scores = bind_value(work->builder, ACCESS_READ, matmul->scores) +
                                  piece->first_token * matmul->scores->nb[1];
        arguments.id_stride[1] = (u32)matmul->scores->nb[1];
        arguments.report_or_biases = bind_value(work->builder, ACCESS_READ, matmul->biases);
    } else if (matmul->ids) {
        arguments.ids_or_scores = bind_ids(work, piece);
        arguments.id_stride[0] = (u32)matmul->ids->nb[0];
        arguments.id_stride[1] = (u32)matmul->ids->nb[1];
        arguments.report_or_biases = builder_index_report(work->builder);
    }
    emit_main(work, piece, result, (struct dispatch){WITH_ARGUMENTS(arguments)});
}

static void group_by_expert(const struct work *work, const struct piece *piece) {
    const struct value *ids = work->matmul->ids;
    const routing_arguments arguments = {.ids = bind_ids(work, piece),
                                         .id_stride = {ids->nb[0], ids->nb[1]},
                                         .tiles = bind_range(work->builder, ACCESS_WRITE, work->routing),
                                         .pairs = work->routing.address + pairs_offset(work, piece),
                                         .index_report = builder_index_report(work->builder),
                                         .used = (u32)work->results_a_token,
                                         .tokens = (u32)piece->tokens,
                                         .experts = (u32)work->matmul->weights->ne[2],
                                         .tile_tokens = work->config->block_tokens};
    builder_emit(work->builder,
                 &(struct dispatch){.kernel = {&shader_group_by_expert,
                                               builder_threads(work->builder, 512),
                                               {[ROUTING_USED_CONSTANT] = arguments.used}},
                                    .grid = {arguments.experts + 1},
                                    WITH_ARGUMENTS(arguments),
                                    .bytes = 4ULL * arguments.used * arguments.tokens * arguments.experts});
}

static void reduce_split_k(const struct work *work, const struct piece *piece) {
    const struct range result = result_of(work, piece);
    const split_k_reduce_arguments arguments = {
        .partial_sums = bind_range(work->builder, ACCESS_READ, work->partial_sums),
        .split_stride = matmul_sides(work->matmul) * result.bytes,
        .result = bind_range(work->builder, ACCESS_WRITE, result),
        .m = matmul_sides(work->matmul) * (u32)work->matmul->weights->ne[1],
        .split_k = work->config->split_k,
        .epilogue = bind_epilogue(work, piece)};
    const uint32_t threads = builder_threads(work->builder, 256);
    struct dispatch dispatch = {
        .kernel = {&shader_split_k_reduce, threads},
        .grid = {(uint32_t)divide_up(arguments.m, 4ULL * threads), (uint32_t)piece->token_count},
        WITH_ARGUMENTS(arguments)};
    gemm_specialise_store(&work->matmul->epilogue, work->config->reduces_vec4s, &dispatch.kernel);
    builder_emit(work->builder, &dispatch);
}

static void emit_gemm(const struct work *work, const struct piece *piece) {
    const struct value *weights = work->matmul->weights;
    const bool is_split = work->config->split_k > 1;
    const struct range result = result_of(work, piece), written = is_split ? work->partial_sums : result;
    gemm_arguments arguments = {.matmul = bind_matmul(work, piece, written),
                                .split_stride = matmul_sides(work->matmul) * result.bytes,
                                .gate_distance = bind_gate(work),
                                .tiles = bind_range(work->builder, ACCESS_READ, work->routing),
                                .pairs_offset = pairs_offset(work, piece),
                                .split_k = work->config->split_k,
                                .row_bytes = (u32)ggml_row_size(weights->type, weights->ne[0]),
                                .f16x2_of_1152 = 0x64806480,
                                .sum_bias = INT8_SUM_BIAS,
                                .epilogue = is_split ? (epilogue_arguments){0} : bind_epilogue(work, piece)};
    arguments.matmul.m *= matmul_sides(work->matmul);
    emit_main(work, piece, written, (struct dispatch){WITH_ARGUMENTS(arguments)});
    if (is_split) {
        reduce_split_k(work, piece);
    }
}

static void emit_piece(const struct work *work, const struct piece *piece) {
    if (!work->config->reads_input) {
        input_convert(work->builder, work->matmul, work->config->input_type,
                      piece->first_token * work->inputs_a_token, piece->token_count * work->inputs_a_token,
                      work->converted);
    }
    if (groups_pairs(work)) {
        group_by_expert(work, piece);
    }
    (work->config->is_gemm ? emit_gemm : emit_gemv)(work, piece);
}

static void take_temporaries(struct work *work, const struct piece *largest) {
    const struct matmul *matmul = work->matmul;
    const struct matmul_config *config = work->config;
    const uint64_t tokens = largest->groups * largest->tokens;
    if (!config->reads_input) {
        work->converted = builder_temporary(
            work->builder, tokens * work->inputs_a_token * input_column_bytes(matmul, config->input_type));
    }
    if (groups_pairs(work)) {
        work->routing = builder_temporary(work->builder, ROUTING_TILE_BYTES * count_tiles(work, tokens) +
                                                             4 * tokens * work->results_a_token);
    }
    if (config->split_k > 1) {
        work->partial_sums = builder_temporary(work->builder, partial_sum_bytes(matmul, config->split_k));
    }
}

void matmul_emit(struct builder *builder, const struct matmul *matmul, const struct matmul_config *config) {
    struct work work = {.builder = builder,
                        .matmul = matmul,
                        .config = config,
                        .tokens = matmul_tokens(matmul),
                        .inputs_a_token = matmul->ids ? (uint64_t)matmul->input->ne[1] : 1,
                        .results_a_token = matmul->ids ? (uint64_t)matmul->ids->ne[0] : 1};
    work.stored_a_token = matmul->epilogue.slot_weights ? 1 : work.results_a_token;
    work.groups = (uint64_t)value_rows(matmul->input) / (work.tokens * work.inputs_a_token);

    const uint64_t room =
        builder_scratch_limit(builder) - builder_scaled(builder, MAX_SPLIT_K_BYTES + MAX_ROUTING_BYTES);
    const uint64_t fitting =
        max_u64(min_u64(room / (work.inputs_a_token * input_column_bytes(matmul, config->input_type)),
                        builder_scaled(builder, MAX_PAIRS) / work.results_a_token),
                1);
    const uint64_t even_share = divide_up(work.tokens, divide_up(work.tokens, fitting));
    const struct piece largest = {.groups = min_u64(max_u64(fitting / work.tokens, 1), work.groups),
                                  .tokens =
                                      min_u64(min_u64(round_up(even_share, 256), fitting), work.tokens)};
    take_temporaries(&work, &largest);
    for (uint64_t group = 0; group < work.groups; group += largest.groups) {
        for (uint64_t token = 0; token < work.tokens; token += largest.tokens) {
            const uint64_t groups = min_u64(largest.groups, work.groups - group);
            const uint64_t tokens = min_u64(largest.tokens, work.tokens - token);
            emit_piece(&work,
                       &(struct piece){group, groups, tokens, group * work.tokens + token, groups * tokens});
        }
    }
}
