// The configurations of the GEMM kernels.
#include "ops/matmul/gemm.h"
#include "ops/matmul/kernels.h"
#include "shaders.h"

#define MOST_WIDELY_LOADED_WORDS 12 // of a unit
#define FEW_TOKENS 32

// Of one row, as window.glsl has it. 0 where there can be no window.
static uint32_t window_slots(const struct matmul *matmul) {
    const enum ggml_type type = matmul->format.type;
    const bool offsets_fit =
        max_u64(matmul->weights->nb[1], ggml_row_size(type, matmul->weights->ne[0])) < 16 * MIB;
    return matmul->format.is_float || !offsets_fit
               ? 0
               : (uint32_t)WINDOW_ROW_SLOTS(ggml_row_size(type, 256), BLOCK_ALIGNMENT(ggml_type_size(type)));
}

// Where a subgroup's registers are fixed, the staged kernel has none to load ahead into.
static bool is_compact(const struct gpu_caps *caps, enum gemm_route route) {
    return route == GEMM_STAGED && caps->limits.subgroup_register_bytes;
}

static const struct gpu_shader *coopmat_shaders(const struct gpu_caps *caps, enum gemm_route route,
                                                const struct coopmat_shape *shape) {
    const bool stays_rolled = shape->compiles_quickly && caps->quirks & QUIRK_SLOW_UNROLLING;
    return is_compact(caps, route) || stays_rolled ? shader_gemm_staged_compact
           : route == GEMM_STAGED                  ? shader_gemm_staged
                                                   : shader_gemm_direct;
}

static const char too_many_registers[] = "it takes too many registers";

// A thread keeps its share of the sums, and an address and the loaded words for each of its rows and tokens.
// The staged kernel adds the tiles that it multiplies, and the direct one its decoded rows.
static uint64_t coopmat_registers(const struct gpu_caps *caps, const struct matmul *matmul,
                                  enum gemm_route route, const struct matmul_config *config,
                                  uint32_t row_loads, uint32_t token_slots) {
    const uint64_t threads = config->kernel.threads, tokens = config->block_tokens;
    const uint32_t operands =
        route == GEMM_STAGED ? 8 * (config->kernel.constants[GEMM_ROW_TILES_CONSTANT] + 1) : 20 * row_loads;
    return (is_compact(caps, route) ? 28 : 12) + config->block_rows * tokens / threads + operands +
           row_loads * (weights_unit_registers(&matmul->format) + 4ULL) +
           5 * divide_up(tokens * token_slots, threads);
}

static const char *configure_tiles(const struct builder *builder, const struct matmul *matmul,
                                   enum gemm_route route, const struct coopmat_shape *shape,
                                   struct matmul_config *config) {
    const struct gpu_caps *caps = builder_caps(builder);
    const bool staged = route == GEMM_STAGED, windowed = route == GEMM_WINDOWED,
               by_sides = route == GEMM_SIDE_BY_SIDE;
    const struct gpu_tile_layout layout = staged ? (struct gpu_tile_layout){0} : caps->tile_layout;
    if (matmul->least_precision == INPUT_F32) {
        return "the node keeps its input in f32";
    }
    if (!staged && !layout.parts) {
        return "the layout of the device's tiles is not known";
    }
    if (windowed && !window_slots(matmul)) {
        return "the weights are floats, or their rows are too long for a window";
    }
    if (windowed && matmul->epilogue.gate.weights) {
        return "a window has the rows of one matrix";
    }
    const uint32_t units = staged ? 2 : windowed ? 8 : layout.parts;
    const uint32_t subgroups = shape->down * shape->across;
    const uint32_t threads =
        subgroups * (shape->subgroup_size ? shape->subgroup_size : caps->limits.subgroup_size);
    const uint32_t rows = shape->down * shape->row_tiles * caps->matrix.m;
    const uint32_t tokens = shape->across * shape->token_tiles * caps->matrix.n;
    *config = (struct matmul_config){
        .kernel = {&coopmat_shaders(caps, route, shape)[matmul->format.index],
                   threads,
                   {MATRIX_SHAPE_CONSTANTS(caps), [GEMM_BLOCK_ROWS_CONSTANT] = rows,
                    [GEMM_BLOCK_TOKENS_CONSTANT] = tokens, [GEMM_STEP_UNITS_CONSTANT] = units,
                    [GEMM_ROW_TILES_CONSTANT] = shape->row_tiles,
                    [GEMM_TOKEN_TILES_CONSTANT] = shape->token_tiles, [GEMM_PARTS_CONSTANT] = layout.parts,
                    [GEMM_PART_STRIDE_CONSTANT] = layout.part_stride,
                    [GEMM_ROW_LANES_CONSTANT] = layout.row_lanes,
                    [GEMM_ROW_STRIDE_CONSTANT] = layout.row_stride, [GEMM_CLUSTER_CONSTANT] = layout.cluster,
                    [GEMM_WINDOWED_CONSTANT] = windowed, [GEMM_SIDE_BY_SIDE_CONSTANT] = by_sides,
                    [CODEBOOK_WORDS_CONSTANT] = matmul->format.codebook_bytes / 4},
                   .subgroup_size = shape->subgroup_size},
        .input_type = INPUT_F16,
        .block_rows = rows,
        .block_tokens = tokens};

    const uint32_t token_slots =
        staged ? STAGED_TOKEN_SLOTS(units) : DIRECT_TOKEN_SLOTS(by_sides, layout.parts, units);
    const uint32_t operand_slots = staged ? STAGED_OPERAND_SLOTS(rows, tokens, token_slots)
                                          : DIRECT_OPERAND_SLOTS(by_sides, layout.parts, tokens, token_slots);
    const uint32_t result_slots =
        COOPMAT_RESULT_SLOTS(subgroups, caps->matrix.n, shape->row_tiles * caps->matrix.m);
    const uint64_t slots = max_u64(operand_slots, result_slots) +
                           WINDOW_SLOTS(rows * shape->across, windowed ? window_slots(matmul) : 0);
    const uint32_t row_loads = staged ? (uint32_t)divide_up((uint64_t)rows * units, threads)
                                      : shape->row_tiles * caps->matrix.m / layout.row_lanes;
    const bool unrolls = row_loads <= 4 && (staged || 16 * layout.parts <= 4 * caps->matrix.k); // EACH_OF_4
    if (!unrolls || threads < token_slots) {
        return "its loads do not fit the device's tiles and subgroups";
    }
    const uint64_t shared_bytes =
        16 * slots + matmul->format.codebook_bytes + COOPMAT_OTHER_BYTES(rows, tokens);
    if (shared_bytes > caps->limits.shared_bytes) {
        return "it takes too much shared memory";
    }
    const uint64_t registers = coopmat_registers(caps, matmul, route, config, row_loads, token_slots);
    return registers_suffice(caps, &config->kernel, registers) ? NULL : too_many_registers;
}

// More subgroups share the block until each one's part fits in its registers.
static const char *configure_staged(const struct builder *builder, const struct matmul *matmul,
                                    struct coopmat_shape shape, struct matmul_config *config) {
    const char *obstacle = configure_tiles(builder, matmul, GEMM_STAGED, &shape, config);
    while (obstacle == too_many_registers && shape.row_tiles * shape.token_tiles > 1) {
        if (shape.row_tiles > shape.token_tiles) {
            shape.row_tiles /= 2;
            shape.down *= 2;
        } else {
            shape.token_tiles /= 2;
            shape.across *= 2;
        }
        obstacle = configure_tiles(builder, matmul, GEMM_STAGED, &shape, config);
    }
    return obstacle;
}

static const char *configure_coopmat(const struct builder *builder, const struct matmul *matmul,
                                     const struct gemm_shape *named, struct matmul_config *config) {
    const struct gpu_caps *caps = builder_caps(builder);
    if (caps->tier != GPU_TIER_COOPMAT) {
        return "the device has no cooperative matrices";
    }
    if (named->route != GEMM_STAGED) {
        return configure_tiles(builder, matmul, named->route, &named->coopmat, config);
    }
    if (named->replaces_direct && caps->tile_layout.parts) {
        return "the direct kernel has this shape";
    }
    // Tiles that are smaller than 16x16 take more subgroups for the same block, if there is room for it.
    struct coopmat_shape whole = named->coopmat;
    whole.down *= 16 / caps->matrix.m;
    whole.across *= 16 / caps->matrix.n;
    return configure_staged(builder, matmul, whole, config) || !gpu_kernel_fits(caps, &config->kernel)
               ? configure_staged(builder, matmul, named->coopmat, config)
               : NULL;
}

static const char *configure_portable(const struct builder *builder, const struct matmul *matmul,
                                      const struct portable_shape *shape, struct matmul_config *config) {
    const uint32_t threads = shape->threads, rows = shape->block_rows, tokens = shape->block_tokens;
    *config = (struct matmul_config){.kernel = {&shader_gemm_portable[matmul->format.index],
                                                threads,
                                                {[GEMM_BLOCK_ROWS_CONSTANT] = rows,
                                                 [GEMM_BLOCK_TOKENS_CONSTANT] = tokens,
                                                 [GEMM_STEP_UNITS_CONSTANT] = 1}},
                                     .input_type = INPUT_F32,
                                     .block_rows = rows,
                                     .block_tokens = tokens};
    const uint32_t shared_bytes = (rows + tokens) * PORTABLE_LINE * 16;
    return shared_bytes <= builder_caps(builder)->limits.shared_bytes ? NULL
                                                                      : "it takes too much shared memory";
}

static const char *configure_route(const struct builder *builder, const struct matmul *matmul,
                                   const struct gemm_shape *shape, struct matmul_config *config) {
    switch (shape->route) {
    case GEMM_PORTABLE: return configure_portable(builder, matmul, &shape->portable, config);
    case GEMM_DOT_INT8: return gemm_configure_dot_int8(builder_caps(builder), matmul, shape, config);
    case GEMM_COOPMAT_INT8: return gemm_configure_coopmat_int8(builder_caps(builder), matmul, shape, config);
    default: return configure_coopmat(builder, matmul, shape, config);
    }
}

// Neighbouring lanes read different rows, so a load takes the cache a turn for each row, however wide it is.
// Wider ones cost registers and selections, which a large unit and a block of few tokens can spare least.
static uint32_t vector_bytes(const struct gpu_caps *caps, const struct matmul *matmul, enum gemm_route route,
                             uint32_t block_tokens) {
    if (!(caps->quirks & QUIRK_SPLITS_LOADS) || route == GEMM_WINDOWED || block_tokens <= FEW_TOKENS) {
        return 4;
    }
    return matmul->ids || weights_unit_registers(&matmul->format) > MOST_WIDELY_LOADED_WORDS ? 8 : 16;
}

static bool can_store_vec4s(const struct matmul *matmul, const struct epilogue *epilogue) {
    return matmul->weights->ne[1] % 4 == 0 && value_address(matmul->result) % 16 == 0 &&
           chain_is_aligned(&epilogue->chain);
}

void gemm_specialise_store(const struct epilogue *epilogue, bool is_wide, struct gpu_kernel *kernel) {
    epilogue_specialise(epilogue, kernel);
    kernel->constants[GEMM_GLU_CONSTANT] = epilogue->gate.weights ? epilogue->gate.glu.variant : NO_GLU;
    kernel->constants[GEMM_WIDE_RESULT_CONSTANT] = is_wide;
}

const char *gemm_configure(const struct builder *builder, const void *problem, const void *parameters,
                           void *configured) {
    const struct matmul *matmul = problem;
    const struct gemm_shape *shape = parameters;
    struct matmul_config *config = configured;
    const uint32_t split_k = shape->split_k;
    if (matmul->epilogue.slot_weights) {
        return "only the GEMV kernel has the MoE combine";
    }
    if (split_k > 1 &&
        (matmul->ids || partial_sum_bytes(matmul, split_k) > builder_scaled(builder, MAX_SPLIT_K_BYTES))) {
        return "split-K needs a dense matmul with a small result";
    }
    const char *obstacle = configure_route(builder, matmul, shape, config);
    if (obstacle) {
        return obstacle;
    }
    config->kernel.constants[ROUTED_CONSTANT] = matmul->ids != NULL;
    config->kernel.constants[WIDE_ROWS_CONSTANT] = weights_rows_are_wide(matmul->weights);
    config->kernel.constants[GEMM_VECTOR_BYTES_CONSTANT] =
        vector_bytes(builder_caps(builder), matmul, shape->route, config->block_tokens);
    // With split-K, the kernel stores partial sums to a temporary, and the reduction runs the epilogue.
    const struct epilogue empty = {0};
    const struct epilogue *epilogue = split_k > 1 ? &empty : &matmul->epilogue;
    gemm_specialise_store(epilogue, can_store_vec4s(matmul, epilogue), &config->kernel);
    config->kernel.constants[GEMM_HAS_GATE_CONSTANT] = matmul->epilogue.gate.weights != NULL;
    config->block_rows /= matmul_sides(matmul);
    config->reduces_vec4s = split_k > 1 && can_store_vec4s(matmul, &matmul->epilogue);
    config->is_gemm = true;
    config->split_k = split_k;
    return NULL;
}
