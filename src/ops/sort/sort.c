// ARGSORT and TOP_K.
#include "ops/sort/sort.h"

#include "ops/sort/select.h"
#include "ops/table.h"
#include "shaders.h"

#define ENTRY_BYTES 8
#define MERGE_THREADS 128
// Rows that need merging are sorted in pieces that take about this much scratch.
#define PIECE_BYTES (16 * MIB)

struct sort {
    sort_arguments arguments;
    struct range result, source;
    struct range runs[2]; // the passes alternate between them
    uint32_t threads;
};

static void emit_piece(struct planner *planner, const struct sort *sort, uint32_t first_row, uint32_t rows) {
    sort_arguments arguments = sort->arguments;
    const uint64_t columns = arguments.shape.columns;
    arguments.first_row = first_row;
    struct dispatch dispatch = {.kernel = {&shader_sort_runs, sort->threads},
                                .grid = {divide_up(columns, sort->threads), rows},
                                WITH_ARGUMENTS(arguments),
                                .reads = {sort->source},
                                .bytes = columns * rows * 2 * ENTRY_BYTES};
    for (uint64_t sorted = sort->threads, pass = 0;; sorted *= 2, pass++) {
        const bool is_last = sorted >= columns;
        const struct range runs = sort->runs[pass % 2];
        arguments.runs_out = is_last ? 0 : runs.address;
        dispatch.writes[0] = is_last ? sort->result : runs;
        planner_emit(planner, &dispatch);
        if (is_last) {
            return;
        }
        arguments.runs_in = runs.address;
        arguments.run_length = sorted;
        dispatch.reads[0] = runs;
        dispatch.kernel = (struct gpu_kernel){&shader_merge_runs, planner_threads(planner, MERGE_THREADS)};
        dispatch.grid[0] =
            divide_up(divide_up(columns, sorted) * min_u64(sorted, arguments.kept), dispatch.kernel.threads);
    }
}

// Each row of the result takes the first columns in sorted order, as many as it has room for.
static bool plan_sort(struct planner *planner, struct node *node, bool descending) {
    const struct ggml_tensor *result = node->tensor, *source = node_source(node, 0);
    if (!planner_require_type(planner, result, GGML_TYPE_I32, "the result") ||
        !planner_require_type(planner, source, GGML_TYPE_F32, "the source")) {
        return false;
    }
    const uint64_t columns = source->ne[0], rows = ggml_nrows(source);
    // ggml leaves the order of TOP_K's result open, and selecting needs no merges.
    if (result->op == GGML_OP_TOP_K && columns > SORT_MOST_THREADS &&
        select_applies(planner, columns, result->ne[0])) {
        select_emit(planner, result, source);
        return true;
    }
    const struct view values = view_of(source);
    struct sort sort = {
        .arguments = {.shape = walk_shape(values.extent),
                      .result = tensor_strided(result),
                      .source = tensor_strided(source),
                      .kept = result->ne[0],
                      .descending = descending},
        .result = tensor_range(result),
        .source = tensor_range(source),
        .threads = planner_threads(planner, min_u64(power_of_two_at_least(columns), SORT_MOST_THREADS))};
    uint64_t piece_rows = rows;
    if (columns > sort.threads) {
        piece_rows = min_u64(rows, divide_up(PIECE_BYTES, columns * 2 * ENTRY_BYTES));
        sort.runs[0] = planner_scratch(planner, piece_rows * columns * ENTRY_BYTES);
        sort.runs[1] = planner_scratch(planner, piece_rows * columns * ENTRY_BYTES);
    }
    for (uint64_t row = 0; row < rows; row += piece_rows) {
        emit_piece(planner, &sort, row, min_u64(piece_rows, rows - row));
    }
    return true;
}

bool plan_argsort(struct planner *planner, struct node *node) {
    const int32_t order = node_word(node, 0);
    if (order != GGML_SORT_ORDER_ASC && order != GGML_SORT_ORDER_DESC) {
        return planner_decline_mode(planner, "sort order", order);
    }
    return plan_sort(planner, node, order == GGML_SORT_ORDER_DESC);
}

bool plan_top_k(struct planner *planner, struct node *node) {
    return plan_sort(planner, node, true);
}
