// The dispatches of a product. One whose prepared activations would not fit in scratch is done in pieces.
#include "ops/matmul/kernels.h"
#include "ops/matmul/routing.h"
#include "shaders.h"

#define MAX_COLUMN_BYTES \
    (builder_scratch_limit(builder) - builder_scaled(builder, MAX_SPLIT_K_BYTES + 4 * MIB))
#define MAX_PAIRS (512 * KIB) // in a piece, which keeps their grouping within the rest of the scratch
#define TILE_BYTES 16

// A range of groups, or a range of tokens within one. A routed product is one group.
struct piece {
    uint64_t first_group, groups;
    uint64_t first_token, tokens;
};

struct work {
    struct builder *builder;
    const struct matmul *matmul;
    const struct matmul_config *config;
    uint64_t groups, tokens;
    uint64_t inputs_a_token, results_a_token; // columns
    uint64_t stored_a_token;                  // fewer than its results if they are summed
    struct range columns;                     // empty if the kernel reads the input where it is
    struct range routing;                     // the tiles, then the pairs
    struct range split_k;
};

static uint64_t count_tiles(const struct work *work, uint64_t tokens) {
    return tokens * work->results_a_token / work->config->block_tokens +
           (uint64_t)work->matmul->weights->ne[2] + 1;
}

static uint64_t first_token_of(const struct work *work, const struct piece *piece) {
    return piece->first_group * work->tokens + piece->first_token;
}

static uint64_t address_after(const struct value *tensor, uint64_t bytes) {
    return tensor ? value_address(tensor) + bytes : 0;
}

static void set_routing(const struct work *work, const struct piece *piece, matmul_arguments *arguments) {
    const struct matmul *matmul = work->matmul;
    const struct value *ids = work->config->picks_experts ? matmul->logits : matmul->ids;
    const struct moe_combine *slots = &matmul->slots;
    const uint64_t first_token = first_token_of(work, piece);
    arguments->ids = value_address(ids) + first_token * ids->nb[1];
    arguments->id_stride[0] = ids->nb[0];
    arguments->id_stride[1] = ids->nb[1];
    arguments->tiles = work->routing.address;
    arguments->index_report = builder_index_report(work->builder);
    arguments->pairs_offset = (u32)(TILE_BYTES * count_tiles(work, piece->tokens));
    arguments->used = (u32)work->results_a_token;
    arguments->input_slots = (u32)work->inputs_a_token;
    arguments->experts = (u32)matmul->weights->ne[2];
    arguments->slot_weights = address_after(slots->weights, 4 * first_token * arguments->used);
    arguments->addend = address_after(slots->addends[0], 4 * first_token * arguments->m);
    arguments->second_addend = address_after(slots->addends[1], 4 * first_token * arguments->m);
    arguments->addend_gates = address_after(slots->gates, 4 * first_token);
}

static matmul_arguments arguments_of(const struct work *work, const struct piece *piece) {
    const struct matmul *matmul = work->matmul;
    const struct value *weights = matmul->weights;
    const struct value *addend = matmul->addend;
    const uint64_t first_token = first_token_of(work, piece);
    const uint64_t result_stride = 4 * (uint64_t)weights->ne[1];
    const uint64_t addend_stride = addend && value_rows(addend) > 1 ? result_stride : 0;
    const struct prologue *prologue = &matmul->prologue;
    const uint64_t direct_stride = work->config->reads_input ? input_even_stride(prologue) : 0;
    matmul_arguments arguments = {
        .weights = value_address(weights),
        .row_stride = weights->nb[1],
        .matrix_stride = {weights->nb[2], weights->nb[3]},
        .codebook = matmul->format.codebook,
        .columns = direct_stride
                       ? value_address(&prologue->values) + first_token * work->inputs_a_token * direct_stride
                       : work->columns.address,
        .column_stride = direct_stride ? direct_stride : input_column_bytes(matmul, work->config->input_type),
        .gate_distance = value_address(&prologue->gates) - value_address(&prologue->values),
        .prologue = prologue_parameters_of(prologue),
        .result = value_address(matmul->result) + first_token * work->stored_a_token * result_stride,
        .addend = value_address(addend) + first_token * addend_stride,
        .addend_stride = addend_stride,
        .m = (u32)weights->ne[1],
        .k = (u32)weights->ne[0],
        .padded_k = (u32)input_padded_k(matmul),
        .row_bytes = (u32)ggml_row_size(weights->type, weights->ne[0]),
        .halves_of_1152 = 0x64806480,
        .split_k = work->config->split_k,
        .tokens = (u32)piece->tokens,
        .first_group = (u32)piece->first_group,
        .matrices = (u32)weights->ne[2],
        .matrix_repeat = work->groups > 1 ? (u32)(matmul->input->ne[3] / weights->ne[3]) : 0};
    if (matmul->ids) {
        set_routing(work, piece, &arguments);
    }
    return arguments;
}

static void group_by_expert(const struct work *work, const matmul_arguments *product) {
    const routing_arguments arguments = {.ids = product->ids,
                                         .id_stride = {product->id_stride[0], product->id_stride[1]},
                                         .tiles = product->tiles,
                                         .pairs = product->tiles + product->pairs_offset,
                                         .index_report = product->index_report,
                                         .used = product->used,
                                         .tokens = product->tokens,
                                         .experts = product->experts,
                                         .tile_tokens = work->config->block_tokens};
    builder_emit(
        work->builder,
        &(struct dispatch){
            .kernel = {&shader_group_by_expert, builder_threads(work->builder, 512), {product->used}},
            .grid = {product->experts + 1},
            WITH_ARGUMENTS(arguments),
            .reads = {value_range(work->matmul->ids)},
            .writes = {work->routing},
            .bytes = 4ULL * product->used * product->tokens * product->experts});
}

static void bind_addend(const struct work *work, const struct value *addend) {
    const bool in_place = addend && same_shape(addend, work->matmul->result);
    bind_value(work->builder, in_place ? ACCESS_READ_IN_PLACE : ACCESS_READ, addend);
}

static void multiply(const struct work *work, const struct piece *piece, const matmul_arguments *arguments,
                     struct range written) {
    const struct matmul *matmul = work->matmul;
    const struct matmul_config *config = work->config;
    const struct prologue *prologue = config->reads_input ? &matmul->prologue : NULL;
    const struct value *ids = config->picks_experts ? matmul->logits : matmul->ids;
    const struct moe_combine *slots = &matmul->slots;
    const uint64_t results = piece->groups * piece->tokens * work->results_a_token;
    const uint32_t row_blocks = (uint32_t)divide_up(arguments->m, config->block_rows);
    const uint64_t matrices = matmul->ids ? min_u64(results, arguments->experts) : piece->groups;
    struct dispatch dispatch = {
        .kernel = config->kernel,
        .grid = {(uint32_t)divide_up(piece->tokens, config->block_tokens), row_blocks,
                 (uint32_t)piece->groups * config->split_k},
        WITH_ARGUMENTS(*arguments),
        .reads = {value_range(matmul->weights), prologue ? value_range(&prologue->values) : work->columns,
                  value_range(prologue ? prologue_gates(prologue) : NULL),
                  value_range(prologue ? prologue->gain : NULL),
                  config->is_gemm ? work->routing : value_range(ids), value_range(slots->weights),
                  value_range(slots->gates)},
        .writes = {written},
        .bytes = matrices * arguments->m * ggml_row_size(matmul->format.type, arguments->k) + written.bytes,
        .flops = 2 * results * arguments->m * arguments->k};
    if (matmul->ids) {
        dispatch.grid[0] = row_blocks;
        dispatch.grid[1] = (uint32_t)(config->is_gemm ? count_tiles(work, piece->tokens)
                                                      : piece->tokens * work->stored_a_token);
    }
    bind_addend(work, arguments->addend ? matmul->addend : NULL);
    bind_addend(work, slots->addends[0]);
    bind_addend(work, slots->addends[1]);
    builder_emit(work->builder, &dispatch);
}

static void multiply_in_splits(const struct work *work, const struct piece *piece, matmul_arguments whole,
                               struct range result) {
    matmul_arguments parts = whole;
    parts.result = whole.columns = work->split_k.address;
    parts.split_stride = whole.split_stride = result.bytes;
    parts.addend = 0;
    multiply(work, piece, &parts, work->split_k);

    const uint32_t threads = builder_threads(work->builder, 256);
    bind_addend(work, work->matmul->addend);
    builder_emit(work->builder, &(struct dispatch){.kernel = {&shader_split_k_reduce, threads},
                                                   .grid = {(uint32_t)divide_up(whole.m, threads),
                                                            (uint32_t)(piece->groups * piece->tokens)},
                                                   WITH_ARGUMENTS(whole),
                                                   .reads = {work->split_k},
                                                   .writes = {result}});
}

static void emit_piece(const struct work *work, const struct piece *piece) {
    const matmul_arguments arguments = arguments_of(work, piece);
    const uint64_t tokens = piece->groups * piece->tokens;
    if (work->columns.bytes) {
        input_convert(work->builder, work->matmul, work->config->input_type,
                      first_token_of(work, piece) * work->inputs_a_token, tokens * work->inputs_a_token,
                      work->columns);
    }
    if (work->routing.bytes) {
        group_by_expert(work, &arguments);
    }
    const struct range result = {arguments.result, 4 * tokens * work->stored_a_token * arguments.m};
    if (work->config->split_k > 1) {
        multiply_in_splits(work, piece, arguments, result);
    } else {
        multiply(work, piece, &arguments, result);
    }
}

static void take_workspace(struct work *work, const struct piece *largest) {
    const struct matmul *matmul = work->matmul;
    const struct matmul_config *config = work->config;
    const uint64_t tokens = largest->groups * largest->tokens;
    if (!config->reads_input) {
        work->columns = builder_temporary(work->builder, tokens * work->inputs_a_token *
                                                             input_column_bytes(matmul, config->input_type));
    }
    if (matmul->ids && config->is_gemm) {
        work->routing = builder_temporary(work->builder, TILE_BYTES * count_tiles(work, tokens) +
                                                             4 * tokens * work->results_a_token);
    }
    if (config->split_k > 1) {
        work->split_k = builder_temporary(work->builder, config->split_k * value_bytes(matmul->result));
    }
}

void matmul_emit(struct builder *builder, const struct matmul *matmul, const struct matmul_config *config) {
    struct work work = {.builder = builder,
                        .matmul = matmul,
                        .config = config,
                        .tokens = matmul_tokens(matmul),
                        .inputs_a_token = matmul->ids ? (uint64_t)matmul->input->ne[1] : 1,
                        .results_a_token = matmul->ids ? (uint64_t)matmul->ids->ne[0] : 1};
    work.stored_a_token = matmul->slots.weights ? 1 : work.results_a_token;
    work.groups = (uint64_t)value_rows(matmul->input) / (work.tokens * work.inputs_a_token);

    const uint64_t fitting = max_u64(
        min_u64(MAX_COLUMN_BYTES / (work.inputs_a_token * input_column_bytes(matmul, config->input_type)),
                builder_scaled(builder, MAX_PAIRS) / work.results_a_token),
        1);
    const uint64_t even_share = divide_up(work.tokens, divide_up(work.tokens, fitting));
    const struct piece largest = {.groups = min_u64(max_u64(fitting / work.tokens, 1), work.groups),
                                  .tokens =
                                      min_u64(min_u64(round_up(even_share, 256), fitting), work.tokens)};
    take_workspace(&work, &largest);
    for (uint64_t group = 0; group < work.groups; group += largest.groups) {
        for (uint64_t token = 0; token < work.tokens; token += largest.tokens) {
            emit_piece(&work, &(struct piece){group, min_u64(largest.groups, work.groups - group), token,
                                              min_u64(largest.tokens, work.tokens - token)});
        }
    }
}
