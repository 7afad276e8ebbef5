// The dispatches of a product. One whose prepared activations would not fit in scratch is done in pieces.
#include "ops/matmul/problem.h"
#include "ops/matmul/routing.h"
#include "shaders.h"

#define MAX_COLUMN_BYTES (builder_scratch_limit(builder) - MAX_SPLIT_BYTES - 4 * MIB)
#define MAX_PAIRS (512 * KIB) // in a piece, which keeps their grouping within the rest of the scratch
#define TILE_BYTES 16

// A range of groups, or a range of tokens within one. A routed product is one group.
struct piece {
    uint64_t first_group, groups;
    uint64_t first_token, tokens;
};

struct work {
    struct builder *builder;
    const struct problem *problem;
    const struct method *method;
    uint64_t groups, tokens;
    uint64_t inputs_a_token, results_a_token; // columns
    uint64_t stored_a_token;                  // fewer than its results if they are summed
    struct derived columns;                   // empty if the kernel reads the input where it is
    struct derived routing;                   // the tiles, then the pairs
    struct range splits;
};

static bool is_whole(const struct work *work, const struct piece *piece) {
    return piece->groups == work->groups && piece->tokens == work->tokens;
}

static uint64_t count_tiles(const struct work *work, uint64_t tokens) {
    return tokens * work->results_a_token / work->method->block_tokens +
           (uint64_t)work->problem->weights->ne[2] + 1;
}

static uint64_t first_token_of(const struct work *work, const struct piece *piece) {
    return piece->first_group * work->tokens + piece->first_token;
}

static uint64_t address_after(const struct value *tensor, uint64_t bytes) {
    return tensor ? value_address(tensor) + bytes : 0;
}

static void set_routing(const struct work *work, const struct piece *piece, product_arguments *arguments) {
    const struct problem *problem = work->problem;
    const struct value *ids = work->method->picks_experts ? problem->logits : problem->ids;
    const struct slot_sum *slots = &problem->slots;
    const uint64_t first_token = first_token_of(work, piece);
    arguments->ids = value_address(ids) + first_token * ids->nb[1];
    arguments->id_stride[0] = ids->nb[0];
    arguments->id_stride[1] = ids->nb[1];
    arguments->tiles = work->routing.range.address;
    arguments->index_report = builder_index_report(work->builder);
    arguments->pairs_offset = (u32)(TILE_BYTES * count_tiles(work, piece->tokens));
    arguments->used = (u32)work->results_a_token;
    arguments->input_slots = (u32)work->inputs_a_token;
    arguments->experts = (u32)problem->weights->ne[2];
    arguments->slot_weights = address_after(slots->weights, 4 * first_token * arguments->used);
    arguments->addend = address_after(slots->addends[0], 4 * first_token * arguments->rows);
    arguments->second_addend = address_after(slots->addends[1], 4 * first_token * arguments->rows);
    arguments->addend_gates = address_after(slots->gates, 4 * first_token);
}

static product_arguments arguments_of(const struct work *work, const struct piece *piece) {
    const struct problem *problem = work->problem;
    const struct value *weights = problem->weights;
    const struct value *addend = problem->addend;
    const uint64_t first_token = first_token_of(work, piece);
    const uint64_t result_stride = 4 * (uint64_t)weights->ne[1];
    const uint64_t addend_stride = addend && value_rows(addend) > 1 ? result_stride : 0;
    const struct feed *feed = &problem->feed;
    const uint64_t direct_stride = work->method->reads_feed ? columns_even_stride(feed) : 0;
    product_arguments arguments = {
        .weights = value_address(weights),
        .row_stride = weights->nb[1],
        .matrix_stride = {weights->nb[2], weights->nb[3]},
        .codebook = problem->format.codebook,
        .columns = direct_stride
                       ? value_address(&feed->values) + first_token * work->inputs_a_token * direct_stride
                       : work->columns.range.address,
        .column_stride = direct_stride ? direct_stride : column_bytes(problem, work->method->form),
        .gate_distance = value_address(&feed->gates) - value_address(&feed->values),
        .feed = feed_parameters_of(feed),
        .result = value_address(problem->result) + first_token * work->stored_a_token * result_stride,
        .addend = value_address(addend) + first_token * addend_stride,
        .addend_stride = addend_stride,
        .rows = (u32)weights->ne[1],
        .depth = (u32)weights->ne[0],
        .padded_depth = (u32)column_padded_depth(problem),
        .row_bytes = (u32)ggml_row_size(weights->type, weights->ne[0]),
        .halves_of_1152 = 0x64806480,
        .splits = work->method->splits,
        .tokens = (u32)piece->tokens,
        .first_group = (u32)piece->first_group,
        .matrices = (u32)weights->ne[2],
        .matrix_repeat = work->groups > 1 ? (u32)(problem->input->ne[3] / weights->ne[3]) : 0};
    if (problem->ids) {
        set_routing(work, piece, &arguments);
    }
    return arguments;
}

static void group_by_expert(const struct work *work, const product_arguments *product) {
    const routing_arguments arguments = {.ids = product->ids,
                                         .id_stride = {product->id_stride[0], product->id_stride[1]},
                                         .tiles = product->tiles,
                                         .pairs = product->tiles + product->pairs_offset,
                                         .index_report = product->index_report,
                                         .used = product->used,
                                         .tokens = product->tokens,
                                         .experts = product->experts,
                                         .tile_tokens = work->method->block_tokens};
    builder_emit(
        work->builder,
        &(struct dispatch){
            .kernel = {&shader_group_by_expert, builder_threads(work->builder, 512), {product->used}},
            .grid = {product->experts + 1},
            WITH_ARGUMENTS(arguments),
            .reads = {value_range(work->problem->ids)},
            .writes = {work->routing.range},
            .bytes = 4ULL * product->used * product->tokens * product->experts});
}

static void multiply(const struct work *work, const struct piece *piece, const product_arguments *arguments,
                     struct range written) {
    const struct problem *problem = work->problem;
    const struct method *method = work->method;
    const struct feed *feed = method->reads_feed ? &problem->feed : NULL;
    const struct value *ids = method->picks_experts ? problem->logits : problem->ids;
    const struct slot_sum *slots = &problem->slots;
    const uint64_t results = piece->groups * piece->tokens * work->results_a_token;
    const uint32_t row_blocks = (uint32_t)divide_up(arguments->rows, method->block_rows);
    const uint64_t matrices = problem->ids ? min_u64(results, arguments->experts) : piece->groups;
    struct dispatch dispatch = {
        .kernel = method->kernel,
        .grid = {(uint32_t)divide_up(piece->tokens, method->block_tokens), row_blocks,
                 (uint32_t)piece->groups * method->splits},
        WITH_ARGUMENTS(*arguments),
        .reads = {value_range(problem->weights), feed ? value_range(&feed->values) : work->columns.range,
                  value_range(feed ? feed_gates(feed) : NULL), value_range(feed ? feed->gain : NULL),
                  method->is_tiled ? work->routing.range : value_range(ids),
                  value_range(arguments->addend ? problem->addend : NULL), value_range(slots->weights),
                  value_range(slots->addends[0]), value_range(slots->addends[1]), value_range(slots->gates)},
        .writes = {written},
        .bytes = matrices * arguments->rows * ggml_row_size(problem->format.type, arguments->depth) +
                 written.bytes,
        .flops = 2 * results * arguments->rows * arguments->depth};
    if (problem->ids) {
        dispatch.grid[0] = row_blocks;
        dispatch.grid[1] = (uint32_t)(method->is_tiled ? count_tiles(work, piece->tokens)
                                                       : piece->tokens * work->stored_a_token);
    }
    builder_emit(work->builder, &dispatch);
}

static void multiply_in_splits(const struct work *work, const struct piece *piece, product_arguments whole,
                               struct range result) {
    product_arguments parts = whole;
    parts.result = whole.columns = work->splits.address;
    parts.split_stride = whole.split_stride = result.bytes;
    parts.addend = 0;
    multiply(work, piece, &parts, work->splits);

    const uint32_t threads = builder_threads(work->builder, 256);
    builder_emit(work->builder,
                 &(struct dispatch){.kernel = {&shader_sum_splits, threads},
                                    .grid = {(uint32_t)divide_up(whole.rows, threads),
                                             (uint32_t)(piece->groups * piece->tokens)},
                                    WITH_ARGUMENTS(whole),
                                    .reads = {work->splits, value_range(work->problem->addend)},
                                    .writes = {result}});
}

static void emit_piece(const struct work *work, const struct piece *piece) {
    const product_arguments arguments = arguments_of(work, piece);
    const uint64_t tokens = piece->groups * piece->tokens;
    if (work->columns.range.bytes && !work->columns.filled) {
        columns_prepare(work->builder, work->problem, work->method->form,
                        first_token_of(work, piece) * work->inputs_a_token, tokens * work->inputs_a_token,
                        work->columns.range);
    }
    if (work->routing.range.bytes && !work->routing.filled) {
        group_by_expert(work, &arguments);
    }
    const struct range result = {arguments.result, 4 * tokens * work->stored_a_token * arguments.rows};
    if (work->method->splits > 1) {
        multiply_in_splits(work, piece, arguments, result);
    } else {
        multiply(work, piece, &arguments, result);
    }
}

// What is prepared for a whole product also serves the next products of the same input or ids.
static struct derived take_scratch(struct builder *builder, bool shareable, const struct value *source,
                                   const void *recipe, uint64_t variant, uint64_t bytes) {
    return shareable ? builder_derive(builder, source, recipe, variant, bytes)
                     : (struct derived){.range = builder_temporary(builder, bytes)};
}

static void take_workspace(struct work *work, const struct piece *largest) {
    const struct problem *problem = work->problem;
    const struct method *method = work->method;
    const bool whole = is_whole(work, largest);
    const uint64_t tokens = largest->groups * largest->tokens;
    if (!method->reads_feed) {
        work->columns = take_scratch(work->builder, whole && !problem->input_is_elided, problem->input,
                                     &shader_prepare_runs, method->form,
                                     tokens * work->inputs_a_token * column_bytes(problem, method->form));
    }
    if (problem->ids && method->is_tiled) {
        work->routing =
            take_scratch(work->builder, whole, problem->ids, &shader_group_by_expert,
                         (uint64_t)problem->weights->ne[2] << 32 | method->block_tokens,
                         TILE_BYTES * count_tiles(work, tokens) + 4 * tokens * work->results_a_token);
    }
    if (method->splits > 1) {
        work->splits = builder_temporary(work->builder, method->splits * value_bytes(problem->result));
    }
}

void problem_emit(struct builder *builder, const struct problem *problem, const struct method *method) {
    struct work work = {.builder = builder,
                        .problem = problem,
                        .method = method,
                        .tokens = problem_tokens(problem),
                        .inputs_a_token = problem->ids ? (uint64_t)problem->input->ne[1] : 1,
                        .results_a_token = problem->ids ? (uint64_t)problem->ids->ne[0] : 1};
    work.stored_a_token = problem->slots.weights ? 1 : work.results_a_token;
    work.groups = (uint64_t)value_rows(problem->input) / (work.tokens * work.inputs_a_token);

    const uint64_t fitting =
        max_u64(min_u64(MAX_COLUMN_BYTES / (work.inputs_a_token * column_bytes(problem, method->form)),
                        MAX_PAIRS / work.results_a_token),
                1);
    const uint64_t even_share = divide_up(work.tokens, divide_up(work.tokens, fitting));
    const struct piece largest = {.groups = min_u64(max_u64(fitting / work.tokens, 1), work.groups),
                                  .tokens =
                                      min_u64(min_u64(round_up(even_share, 256), fitting), work.tokens)};
    // One piece's results would spoil what the next recomputes the norm from, so pieces read the norm's own.
    struct problem without_norm = *problem;
    without_norm.feed = feed_plain(problem->input);
    if (!is_whole(&work, &largest) && problem->feed.gain &&
        feed_reads(&problem->feed, value_range(problem->result))) {
        work.problem = &without_norm;
    }
    take_workspace(&work, &largest);
    for (uint64_t group = 0; group < work.groups; group += largest.groups) {
        for (uint64_t token = 0; token < work.tokens; token += largest.tokens) {
            emit_piece(&work, &(struct piece){group, min_u64(largest.groups, work.groups - group), token,
                                              min_u64(largest.tokens, work.tokens - token)});
        }
    }
}
