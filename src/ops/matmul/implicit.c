// The variants of the implicit GEMM, and how they are timed.
#include "ops/matmul/implicit.h"

#include "ops/matmul/kernels.h"
#include "ops/table.h"
#include "shaders.h"

#define PORTABLE_THREADS 128
#define PORTABLE_STEP 64
// A thread's loops come round about once for every four elements of K.
#define ELEMENTS_A_TURN 4
// Up to this many multiplications, the least kernel is done before tiles could be filled.
#define MAX_TINY_MULTIPLICATIONS (1 << 22)
#define FEW_COLUMNS 8
// The dummy tensors are cut down to these, which still fill any device.
#define MAX_TIMED_K 1024
#define MAX_TIMED_COLUMNS 1024
#define MAX_TIMED_RESULTS (16 * MIB)
// Of a thread, beside its sums and its operands.
#define OTHER_REGISTERS 44

static const char *const too_many_registers = "it takes too many registers";

struct implicit_shape {
    uint32_t rows, columns, step, threads;
    bool compiles_quickly; // it takes the compact build where unrolling is slow
};

static int64_t count_rows(const struct implicit_gemm *gemm) {
    return patches_places(&gemm->patches) * gemm->patches.batch;
}

static uint64_t count_multiplications(const struct implicit_gemm *gemm) {
    return (uint64_t)value_elements(&gemm->filters) * (uint64_t)count_rows(gemm);
}

// See pack_position in implicit.glsl.
static bool positions_fit_a_word(const struct patches *patches) {
    double values = 1;
    for (const struct patches_axis *axis = patches->axes; axis < patches->axes + 3; axis++) {
        values *= 2 * (double)power_of_two_at_least(patches_span(axis) + 1);
    }
    return values <= 1 + (double)UINT32_MAX;
}

static struct implicit_config config_of(const struct implicit_gemm *gemm, const struct gpu_shader *shader,
                                        const struct implicit_shape *shape) {
    struct implicit_config config = {{shader,
                                      shape->threads,
                                      {[IMPLICIT_IMAGE_TYPE_CONSTANT] = gemm->patches.image->type,
                                       [IMPLICIT_FILTER_TYPE_CONSTANT] = gemm->filters.type,
                                       [IMPLICIT_PADDED_CONSTANT] = patches_are_padded(&gemm->patches),
                                       [IMPLICIT_BLOCK_ROWS_CONSTANT] = shape->rows,
                                       [IMPLICIT_BLOCK_COLUMNS_CONSTANT] = shape->columns,
                                       [IMPLICIT_STEP_CONSTANT] = shape->step}},
                                     shape->rows,
                                     shape->columns};
    epilogue_specialise(&gemm->epilogue, &config.kernel);
    return config;
}

static const char *configure_portable(const struct builder *builder, const void *gemm, const void *parameters,
                                      void *configured) {
    (void)builder;
    *(struct implicit_config *)configured = config_of(gemm, &shader_implicit_portable, parameters);
    return NULL;
}

static bool has_wide_filters(const struct value *filters) {
    return filters->ne[0] % 8 == 0 && value_rows_aligned(filters, 16);
}

// The subgroups cut the block into parts that are as nearly square as can be.
static uint32_t count_subgroups_down(const struct implicit_shape *shape, uint32_t subgroups) {
    uint32_t down = 1;
    for (uint32_t across = 1; down * across < subgroups;) {
        *(shape->rows / down > shape->columns / across ? &down : &across) *= 2;
    }
    return down;
}

static const char *configure_tiles(const struct gpu_caps *caps, const struct implicit_gemm *gemm,
                                   const struct implicit_shape *shape, struct implicit_config *config) {
    const struct gpu_matrix_shape tile = caps->matrix;
    const uint32_t subgroups = shape->threads / caps->limits.subgroup_size;
    const uint32_t down = count_subgroups_down(shape, subgroups), subgroup_rows = shape->rows / down;
    if (subgroup_rows < tile.m || shape->columns * down < tile.n * subgroups ||
        shape->threads > shape->rows * shape->step / 8) {
        return "the block is too small for its subgroups";
    }
    const bool is_compact = caps->limits.subgroup_register_bytes ||
                            (shape->compiles_quickly && caps->quirks & QUIRK_SLOW_UNROLLING);
    *config =
        config_of(gemm, is_compact ? &shader_implicit_coopmat_compact : &shader_implicit_coopmat, shape);
    uint32_t *constants = config->kernel.constants;
    memcpy(constants, (uint32_t[]){MATRIX_SHAPE_CONSTANTS(caps)}, 3 * sizeof *constants);
    constants[IMPLICIT_WIDE_FILTERS_CONSTANT] = has_wide_filters(&gemm->filters);
    constants[IMPLICIT_SUBGROUPS_DOWN_CONSTANT] = down;

    const uint64_t slots = max_u64(IMPLICIT_OPERAND_SLOTS((uint64_t)shape->rows, shape->columns, shape->step),
                                   IMPLICIT_RESULT_SLOTS((uint64_t)subgroups, tile.n, subgroup_rows));
    if (16 * slots + IMPLICIT_OTHER_BYTES(shape->rows, shape->columns, shape->step) >
        caps->limits.shared_bytes) {
        return "it takes too much shared memory";
    }
    const uint64_t registers =
        (shape->rows * shape->columns + (shape->rows + shape->columns) * shape->step) / shape->threads +
        (subgroup_rows / tile.m + 1ULL) * gpu_left_tile_registers(caps) + OTHER_REGISTERS;
    return registers_suffice(caps, &config->kernel, registers) ? NULL : too_many_registers;
}

// More threads share the block until each one's part fits in its registers.
static const char *configure_coopmat(const struct builder *builder, const void *problem,
                                     const void *parameters, void *config) {
    const struct implicit_gemm *gemm = problem;
    const struct gpu_caps *caps = builder_caps(builder);
    if (caps->tier != GPU_TIER_COOPMAT) {
        return "the device has no cooperative matrices";
    }
    if (gemm->least_precision == INPUT_F32) {
        return "the node keeps its input in f32";
    }
    if (value_is_empty(&gemm->filters)) {
        return "its first step needs an element";
    }
    struct implicit_shape shape = *(const struct implicit_shape *)parameters;
    const char *obstacle = configure_tiles(caps, gemm, &shape, config);
    while (obstacle == too_many_registers) {
        shape.threads *= 2;
        obstacle = configure_tiles(caps, gemm, &shape, config);
    }
    return obstacle;
}

static void emit(struct builder *builder, const void *problem, const void *configured) {
    const struct implicit_gemm *gemm = problem;
    const struct implicit_config *config = configured;
    const uint64_t column_rows = implicit_gemm_column_rows(gemm);
    const implicit_arguments arguments = {.patches = patches_bind(builder, &gemm->patches),
                                          .filters = bind_value(builder, ACCESS_READ, &gemm->filters),
                                          .result = bind_value(builder, ACCESS_WRITE, gemm->result),
                                          .element_stride = (u32)gemm->filters.nb[0],
                                          .filter_stride = (u32)gemm->filters.nb[1],
                                          .rows = (u32)count_rows(gemm),
                                          .columns = (u32)gemm->filters.ne[1],
                                          .column_rows = divisor_of(column_rows),
                                          .epilogue =
                                              epilogue_bind(builder, &gemm->epilogue, column_rows, 0,
                                                            value_elements(gemm->result) / column_rows)};
    const uint64_t column_blocks = divide_up(arguments.columns, config->block_columns);
    builder_emit(builder,
                 &(struct dispatch){.kernel = config->kernel,
                                    .grid = {column_blocks, divide_up(arguments.rows, config->block_rows)},
                                    WITH_ARGUMENTS(arguments),
                                    .flops = 2 * column_blocks * config->block_columns * arguments.rows *
                                             arguments.patches.elements});
}

// clang-format off
#define COOPMAT(rows, columns, step, threads) \
    {"implicit_coopmat_" #rows "x" #columns, configure_coopmat, emit, \
     &(const struct implicit_shape){rows, columns, step, threads}, true}
#define PORTABLE(rows, columns, needs_timing) \
    {"implicit_portable_" #rows "x" #columns, configure_portable, emit, \
     &(const struct implicit_shape){rows, columns, PORTABLE_STEP, PORTABLE_THREADS}, needs_timing}

// A name gives a workgroup's places and filters.
static const struct variant variants[] = {
    {"implicit_coopmat_64x64", configure_coopmat, emit, &(const struct implicit_shape){64, 64, 64, 256, true}},
    COOPMAT(256, 128, 32, 256),
    COOPMAT(128, 256, 32, 256),
    COOPMAT(128, 128, 32, 256),
    COOPMAT(128, 64, 32, 256),
    COOPMAT(128, 32, 32, 128),
    COOPMAT(64, 128, 64, 256),
    COOPMAT(32, 64, 128, 256),
    PORTABLE(256, 16, false),
    PORTABLE(128, 16, true),
    PORTABLE(128, 8, false),
};
// clang-format on

static bool is_tiny(const struct implicit_gemm *gemm) {
    return count_multiplications(gemm) <= MAX_TINY_MULTIPLICATIONS;
}

static const struct variant *preferred(const struct builder *builder, const void *problem) {
    (void)builder;
    const struct implicit_gemm *gemm = problem;
    return is_tiny(gemm) || gemm->filters.ne[1] <= FEW_COLUMNS ? &variants[COUNT_OF(variants) - 1] : NULL;
}

static bool tuning_key(const struct builder *builder, const void *problem, struct tuning_key *key) {
    const struct implicit_gemm *gemm = problem;
    const uint64_t columns = min_u64(round_up(gemm->filters.ne[1], 16), MAX_TIMED_COLUMNS);
    const uint64_t rows = (uint64_t)count_rows(gemm) * divide_up(gemm->filters.ne[1], MAX_TIMED_COLUMNS);
    *key = (struct tuning_key){
        gemm->filters.type,
        {[IMPLICIT_KEY_K] = min_u64(round_to_half_octave(gemm->filters.ne[0]), MAX_TIMED_K),
         [IMPLICIT_KEY_ROWS] = round_to_half_octave(min_u64(rows, MAX_TIMED_RESULTS / columns)),
         [IMPLICIT_KEY_COLUMNS] = columns,
         [IMPLICIT_KEY_PADDED] = patches_are_padded(&gemm->patches),
         [IMPLICIT_KEY_PRECISION] = gemm->least_precision == INPUT_F32 ? INPUT_F32 : INPUT_F16}};
    return !preferred(builder, gemm) && !(builder_caps(builder)->quirks & QUIRK_SLOW_GEMM);
}

static bool is_plausible(const struct builder *builder, const struct tuning_key *key,
                         const struct variant *variant, const void *problem, const void *configured) {
    (void)builder, (void)problem;
    const struct implicit_config *config = configured;
    return !variant->needs_timing || key->is_exhaustive ||
           (config->block_columns < 2 * key->sizes[IMPLICIT_KEY_COLUMNS] &&
            config->block_rows <= key->sizes[IMPLICIT_KEY_ROWS]);
}

const struct family implicit_family = {.name = "implicit",
                                       WITH_VARIANTS(variants),
                                       .problem_bytes = sizeof(struct implicit_gemm),
                                       .config_bytes = sizeof(struct implicit_config),
                                       .preferred = preferred,
                                       .self_test_case = implicit_self_test_case,
                                       .tuning_key = tuning_key,
                                       .size_names = {"k", "places", "filters", "padded", "input"},
                                       .tuning_case = implicit_tuning_case,
                                       .is_plausible = is_plausible};

bool implicit_gemm_lower(struct builder *builder, const struct implicit_gemm *gemm) {
    if (!value_is_contiguous(gemm->result) || value_bytes(&gemm->filters) > UINT32_MAX) {
        return builder_decline(builder, "the result is not contiguous, or the kernel spans 4 GiB or more");
    }
    if (patches_are_padded(&gemm->patches) && !positions_fit_a_word(&gemm->patches)) {
        return builder_decline(builder, "a padded window spans too many pixels");
    }
    return builder_require_few_terms(builder, divide_up(gemm->filters.ne[0], ELEMENTS_A_TURN)) &&
           variant_lower(builder, &implicit_family, gemm, &(struct implicit_config){0});
}
