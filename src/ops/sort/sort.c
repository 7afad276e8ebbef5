// ARGSORT and TOP_K.
#include "ops/sort/sort.h"

#include "kernel/bitonic.h"
#include "ops/sort/radix_select.h"
#include "ops/table.h"
#include "shaders.h"

#define ENTRY_BYTES 8
#define MERGE_THREADS 128
// Rows that need merging are sorted in pieces that take about this much scratch.
#define PIECE_BYTES (16 * MIB)

struct sort {
    sort_arguments arguments;
    const struct value *result, *source;
    struct range runs[2]; // the passes alternate between them
    uint32_t threads;
};

static void emit_piece(struct builder *builder, const struct sort *sort, uint32_t first_row, uint32_t rows) {
    sort_arguments arguments = sort->arguments;
    const uint64_t columns = arguments.shape.columns;
    arguments.first_row = first_row;
    struct dispatch dispatch = {.kernel = {&shader_sort_runs, sort->threads},
                                .grid = {divide_up(columns, sort->threads), rows},
                                WITH_ARGUMENTS(arguments),
                                .bytes = columns * rows * 2 * ENTRY_BYTES};
    arguments.source = bind_strided(builder, ACCESS_READ, sort->source);
    for (uint64_t sorted = sort->threads, pass = 0;; sorted *= 2, pass++) {
        const bool is_last = sorted >= columns;
        const struct range runs = sort->runs[pass % 2];
        arguments.runs_out = is_last ? 0 : bind_range(builder, ACCESS_WRITE, runs);
        arguments.result = bind_strided(builder, ACCESS_WRITE, is_last ? sort->result : NULL);
        builder_emit(builder, &dispatch);
        if (is_last) {
            return;
        }
        arguments.runs_in = bind_range(builder, ACCESS_READ, runs);
        arguments.run_length = sorted;
        dispatch.kernel = (struct gpu_kernel){&shader_merge_runs, builder_threads(builder, MERGE_THREADS)};
        dispatch.grid[0] =
            divide_up(divide_up(columns, sorted) * min_u64(sorted, arguments.kept), dispatch.kernel.threads);
    }
}

// Each row of the result takes the first columns in sorted order, as many as it has room for.
static bool lower_sort(struct builder *builder, struct node *node, bool descending) {
    const struct value *result = node->result, *source = node_source(node, 0);
    if (!builder_require_type(builder, result, GGML_TYPE_I32, "the result") ||
        !builder_require_type(builder, source, GGML_TYPE_F32, "the source")) {
        return false;
    }
    const uint64_t columns = source->ne[0], rows = value_rows(source);
    // ggml leaves the order of TOP_K's result open, and selecting needs no merges.
    if (node->op == OP_TOP_K && columns > BITONIC_MOST_THREADS &&
        radix_select_applies(builder, columns, result->ne[0])) {
        radix_select_emit(builder, result, source);
        return true;
    }
    const struct view values = view_of(source);
    struct sort sort = {
        .arguments = {.shape = walk_shape(values.extent), .kept = result->ne[0], .descending = descending},
        .result = result,
        .source = source,
        .threads = builder_threads(builder, min_u64(power_of_two_at_least(columns), BITONIC_MOST_THREADS))};
    uint64_t piece_rows = rows;
    if (columns > sort.threads) {
        piece_rows =
            min_u64(rows, divide_up(builder_scaled(builder, PIECE_BYTES), columns * 2 * ENTRY_BYTES));
        sort.runs[0] = builder_temporary(builder, piece_rows * columns * ENTRY_BYTES);
        sort.runs[1] = builder_temporary(builder, piece_rows * columns * ENTRY_BYTES);
    }
    for (uint64_t row = 0; row < rows; row += piece_rows) {
        emit_piece(builder, &sort, row, min_u64(piece_rows, rows - row));
    }
    return true;
}

bool lower_argsort(struct builder *builder, struct node *node) {
    const int32_t order = node_word(node, 0);
    if (order != GGML_SORT_ORDER_ASC && order != GGML_SORT_ORDER_DESC) {
        return builder_decline_mode(builder, "sort order", order);
    }
    return lower_sort(builder, node, order == GGML_SORT_ORDER_DESC);
}

bool lower_top_k(struct builder *builder, struct node *node) {
    return lower_sort(builder, node, true);
}
