// The GEMM kernels, and the shapes that they come in.
#include "ops/matmul/gemm.h"
#include "ops/matmul/kernels.h"
#include "ops/matmul/layout.h"
#include "shaders.h"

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
    const bool offsets_fit =
        max_u64(matmul->weights->nb[1], ggml_row_size(type, matmul->weights->ne[0])) < 16 * MIB;
    return matmul->format.is_float || !offsets_fit
               ? 0
               : (uint32_t)WINDOW_ROW_SLOTS(ggml_row_size(type, 256), BLOCK_ALIGNMENT(ggml_type_size(type)));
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
                   {MATRIX_SHAPE_CONSTANTS(caps), [GEMM_BLOCK_ROWS_CONSTANT] = rows,
                    [GEMM_BLOCK_TOKENS_CONSTANT] = tokens, [GEMM_STEP_UNITS_CONSTANT] = units,
                    [GEMM_ROW_TILES_CONSTANT] = shape->row_tiles,
                    [GEMM_TOKEN_TILES_CONSTANT] = shape->token_tiles, [GEMM_PARTS_CONSTANT] = layout.parts,
                    [GEMM_PART_STRIDE_CONSTANT] = layout.part_stride,
                    [GEMM_ROW_LANES_CONSTANT] = layout.row_lanes,
                    [GEMM_ROW_STRIDE_CONSTANT] = layout.row_stride, [GEMM_CLUSTER_CONSTANT] = layout.cluster,
                    [GEMM_WINDOWED_CONSTANT] = windowed, [GEMM_SIDE_BY_SIDE_CONSTANT] = by_sides,
                    [CODEBOOK_WORDS_CONSTANT] = matmul->format.codebook_bytes / 4}},
        .input_type = INPUT_F16,
        .block_rows = rows,
        .block_tokens = tokens};

    const uint32_t token_slots =
        staged ? STAGED_TOKEN_SLOTS(units) : DIRECT_TOKEN_SLOTS(by_sides, layout.parts, units);
    const uint32_t operand_slots = staged ? STAGED_OPERAND_SLOTS(rows, tokens, token_slots)
                                          : DIRECT_OPERAND_SLOTS(by_sides, tokens, token_slots);
    const uint32_t result_slots =
        COOPMAT_RESULT_SLOTS(subgroups, caps->matrix.n, shape->row_tiles * caps->matrix.m);
    const uint64_t slots = max_u64(operand_slots, result_slots) +
                           WINDOW_SLOTS(rows * shape->across, windowed ? window_slots(matmul) : 0);
    const uint32_t row_loads = staged ? (uint32_t)divide_up((uint64_t)rows * units, threads)
                                      : shape->row_tiles * caps->matrix.m / layout.row_lanes;
    const bool unrolls = row_loads <= 4 && (staged || 16 * layout.parts <= 4 * caps->matrix.k); // EACH_OF_4
    return unrolls && threads <= caps->limits.threads && threads >= token_slots &&
           16 * slots + matmul->format.codebook_bytes + COOPMAT_OTHER_BYTES(rows, tokens) <=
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
                                                {[GEMM_BLOCK_ROWS_CONSTANT] = rows,
                                                 [GEMM_BLOCK_TOKENS_CONSTANT] = tokens,
                                                 [GEMM_STEP_UNITS_CONSTANT] = 1}},
                                     .input_type = INPUT_F32,
                                     .block_rows = rows,
                                     .block_tokens = tokens};
    return threads <= caps->limits.threads &&
           (rows + tokens) * PORTABLE_LINE * 16 <= caps->limits.shared_bytes;
}

bool gemm_configure(const struct builder *builder, const struct matmul *matmul, int shape, uint32_t split_k,
                    struct matmul_config *config) {
    const struct gpu_caps *caps = builder_caps(builder);
    const bool use_matrices = caps->tier == GPU_TIER_COOPMAT && matmul->least_precision != INPUT_F32 &&
                              coopmat_config(builder, matmul, 0, config);
    if (!(use_matrices ? coopmat_config : portable_config)(builder, matmul, shape, config)) {
        return false;
    }
    config->kernel.constants[ROUTED_CONSTANT] = matmul->ids != NULL;
    config->kernel.constants[WIDE_ROWS_CONSTANT] = weights_rows_are_wide(matmul->weights);
    // With split-K, the kernel stores partial sums to a temporary, and the reduction runs the epilogue.
    const struct epilogue empty = {0};
    const struct epilogue *epilogue = split_k > 1 ? &empty : &matmul->epilogue;
    epilogue_specialise(epilogue, &config->kernel);
    config->kernel.constants[GEMM_WIDE_RESULT_CONSTANT] = use_matrices && matmul->weights->ne[1] % 4 == 0 &&
                                                          value_address(matmul->result) % 16 == 0 &&
                                                          chain_is_aligned(&epilogue->chain);
    config->is_gemm = true;
    config->split_k = split_k;
    return split_k == 1 || (!matmul->ids && split_k * value_bytes(matmul->result) <=
                                                builder_scaled(builder, MAX_SPLIT_K_BYTES));
}
