// The configurations of the integer GEMM kernels.
#include "ops/matmul/gemm_int8.h"

#include "kernel/coopmat.h"
#include "ops/matmul/kernels.h"
#include "shaders.h"

#define STEP_UNITS 2
#define MAX_LOADS 4 // of rows, for each thread: EACH_OF_4
// Registers, by the statistics of Mesa's compilers: for one load that is in flight, and for all but the sums
// and their operands.
#define LOAD_REGISTERS 14
#define OTHER_REGISTERS 40
#define SHORT_ROWS 1024
#define SHORT_ROW_PASSES 4

static uint32_t group_runs(const struct matmul *matmul) {
    return matmul->format.scale_span / 16;
}

static const char *find_obstacle(const struct gpu_caps *caps, const struct matmul *matmul) {
    if (matmul->format.is_float) {
        return "the weights are floats";
    }
    if (matmul->least_precision != INPUT_INT8) {
        return "the node keeps its input in floats";
    }
    return caps->limits.subgroup_size < 8 ? "quantising 32 activations takes 8 lanes" : NULL;
}

static bool has_registers(const struct gpu_caps *caps, uint32_t threads, uint32_t registers) {
    return registers + OTHER_REGISTERS <=
           gpu_kernel_registers(caps, &(struct gpu_kernel){.threads = threads});
}

// What a kernel's own loop takes: registers for each thread, and slots of shared memory.
struct footprint {
    uint32_t registers, code_slots, result_slots;
};

// Fills in what gemm_int8.glsl needs. A second buffer and the prefetch are left out where they do not fit.
static const char *configure_steps(const struct gpu_caps *caps, const struct matmul *matmul,
                                   const struct gemm_shape *shape, struct footprint footprint,
                                   struct matmul_config *config) {
    const uint32_t threads = config->kernel.threads, rows = config->block_rows, tokens = config->block_tokens;
    const uint32_t row_loads = (uint32_t)divide_up((uint64_t)STEP_UNITS * rows, threads);
    const uint32_t token_loads = (uint32_t)divide_up((uint64_t)STEP_UNITS * tokens, threads);
    const uint32_t groups = 2 * STEP_UNITS / group_runs(matmul);
    const uint32_t buffer_slots = footprint.code_slots + INT8_FACTOR_SLOTS(rows, tokens, STEP_UNITS, groups);
    const uint32_t free_slots = (caps->limits.shared_bytes - matmul->format.codebook_bytes) / 16;
    uint32_t *constants = config->kernel.constants;
    constants[GEMM_BLOCK_ROWS_CONSTANT] = rows;
    constants[GEMM_BLOCK_TOKENS_CONSTANT] = tokens;
    constants[GEMM_STEP_UNITS_CONSTANT] = STEP_UNITS;
    constants[INT8_GROUP_RUNS_CONSTANT] = group_runs(matmul);
    constants[INT8_BUFFERS_CONSTANT] = shape->has_two_buffers && 2 * buffer_slots < free_slots ? 2 : 1;
    constants[INT8_PREFETCHES_CONSTANT] =
        has_registers(caps, threads, footprint.registers + LOAD_REGISTERS * (row_loads + token_loads));
    constants[CODEBOOK_WORDS_CONSTANT] = matmul->format.codebook_bytes / 4;
    config->input_type = INPUT_INT8_32;
    if (row_loads > MAX_LOADS || !has_registers(caps, threads, footprint.registers)) {
        return "it takes too many registers";
    }
    return max_u64(buffer_slots, footprint.result_slots) < free_slots ? NULL
                                                                      : "it takes too much shared memory";
}

// A thread keeps its sums, and 32 codes, a scale and an offset for each row.
static uint32_t dot_registers(struct dot_shape shape) {
    return shape.thread_rows * (shape.thread_tokens + 10);
}

static uint32_t dot_threads(struct dot_shape shape) {
    return shape.block_rows / shape.thread_rows * (shape.block_tokens / shape.thread_tokens);
}

const char *gemm_configure_dot_int8(const struct gpu_caps *caps, const struct matmul *matmul,
                                    const struct gemm_shape *shape, struct matmul_config *config) {
    const char *obstacle = find_obstacle(caps, matmul);
    if (obstacle) {
        return obstacle;
    }
    struct dot_shape dot = shape->dot;
    if (!has_registers(caps, dot_threads(dot), dot_registers(dot))) {
        dot.thread_rows = 4;
    }
    *config = (struct matmul_config){.kernel = {&shader_gemm_dot_int8[matmul->format.index],
                                                dot_threads(dot),
                                                {[DOT_THREAD_ROWS_CONSTANT] = dot.thread_rows,
                                                 [DOT_THREAD_TOKENS_CONSTANT] = dot.thread_tokens}},
                                     .block_rows = dot.block_rows,
                                     .block_tokens = dot.block_tokens};
    const uint32_t planes = DOT_ROW_PLANE(dot.block_rows) + DOT_TOKEN_PLANE(dot.block_tokens);
    return configure_steps(caps, matmul, shape,
                           (struct footprint){dot_registers(dot), 2 * STEP_UNITS * planes}, config);
}

// A subgroup keeps its sums, three tiles for each of its row tiles, and two for the product in hand.
static uint32_t coopmat_registers(const struct gpu_caps *caps, struct coopmat_shape shape) {
    const uint32_t tiles = shape.row_tiles * (shape.token_tiles + 3) + 2;
    return tiles * caps->int8_matrix.m * caps->int8_matrix.n / caps->limits.subgroup_size;
}

static uint32_t coopmat_threads(const struct gpu_caps *caps, struct coopmat_shape shape) {
    return shape.down * shape.across * caps->limits.subgroup_size;
}

static const char *find_matrix_obstacle(const struct gpu_caps *caps, const struct matmul *matmul) {
    return caps->tier == GPU_TIER_COOPMAT && caps->int8_matrix.m
               ? find_obstacle(caps, matmul)
               : "the device has no int8 cooperative matrices";
}

// All but the constants of the kernel's own loop.
static struct matmul_config config_of_tiles(const struct gpu_caps *caps, const struct gpu_shader *shader,
                                            struct coopmat_shape tiles) {
    const struct gpu_matrix_shape tile = caps->int8_matrix;
    return (struct matmul_config){.kernel = {shader,
                                             coopmat_threads(caps, tiles),
                                             {[COOPMAT_M_CONSTANT] = tile.m,
                                              [COOPMAT_N_CONSTANT] = tile.n,
                                              [COOPMAT_K_CONSTANT] = tile.k,
                                              [GEMM_ROW_TILES_CONSTANT] = tiles.row_tiles,
                                              [GEMM_TOKEN_TILES_CONSTANT] = tiles.token_tiles}},
                                  .block_rows = tiles.down * tiles.row_tiles * tile.m,
                                  .block_tokens = tiles.across * tiles.token_tiles * tile.n};
}

const char *gemm_configure_coopmat_int8(const struct gpu_caps *caps, const struct matmul *matmul,
                                        const struct gemm_shape *shape, struct matmul_config *config) {
    const struct gpu_matrix_shape tile = caps->int8_matrix;
    const char *obstacle = find_matrix_obstacle(caps, matmul);
    if (obstacle) {
        return obstacle;
    }
    if (tile.k > matmul->format.scale_span) {
        return "the format has two scales within one tile's K";
    }
    struct coopmat_shape tiles = shape->coopmat;
    while (tiles.row_tiles > 1 &&
           !has_registers(caps, coopmat_threads(caps, tiles), coopmat_registers(caps, tiles))) {
        tiles.row_tiles /= 2;
        tiles.down *= 2;
    }
    *config = config_of_tiles(caps, &shader_gemm_coopmat_int8[matmul->format.index], tiles);
    const struct footprint footprint = {
        coopmat_registers(caps, tiles),
        (config->block_rows + config->block_tokens) * TILED_LINE(STEP_UNITS, tile.k),
        COOPMAT_RESULT_SLOTS(tiles.down * tiles.across, tile.n, tiles.row_tiles * tile.m)};
    return configure_steps(caps, matmul, shape, footprint, config);
}

// A subgroup keeps its sums, and for each row tile a step's codes, their scales and a product. Some devices
// hold the codes twice.
static uint32_t requantised_registers(const struct gpu_caps *caps, struct coopmat_shape shape) {
    const struct gpu_matrix_shape tile = caps->int8_matrix;
    const uint32_t lanes = caps->limits.subgroup_size;
    const uint32_t copies = gpu_left_tile_registers(caps) * 2 * lanes / (caps->matrix.m * caps->matrix.k);
    const uint32_t tiles = shape.row_tiles * (shape.token_tiles + 2) + 1;
    return (tiles * tile.m * tile.n + copies * shape.row_tiles * tile.m * INT8_128_GROUP / 4) / lanes;
}

static uint32_t requantised_load_registers(const struct matmul *matmul, const struct matmul_config *config) {
    const uint64_t threads = config->kernel.threads, units = INT8_128_GROUP / 32;
    return (uint32_t)(divide_up(units * config->block_rows, threads) *
                          (weights_unit_registers(&matmul->format) + 2) +
                      divide_up(2 * units * config->block_tokens, threads) * 5);
}

static bool suffices(const struct gpu_caps *caps, struct coopmat_shape tiles, uint32_t load_registers) {
    return registers_suffice(caps, &(struct gpu_kernel){.threads = coopmat_threads(caps, tiles)},
                             requantised_registers(caps, tiles) + load_registers + OTHER_REGISTERS);
}

const char *gemm_configure_requantised(const struct gpu_caps *caps, const struct matmul *matmul,
                                       const struct gemm_shape *shape, struct matmul_config *config) {
    const struct gpu_matrix_shape tile = caps->int8_matrix;
    const char *obstacle = find_matrix_obstacle(caps, matmul);
    if (obstacle) {
        return obstacle;
    }
    if (!can_requantise(matmul->format.type)) {
        return "the format is too fine to requantise";
    }
    struct coopmat_shape tiles = shape->coopmat;
    while (tiles.row_tiles > 1 && !suffices(caps, tiles, LOAD_REGISTERS)) {
        tiles.row_tiles /= 2;
        tiles.down *= 2;
    }
    *config = config_of_tiles(caps, &shader_gemm_requantised[matmul->format.index], tiles);
    const uint32_t rows = config->block_rows, tokens = config->block_tokens;
    // An expert's short rows take less time than finding its tokens does.
    const bool repeats =
        matmul->ids && matmul->weights->ne[0] <= SHORT_ROWS && matmul->weights->ne[1] >= 8LL * rows;
    uint32_t *constants = config->kernel.constants;
    constants[GEMM_BLOCK_ROWS_CONSTANT] = rows;
    constants[GEMM_BLOCK_TOKENS_CONSTANT] = tokens;
    constants[GEMM_STEP_UNITS_CONSTANT] = INT8_128_GROUP / 32;
    constants[REQUANTISED_PASSES_CONSTANT] = repeats ? SHORT_ROW_PASSES : 1;
    constants[INT8_PREFETCHES_CONSTANT] = suffices(caps, tiles, requantised_load_registers(matmul, config));
    constants[CODEBOOK_WORDS_CONSTANT] = matmul->format.codebook_bytes / 4;
    config->input_type = INPUT_INT8_128;
    config->block_rows *= constants[REQUANTISED_PASSES_CONSTANT];
    if (!suffices(caps, tiles, LOAD_REGISTERS)) {
        return "it takes too many registers";
    }
    const uint64_t slots =
        max_u64(REQUANTISED_SLOTS(rows + tokens, tile.k),
                COOPMAT_RESULT_SLOTS(tiles.down * tiles.across, tile.n, tiles.row_tiles * tile.m));
    return 16 * slots + sizeof(uint32_t) * (tokens + 4) + matmul->format.codebook_bytes <=
                   caps->limits.shared_bytes
               ? NULL
               : "it takes too much shared memory";
}
