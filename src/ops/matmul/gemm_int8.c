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

const char *gemm_configure_coopmat_int8(const struct gpu_caps *caps, const struct matmul *matmul,
                                        const struct gemm_shape *shape, struct matmul_config *config) {
    const struct gpu_matrix_shape tile = caps->int8_matrix;
    const char *obstacle = find_obstacle(caps, matmul);
    if (obstacle) {
        return obstacle;
    }
    if (caps->tier != GPU_TIER_COOPMAT || !tile.m) {
        return "the device has no int8 cooperative matrices";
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
    *config = (struct matmul_config){.kernel = {&shader_gemm_coopmat_int8[matmul->format.index],
                                                coopmat_threads(caps, tiles),
                                                {[COOPMAT_M_CONSTANT] = tile.m,
                                                 [COOPMAT_N_CONSTANT] = tile.n,
                                                 [COOPMAT_K_CONSTANT] = tile.k,
                                                 [GEMM_ROW_TILES_CONSTANT] = tiles.row_tiles,
                                                 [GEMM_TOKEN_TILES_CONSTANT] = tiles.token_tiles}},
                                     .block_rows = tiles.down * tiles.row_tiles * tile.m,
                                     .block_tokens = tiles.across * tiles.token_tiles * tile.n};
    const struct footprint footprint = {
        coopmat_registers(caps, tiles),
        (config->block_rows + config->block_tokens) * TILED_LINE(STEP_UNITS, tile.k),
        COOPMAT_RESULT_SLOTS(tiles.down * tiles.across, tile.n, tiles.row_tiles * tile.m)};
    return configure_steps(caps, matmul, shape, footprint, config);
}
