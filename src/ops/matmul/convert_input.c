// The dispatch that runs the prologue and converts the input, for kernels that do not do so themselves.
#include "ops/matmul/convert_input.h"
#include "ops/matmul/arguments.h"
#include "ops/matmul/kernels.h"
#include "shaders.h"

#define MAX_KEPT_VEC4S 16
#define MOST_SUBGROUPS 32
#define PART_THREADS 128 // of a workgroup that takes part of a column, with a vec4 each

uint64_t input_padded_k(const struct matmul *matmul) {
    return round_up((uint64_t)matmul->input->ne[0], INPUT_PADDING);
}

// f16 columns get a whole cache line for their scale, so that every column starts on one.
uint64_t input_column_bytes(const struct matmul *matmul, enum input_type type) {
    const uint64_t k = input_padded_k(matmul);
    return type == INPUT_F32 ? 4 * k : type == INPUT_F16 ? 2 * k + 128 : k + k / 2;
}

// 0 unless the columns are aligned runs of f32, evenly spaced.
static uint64_t even_stride(const struct value *value) {
    uint64_t stride = 0, columns = 1;
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        if (value->ne[dim] > 1) {
            stride = columns == 1 ? value->nb[dim] : stride;
            if (value->nb[dim] != stride * columns) {
                return 0;
            }
            columns *= (uint64_t)value->ne[dim];
        }
    }
    const bool readable =
        value->type == GGML_TYPE_F32 && value->ne[0] % 16 == 0 && value_rows_aligned(value, 16);
    return !readable ? 0 : columns == 1 ? ggml_row_size(value->type, value->ne[0]) : stride;
}

uint64_t input_even_stride(const struct prologue *prologue) {
    const uint64_t stride = even_stride(&prologue->values);
    const bool gates_match = !prologue_gates(prologue) || even_stride(&prologue->gates) == stride;
    return gates_match && stride <= UINT32_MAX ? stride : 0;
}

static bool can_read_vec4s(const struct value *value) {
    return value->ne[0] % 4 == 0 && value_rows_aligned(value, 4 * ggml_type_size(value->type));
}

static const struct gpu_shader *shader_for(enum input_type type) {
    return type == INPUT_F16       ? &shader_convert_input_f16
           : type == INPUT_INT8_32 ? &shader_convert_input_int8
                                   : &shader_convert_input;
}

// A long norm's sum and the peak behind a column's scale take one workgroup for the column. The GEMV kernel's
// columns are few, so that what counts is the time of one workgroup.
static void shape_dispatch(const struct builder *builder, const struct matmul *matmul, enum input_type type,
                           struct dispatch *dispatch) {
    const struct prologue *prologue = &matmul->prologue;
    const uint64_t vec4s = input_padded_k(matmul) / 4;
    const bool is_for_gemm = type == INPUT_F16 || type == INPUT_INT8_32;
    const bool whole =
        is_for_gemm || (prologue->norms && (prologue->norms > 1 || 4LL * PART_THREADS % prologue->span != 0));
    const uint64_t most_threads = (uint64_t)MOST_SUBGROUPS * builder_caps(builder)->limits.subgroup_size;
    const uint32_t threads = builder_threads(
        builder, !whole         ? PART_THREADS
                 : !is_for_gemm ? min_u64(power_of_two_at_least(vec4s), max_u64(most_threads, 512))
                 : vec4s > 1024 ? 512
                 : vec4s > 256  ? 256
                                : 64);
    const uint64_t kept =
        whole ? min_u64(power_of_two_at_least(divide_up(vec4s, threads)), MAX_KEPT_VEC4S) : 1;
    dispatch->kernel.shader = shader_for(type);
    dispatch->kernel.threads = threads;
    dispatch->grid[0] = whole ? 1 : (uint32_t)divide_up(vec4s, threads);
    prologue_specialise(&matmul->prologue, kept, &dispatch->kernel);
}

static strided columns_of(const struct value *value, uint64_t stride) {
    return value && stride ? (strided){value_address(value), {value->nb[0], stride}} : value_strided(value);
}

static void emit(struct builder *builder, const struct matmul *matmul, enum input_type type, uint64_t first,
                 uint64_t count, struct range target, uint64_t padded_k, uint64_t column_bytes) {
    const struct value *values = &matmul->prologue.values, *gates = prologue_gates(&matmul->prologue);
    // Evenly spaced columns count as one dimension, so that a reshaped input shares its conversion.
    const uint64_t stride = input_even_stride(&matmul->prologue);
    const convert_input_arguments arguments = {
        .values = columns_of(values, stride),
        .gates = columns_of(gates, stride),
        .prologue = prologue_bind(builder, &matmul->prologue, first, count),
        .columns = bind_range(builder, ACCESS_WRITE, target),
        .column_stride = column_bytes,
        .k = (u32)values->ne[0],
        .padded_k = (u32)padded_k,
        .extent = {(u32)(stride ? value_rows(values) : values->ne[1]), stride ? 1 : (u32)values->ne[2]},
        .first_column = (u32)first};
    struct dispatch dispatch = {
        .kernel.constants = {[CONVERT_SOURCE_TYPE_CONSTANT] = values->type,
                             [CONVERT_WIDE_CONSTANT] =
                                 can_read_vec4s(values) && (!gates || can_read_vec4s(gates)),
                             [CONVERT_RUN_DISTANCE_CONSTANT] =
                                 type == INPUT_INT8 ? matmul->format.run_distance : 0},
        .grid = {1, (uint32_t)count},
        WITH_ARGUMENTS(arguments),
        .bytes =
            count * (arguments.column_stride + (gates ? 2 : 1) * ggml_row_size(values->type, values->ne[0]))};
    shape_dispatch(builder, matmul, type, &dispatch);
    builder_emit(builder, &dispatch);
}

void input_convert(struct builder *builder, const struct matmul *matmul, enum input_type type, uint64_t first,
                   uint64_t count, struct range target) {
    emit(builder, matmul, type, first, count, target, input_padded_k(matmul),
         input_column_bytes(matmul, type));
}

bool matmul_emit_norm(struct builder *builder, const struct value *source, float epsilon,
                      const struct value *gain, const struct value *result) {
    struct matmul matmul = {.input = source};
    if (!prologue_of_norm(source, epsilon, gain, &matmul.prologue) || !value_is_contiguous(result) ||
        !value_rows_aligned(result, 16)) {
        return false;
    }
    emit(builder, &matmul, INPUT_F32, 0, value_rows(result), value_range(result), (uint64_t)result->ne[0],
         ggml_row_size(result->type, result->ne[0]));
    return true;
}
