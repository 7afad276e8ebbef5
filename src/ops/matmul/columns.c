// Prepares activations for the product kernels.
#include "ops/matmul/prepare.h"
#include "ops/matmul/problem.h"
#include "shaders.h"

#define MAX_KEPT_QUADS 16

uint64_t column_padded_depth(const struct problem *problem) {
    return round_up((uint64_t)problem->input->ne[0], COLUMN_PADDING);
}

// Halves get a whole cache line for their scale, so that every column starts on one.
uint64_t column_bytes(const struct problem *problem, enum column_form form) {
    const uint64_t depth = column_padded_depth(problem);
    return form == COLUMNS_OF_FLOATS  ? 4 * depth
           : form == COLUMNS_OF_BYTES ? depth + depth / 2
                                      : 2 * depth + 128;
}

// 0 unless the columns are aligned runs of f32, evenly spaced.
static uint64_t even_stride(const struct value *tensor) {
    uint64_t stride = 0, columns = 1;
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        if (tensor->ne[dim] > 1) {
            stride = columns == 1 ? tensor->nb[dim] : stride;
            if (tensor->nb[dim] != stride * columns) {
                return 0;
            }
            columns *= (uint64_t)tensor->ne[dim];
        }
    }
    const bool readable =
        tensor->type == GGML_TYPE_F32 && tensor->ne[0] % 16 == 0 && value_rows_aligned(tensor, 16);
    return !readable ? 0 : columns == 1 ? ggml_row_size(tensor->type, tensor->ne[0]) : stride;
}

uint64_t columns_even_stride(const struct feed *feed) {
    const uint64_t stride = even_stride(&feed->values);
    return !feed_gates(feed) || even_stride(&feed->gates) == stride ? stride : 0;
}

static bool can_read_quads(const struct value *tensor) {
    return tensor->ne[0] % 4 == 0 && value_rows_aligned(tensor, 4 * ggml_type_size(tensor->type));
}

// A norm's sum and the peak of a column of halves take one workgroup for the column.
static void shape_dispatch(const struct builder *builder, const struct problem *problem,
                           enum column_form form, struct dispatch *dispatch) {
    const uint64_t quads = column_padded_depth(problem) / 4;
    const bool whole = form == COLUMNS_OF_HALVES || problem->feed.gain;
    const uint32_t threads = builder_threads(builder, !whole         ? 128
                                                      : quads > 1024 ? 512
                                                      : quads > 256  ? 256
                                                                     : 64);
    const uint64_t kept =
        whole ? min_u64(power_of_two_at_least(divide_up(quads, threads)), MAX_KEPT_QUADS) : 1;
    dispatch->kernel.shader = form == COLUMNS_OF_HALVES ? &shader_prepare_halves : &shader_prepare_runs;
    dispatch->kernel.threads = threads;
    dispatch->grid[0] = whole ? 1 : (uint32_t)divide_up(quads, threads);
    feed_specialise(&problem->feed, kept, &dispatch->kernel);
}

void columns_prepare(struct builder *builder, const struct problem *problem, enum column_form form,
                     uint64_t first, uint64_t count, struct range target) {
    const struct value *values = &problem->feed.values, *gates = feed_gates(&problem->feed);
    const prepare_arguments arguments = {.values = value_strided(values),
                                         .gates = value_strided(gates),
                                         .feed = feed_parameters_of(&problem->feed),
                                         .columns = target.address,
                                         .column_stride = column_bytes(problem, form),
                                         .depth = (u32)values->ne[0],
                                         .padded_depth = (u32)column_padded_depth(problem),
                                         .extent = {(u32)values->ne[1], (u32)values->ne[2]},
                                         .first_column = (u32)first};
    struct dispatch dispatch = {
        .kernel.constants = {values->type, can_read_quads(values) && (!gates || can_read_quads(gates)),
                             form == COLUMNS_OF_BYTES},
        .grid = {1, (uint32_t)count},
        WITH_ARGUMENTS(arguments),
        .reads = {value_range(values), value_range(gates), value_range(problem->feed.gain)},
        .writes = {target},
        .bytes =
            count * (arguments.column_stride + (gates ? 2 : 1) * ggml_row_size(values->type, values->ne[0]))};
    shape_dispatch(builder, problem, form, &dispatch);
    builder_emit(builder, &dispatch);
}
