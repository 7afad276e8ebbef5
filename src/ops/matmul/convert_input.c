// Prepares activations for the product kernels.
#include "ops/matmul/convert_input.h"
#include "ops/matmul/kernels.h"
#include "shaders.h"

#define MAX_KEPT_QUADS 16

uint64_t input_padded_k(const struct matmul *matmul) {
    return round_up((uint64_t)matmul->input->ne[0], COLUMN_PADDING);
}

// Halves get a whole cache line for their scale, so that every column starts on one.
uint64_t input_column_bytes(const struct matmul *matmul, enum input_type type) {
    const uint64_t depth = input_padded_k(matmul);
    return type == INPUT_F32 ? 4 * depth : type == INPUT_INT8 ? depth + depth / 2 : 2 * depth + 128;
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

uint64_t input_even_stride(const struct prologue *prologue) {
    const uint64_t stride = even_stride(&prologue->values);
    return !prologue_gates(prologue) || even_stride(&prologue->gates) == stride ? stride : 0;
}

static bool can_read_quads(const struct value *tensor) {
    return tensor->ne[0] % 4 == 0 && value_rows_aligned(tensor, 4 * ggml_type_size(tensor->type));
}

// A norm's sum and the peak of a column of halves take one workgroup for the column.
static void shape_dispatch(const struct builder *builder, const struct matmul *matmul, enum input_type type,
                           struct dispatch *dispatch) {
    const uint64_t quads = input_padded_k(matmul) / 4;
    const bool whole = type == INPUT_F16 || matmul->prologue.gain;
    const uint32_t threads = builder_threads(builder, !whole         ? 128
                                                      : quads > 1024 ? 512
                                                      : quads > 256  ? 256
                                                                     : 64);
    const uint64_t kept =
        whole ? min_u64(power_of_two_at_least(divide_up(quads, threads)), MAX_KEPT_QUADS) : 1;
    dispatch->kernel.shader = type == INPUT_F16 ? &shader_convert_input_f16 : &shader_convert_input;
    dispatch->kernel.threads = threads;
    dispatch->grid[0] = whole ? 1 : (uint32_t)divide_up(quads, threads);
    prologue_specialise(&matmul->prologue, kept, &dispatch->kernel);
}

void input_convert(struct builder *builder, const struct matmul *matmul, enum input_type type, uint64_t first,
                   uint64_t count, struct range target) {
    const struct value *values = &matmul->prologue.values, *gates = prologue_gates(&matmul->prologue);
    const convert_input_arguments arguments = {.values = value_strided(values),
                                               .gates = value_strided(gates),
                                               .prologue = prologue_parameters_of(&matmul->prologue),
                                               .columns = target.address,
                                               .column_stride = input_column_bytes(matmul, type),
                                               .k = (u32)values->ne[0],
                                               .padded_k = (u32)input_padded_k(matmul),
                                               .extent = {(u32)values->ne[1], (u32)values->ne[2]},
                                               .first_column = (u32)first};
    struct dispatch dispatch = {
        .kernel.constants = {values->type, can_read_quads(values) && (!gates || can_read_quads(gates)),
                             type == INPUT_INT8},
        .grid = {1, (uint32_t)count},
        WITH_ARGUMENTS(arguments),
        .reads = {value_range(values), value_range(gates), value_range(matmul->prologue.gain)},
        .writes = {target},
        .bytes =
            count * (arguments.column_stride + (gates ? 2 : 1) * ggml_row_size(values->type, values->ne[0]))};
    shape_dispatch(builder, matmul, type, &dispatch);
    builder_emit(builder, &dispatch);
}
