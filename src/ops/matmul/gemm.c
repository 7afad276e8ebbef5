// The tiled product kernels, and the shapes that they come in.
#include "ops/matmul/kernels.h"
#include "ops/matmul/layout.h"
#include "shaders.h"

#define WINDOWED_CONSTANT 16

// How weights reach the tiles, and how activations are staged beside them; see the shaders.
enum route { STAGED, DIRECT, DIRECT_BY_SIDES, WINDOWED };

// A workgroup is `down` x `across` subgroups, each with row_tiles x token_tiles of the device's tiles.
struct coopmat_shape {
    enum route route;
    uint32_t down, across, row_tiles, token_tiles;
};

// The comments give rows x tokens for tiles of 16.
static const struct coopmat_shape coopmat_shapes[] = {
    {STAGED, 2, 2, 2, 2},          // 64 x 64
    {STAGED, 2, 2, 4, 4},          // 128 x 128
    {STAGED, 4, 1, 2, 2},          // 128 x 32
    {DIRECT_BY_SIDES, 4, 1, 2, 8}, // 128 x 128
    {DIRECT_BY_SIDES, 8, 1, 2, 8}, // 256 x 128
    {DIRECT_BY_SIDES, 4, 1, 2, 4}, // 128 x 64
    {DIRECT_BY_SIDES, 8, 1, 1, 4}, // 128 x 64
    {DIRECT, 8, 1, 1, 2},          // 128 x 32
    {DIRECT, 4, 1, 1, 2},          // 64 x 32
    {DIRECT, 4, 1, 1, 1},          // 64 x 16
    {WINDOWED, 8, 1, 1, 2},        // 128 x 32
    {WINDOWED, 4, 1, 1, 1},        // 64 x 16
};

static const struct {
    uint32_t threads, block_rows, block_tokens;
} portable_shapes[] = {{128, 64, 32}, {256, 128, 64}, {128, 128, 16}};

int gemm_shape_count(void) {
    return (int)COUNT_OF(coopmat_shapes);
}

// Of one row, as window.glsl has it. 0 where there can be no window.
static uint32_t window_slots(const struct matmul *matmul) {
    const enum ggml_type type = matmul->format.type;
    const uint64_t alignment = (ggml_type_size(type) | 16) & (~(ggml_type_size(type) | 16) + 1);
    const bool offsets_fit =
        max_u64(matmul->weights->nb[1], ggml_row_size(type, matmul->weights->ne[0])) < 16 * MIB;
    return matmul->format.is_float || !offsets_fit
               ? 0
               : (uint32_t)divide_up(ggml_row_size(type, 256) + 16 - alignment, 16);
}

static bool coopmat_config(const struct builder *builder, const struct matmul *matmul, int index,
                           struct matmul_config *config) {
    const struct gpu_caps *caps = builder_caps(builder);
    const struct coopmat_shape *shape = &coopmat_shapes[index];
    const bool staged = shape->route == STAGED;
    const bool windowed = shape->route == WINDOWED;
    const bool by_sides = shape->route == DIRECT_BY_SIDES;
    struct tile_layout layout = {0};
    if ((windowed && !window_slots(matmul)) ||
        (!staged && !(builder->target->device && tile_layout_of(builder->target->device, &layout)))) {
        return false;
    }
    const uint32_t units = staged ? 2 : windowed ? 8 : layout.parts;
    const uint32_t subgroups = shape->down * shape->across;
    const uint32_t threads = subgroups * caps->limits.subgroup_size;
    const uint32_t rows = shape->down * shape->row_tiles * caps->matrix.m;
    const uint32_t tokens = shape->across * shape->token_tiles * caps->matrix.n;
    *config = (struct matmul_config){
        .kernel = {&(staged ? shader_gemm_staged : shader_gemm_direct)[matmul->format.index],
                   threads,
                   {MATRIX_SHAPE_CONSTANTS(caps), 0, rows, tokens, units, shape->row_tiles,
                    shape->token_tiles, layout.parts, layout.part_stride, layout.row_lanes, layout.row_stride,
                    layout.cluster, [WINDOWED_CONSTANT] = windowed, by_sides,
                    [CODEBOOK_WORDS_CONSTANT] = matmul->format.codebook_bytes / 4}},
        .input_type = INPUT_F16,
        .block_rows = rows,
        .block_tokens = tokens};

    const uint32_t token_slots = by_sides ? 2 * layout.parts : 4 * units;
    const uint32_t operand_slots = (staged     ? rows + tokens
                                    : by_sides ? 2 * tokens
                                               : tokens) *
                                   (token_slots + 1);
    const uint32_t result_slots = subgroups * caps->matrix.n * (shape->row_tiles * caps->matrix.m / 4 + 1);
    const uint64_t slots =
        max_u64(operand_slots, result_slots) + (windowed ? rows * shape->across * window_slots(matmul) : 0);
    const uint32_t row_loads = staged ? (uint32_t)divide_up((uint64_t)rows * units, threads)
                                      : shape->row_tiles * caps->matrix.m / layout.row_lanes;
    const bool unrolls = row_loads <= 4 && (staged || 16 * layout.parts <= 4 * caps->matrix.k); // EACH_OF_4
    return unrolls && threads <= caps->limits.threads && threads >= token_slots &&
           16 * (slots + 3) + matmul->format.codebook_bytes + 8ULL * tokens + 4ULL * rows <=
               caps->limits.shared_bytes;
}

static bool portable_config(const struct builder *builder, const struct matmul *matmul, int index,
                            struct matmul_config *config) {
    const struct gpu_caps *caps = builder_caps(builder);
    if (index >= (int)COUNT_OF(portable_shapes)) {
        return false;
    }
    const uint32_t threads = portable_shapes[index].threads;
    const uint32_t rows = portable_shapes[index].block_rows;
    const uint32_t tokens = portable_shapes[index].block_tokens;
    *config = (struct matmul_config){.kernel = {&shader_gemm_portable[matmul->format.index],
                                                threads,
                                                {[ROUTED_CONSTANT + 1] = rows, tokens, 1}},
                                     .input_type = INPUT_F32,
                                     .block_rows = rows,
                                     .block_tokens = tokens};
    return threads <= caps->limits.threads && (rows + tokens) * 9 * 16 <= caps->limits.shared_bytes;
}

bool gemm_configure(const struct builder *builder, const struct matmul *matmul, int shape,
                    struct matmul_config *config) {
    const struct gpu_caps *caps = builder_caps(builder);
    const bool use_matrices = caps->tier == GPU_TIER_COOPMAT && matmul->least_precision != INPUT_F32 &&
                              coopmat_config(builder, matmul, 0, config);
    if (!(use_matrices ? coopmat_config : portable_config)(builder, matmul, shape, config)) {
        return false;
    }
    config->kernel.constants[ROUTED_CONSTANT] = matmul->ids != NULL;
    config->kernel.constants[WIDE_ROWS_CONSTANT] = weights_rows_are_wide(matmul->weights);
    config->kernel.constants[WIDE_RESULT_CONSTANT] =
        use_matrices && matmul->weights->ne[1] % 4 == 0 &&
        (value_address(matmul->result) | value_address(matmul->addend)) % 16 == 0;
    config->is_gemm = true;
    config->split_k = 1;
    return true;
}
