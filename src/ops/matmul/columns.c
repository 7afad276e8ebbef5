// Prepares activations for the product kernels.
#include "ops/matmul/prepare.h"
#include "ops/matmul/problem.h"
#include "shaders.h"

#define MAX_KEPT_QUADS 16

uint64_t column_padded_depth(const struct problem *problem) {
    return round_up((uint64_t)problem->input.ne[0], COLUMN_PADDING);
}

// Halves get a whole cache line for their scale, so that every column starts on one.
uint64_t column_bytes(const struct problem *problem, enum column_form form) {
    const uint64_t depth = column_padded_depth(problem);
    return form == COLUMNS_OF_FLOATS  ? 4 * depth
           : form == COLUMNS_OF_BYTES ? depth + depth / 2
                                      : 2 * depth + 128;
}

uint64_t columns_direct_stride(const struct problem *problem, const struct method *method) {
    const struct ggml_tensor *input = &problem->input;
    const bool readable = !method->is_tiled && method->form == COLUMNS_OF_FLOATS && !problem->has_glu &&
                          input->type == GGML_TYPE_F32 && input->ne[0] % 16 == 0 &&
                          tensor_rows_aligned(input, 16);
    return readable && ggml_is_contiguous(input) ? ggml_row_size(input->type, input->ne[0]) : 0;
}

static bool can_read_quads(const struct ggml_tensor *tensor) {
    return tensor->ne[0] % 4 == 0 && tensor_rows_aligned(tensor, 4 * ggml_type_size(tensor->type));
}

void columns_prepare(struct planner *planner, const struct problem *problem, enum column_form form,
                     uint64_t first, uint64_t count, struct range target) {
    const struct ggml_tensor *input = &problem->input;
    const struct ggml_tensor *up = problem->has_glu ? &problem->up : NULL;
    const prepare_arguments arguments = {.source = tensor_strided(input),
                                         .up = tensor_strided(up),
                                         .columns = target.address,
                                         .column_stride = column_bytes(problem, form),
                                         .depth = (u32)input->ne[0],
                                         .padded_depth = (u32)column_padded_depth(problem),
                                         .extent = {(u32)input->ne[1], (u32)input->ne[2]},
                                         .first_column = (u32)first,
                                         .alpha = problem->glu.alpha,
                                         .limit = problem->glu.limit};
    const uint64_t quads = arguments.padded_depth / 4;
    struct dispatch dispatch = {
        .kernel = {.shader = &shader_prepare_runs,
                   .threads = planner_threads(planner, 128),
                   .constants = {input->type, can_read_quads(input) && (!up || can_read_quads(up)),
                                 up ? problem->glu.variant : NO_GLU, form == COLUMNS_OF_BYTES}},
        .grid = {1, (uint32_t)count},
        WITH_ARGUMENTS(arguments),
        .reads = {tensor_range(input), tensor_range(up)},
        .writes = {target},
        .bytes = count * (arguments.column_stride + (up ? 2 : 1) * ggml_row_size(input->type, input->ne[0]))};
    if (form == COLUMNS_OF_HALVES) {
        const uint32_t threads = planner_threads(planner, quads > 1024 ? 512 : quads > 256 ? 256 : 64);
        dispatch.kernel.shader = &shader_prepare_halves;
        dispatch.kernel.threads = threads;
        dispatch.kernel.constants[3] =
            (uint32_t)min_u64(round_up(divide_up(quads, threads), 4), MAX_KEPT_QUADS);
    } else {
        dispatch.grid[0] = (uint32_t)divide_up(quads, dispatch.kernel.threads);
    }
    planner_emit(planner, &dispatch);
}
