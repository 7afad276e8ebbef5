// Configures the kernels on cooperative matrices. Words are 32-bit registers of one lane.
#include "kernel/coopmat.h"
#include "ops/attention/attention.h"
#include "shaders.h"

#define MAX_TILE_ROWS 64

// The matrix kernel.
#define MATRIX_WORDS 256 // it keeps whole pieces in flight, and the addresses of its unrolled loops
#define MAX_SUM_WORDS 128
#define HELD_WORDS 160 // sums and fetched pieces together
// A limit of this much shared memory is all that a compute unit has; a smaller one is a part of that.
#define WHOLE_SHARED_BYTES (64 * KIB)

#define STAGED_THREADS 256
#define MOST_STAGED_COLUMNS 256 // so that a band has 16 cells

_Static_assert(MAX_TILE_ROWS <= 64 &&
                   ATTENTION_MAX_VALUE_WIDTH <= 1LL * ATTENTION_SUBGROUPS * ATTENTION_PIECE_F16X8S,
               "matrix_non_finite.glsl keeps two bits for each row in an f16x8 for each column");

const char *attention_matrix_obstacle(const struct gpu_caps *caps, const struct attention *attention) {
    if (attention_is_fused(attention)) {
        return ONLY_SHORT_IS_FUSED;
    }
    if (caps->tier != GPU_TIER_COOPMAT || caps->limits.subgroup_size < 8) {
        return "the device has no cooperative matrices on subgroups of 8 or more";
    }
    return attention_in_f16x8s(attention) ? NULL : "its operands are not aligned f16x8 vectors";
}

static uint32_t key_pieces(const struct attention *attention) {
    return ATTENTION_KEY_PIECES((uint32_t)attention->keys->ne[0]);
}

static uint32_t value_slice(const struct attention *attention) {
    const uint64_t columns = divide_up(attention->values->ne[0], ATTENTION_SUBGROUPS);
    return (uint32_t)(columns > 64 ? round_up(columns, 64) : max_u64(16, power_of_two_at_least(columns)));
}

static uint32_t area_f16x8s(const struct attention *attention, uint32_t rows) {
    const uint64_t strip = ATTENTION_STRIP(value_slice(attention)),
                   band = ATTENTION_PIECE_F16X8S / (strip / 8);
    return (uint32_t)max_u64(band * ATTENTION_VALUE_STRIDE(strip), (uint64_t)rows * ATTENTION_FLOAT_STRIDE) +
           1;
}

static uint32_t sum_words(const struct gpu_caps *caps, const struct attention *attention, uint32_t rows) {
    return rows * value_slice(attention) / caps->limits.subgroup_size;
}

// Of both kernels. A row has its queries, its weights, its rescale and its multiplier.
static uint64_t shared_bytes(const struct attention *attention, uint32_t rows, uint32_t other_f16x8s) {
    const uint64_t row_f16x8s = ATTENTION_QUERY_STRIDE(key_pieces(attention)) + ATTENTION_WEIGHT_STRIDE;
    return 16 * (rows * row_f16x8s + other_f16x8s) + 4 * (2ULL * rows + ATTENTION_LIVE_WORDS);
}

// Any tile but the smallest leaves room for other workgroups. Each subgroup has an area and a flag of finite
// sums.
static bool matrix_tile_fits(const struct gpu_caps *caps, const struct attention *attention, uint32_t rows,
                             bool smallest) {
    const uint64_t limit = caps->limits.shared_bytes;
    const uint64_t bytes = shared_bytes(attention, rows, ATTENTION_SUBGROUPS * area_f16x8s(attention, rows)) +
                           4ULL * ATTENTION_SUBGROUPS;
    return bytes <= (smallest || limit < WHOLE_SHARED_BYTES ? limit : WHOLE_SHARED_BYTES / 2) &&
           sum_words(caps, attention, rows) <= MAX_SUM_WORDS;
}

// `most_rows` is 0 if no tile fits.
static struct attention_tiling matrix_tiling(const struct gpu_caps *caps, const struct attention *attention) {
    const uint32_t threads = ATTENTION_SUBGROUPS * caps->limits.subgroup_size;
    struct attention_tiling tiling = {(uint32_t)max_u64(caps->matrix.m, threads / 8), 0, ATTENTION_BLOCK};
    for (uint32_t rows = tiling.least_rows;
         rows <= MAX_TILE_ROWS && matrix_tile_fits(caps, attention, rows, rows == tiling.least_rows);
         rows += tiling.least_rows) {
        tiling.most_rows = rows;
    }
    return tiling;
}

// The smallest tile waits for memory, so it fetches up to a whole block ahead. The others need only have
// their values on the way while they multiply keys, and the reverse.
static uint32_t pieces_ahead(const struct gpu_caps *caps, const struct attention *attention, uint32_t rows,
                             bool smallest) {
    const uint64_t keys = key_pieces(attention), values = value_slice(attention) / 16;
    const uint64_t piece_words = ATTENTION_PIECE_F16X8S * 4 / caps->limits.subgroup_size;
    const uint64_t room = max_u64(1, (HELD_WORDS - sum_words(caps, attention, rows)) / piece_words);
    return (uint32_t)min_u64(room, smallest ? keys + values : max_u64(keys, values));
}

static struct gpu_kernel matrix_kernel(const struct gpu_caps *caps, const struct attention *attention,
                                       uint32_t rows, bool smallest) {
    return (struct gpu_kernel){caps->quirks & QUIRK_SLOW_UNROLLING ? &shader_attention_matrix_rolled
                                                                   : &shader_attention_matrix,
                               ATTENTION_SUBGROUPS * caps->limits.subgroup_size,
                               {MATRIX_SHAPE_CONSTANTS(caps),
                                [ATTENTION_MASK_IN_F16X8_CONSTANT] = attention_mask_in_f16x8(attention),
                                [ATTENTION_KEY_WIDTH_CONSTANT] = (uint32_t)attention->keys->ne[0],
                                [ATTENTION_VALUE_WIDTH_CONSTANT] = (uint32_t)attention->values->ne[0],
                                [ATTENTION_SLICE_CONSTANT] = value_slice(attention),
                                [ATTENTION_AHEAD_CONSTANT] = pieces_ahead(caps, attention, rows, smallest),
                                [ATTENTION_AREA_CONSTANT] = area_f16x8s(attention, rows)}};
}

const char *attention_configure_matrix(const struct builder *builder, const void *described,
                                       const void *parameters, void *config) {
    (void)parameters;
    const struct attention *attention = described;
    const struct gpu_caps *caps = builder_caps(builder);
    const char *obstacle = attention_matrix_obstacle(caps, attention);
    if (obstacle) {
        return obstacle;
    }
    const struct gpu_kernel workgroup = {.threads = ATTENTION_SUBGROUPS * caps->limits.subgroup_size};
    if (gpu_kernel_registers(caps, &workgroup) < MATRIX_WORDS) {
        return "a thread has too few registers";
    }
    const struct attention_tiling tiling = matrix_tiling(caps, attention);
    if (!tiling.most_rows) {
        return "no tile fits the shared memory and the registers";
    }
    struct attention_config *shape = config;
    *shape = attention_shape(builder, attention, tiling);
    shape->kernel = matrix_kernel(caps, attention, shape->rows, shape->rows == tiling.least_rows);
    attention_set_constants(attention, shape);
    return NULL;
}

static uint32_t staged_area_f16x8s(uint32_t rows, uint32_t columns) {
    const uint32_t keys = ATTENTION_BLOCK * ATTENTION_STAGED_KEY_STRIDE;
    const uint32_t values = columns * ATTENTION_STAGED_VALUE_STRIDE(columns);
    const uint32_t floats = rows * ATTENTION_STAGED_FLOAT_STRIDE;
    return (uint32_t)max_u64(max_u64(keys, values), floats);
}

// Each row also has a token, a scale and a mask factor, and the workgroup a flag.
static uint64_t staged_shared_bytes(const struct attention *attention, uint32_t rows, uint32_t columns) {
    return shared_bytes(attention, rows, staged_area_f16x8s(rows, columns)) + 4 * (3ULL * rows + 1) +
           ATTENTION_TILE_BYTES;
}

const char *attention_configure_staged(const struct builder *builder, const void *described,
                                       const void *parameters, void *config) {
    const struct attention *attention = described;
    const struct attention_staging *staging = parameters;
    const struct gpu_caps *caps = builder_caps(builder);
    const char *obstacle = attention_matrix_obstacle(caps, attention);
    if (obstacle) {
        return obstacle;
    }
    struct gpu_kernel kernel = {caps->quirks & QUIRK_SLOW_UNROLLING ? &shader_attention_staged_rolled
                                                                    : &shader_attention_staged,
                                builder_threads(builder, STAGED_THREADS),
                                {MATRIX_SHAPE_CONSTANTS(caps)},
                                .subgroup_size = staging->subgroup_size};
    const uint32_t most_sums = attention_sum_words(caps, &kernel);
    uint32_t columns = (uint32_t)min_u64(MOST_STAGED_COLUMNS, attention_columns(attention, most_sums));
    if (staged_shared_bytes(attention, staging->passes * kernel.threads / 8, columns) >
        caps->limits.shared_bytes) {
        kernel.threads = ATTENTION_THREADS;
    }
    const uint32_t rows = staging->passes * kernel.threads / 8;
    if (staged_shared_bytes(attention, rows, columns) > caps->limits.shared_bytes) {
        columns = (uint32_t)min_u64(columns, MOST_STAGED_COLUMNS / 2);
    }
    if (staged_shared_bytes(attention, rows, columns) > caps->limits.shared_bytes ||
        rows * columns / kernel.threads > most_sums) {
        return "no tile fits the shared memory and the registers";
    }
    const uint32_t subgroups = kernel.threads / gpu_kernel_subgroup_size(caps, &kernel);
    const uint32_t subgroup_columns = 64 / caps->matrix.n;
    if (subgroups < subgroup_columns || rows % (subgroups / subgroup_columns * caps->matrix.m) != 0) {
        return "its subgroups cannot share a tile in whole matrices";
    }
    struct attention_config *shape = config;
    *shape = attention_shape(builder, attention, (struct attention_tiling){rows, rows, ATTENTION_BLOCK});
    shape->kernel = kernel;
    shape->kernel.constants[ATTENTION_AREA_CONSTANT] = staged_area_f16x8s(rows, columns);
    attention_set_columns(attention, columns, shape);
    return NULL;
}
