// Configures the tiled and the portable kernel, which need no cooperative matrices.
#include "ops/attention/attention.h"
#include "shaders.h"

#define PORTABLE_ROW_WORDS 32 // registers for each row of the portable kernel

#define LEAST_TILED_ROWS (ATTENTION_THREADS / 8)
#define MOST_TILED_ROWS 64
#define MOST_TILED_THREADS 256
#define PASS_SUM_WORDS 16 // a row's eight products and eight queries take as many registers
#define BAND_F16X8S 512

const char *attention_configure_portable(const struct builder *builder, const void *described,
                                         const void *parameters, void *config) {
    (void)parameters;
    const struct attention *attention = described;
    if (attention_is_fused(attention)) {
        return ONLY_SHORT_IS_FUSED;
    }
    const struct gpu_kernel kernel = {&shader_attention_portable,
                                      ATTENTION_THREADS,
                                      {[ATTENTION_ALIGNED_CONSTANT] = attention_caches_in_vec8s(attention)}};
    const bool fits_eight = attention->keys->ne[0] * 8 <= ATTENTION_QUERY_FLOATS &&
                            8 * PORTABLE_ROW_WORDS <= gpu_kernel_registers(builder_caps(builder), &kernel);
    struct attention_config *shape = config;
    *shape = attention_shape(builder, attention,
                             (struct attention_tiling){4, fits_eight ? 8 : 4, ATTENTION_THREADS});
    shape->kernel = kernel;
    attention_set_constants(attention, shape);
    return NULL;
}

// The tiled kernel's shared memory. See attention_tiled.comp.
struct tiled_memory {
    uint32_t planes, columns;
};

static uint32_t band_cells(struct tiled_memory memory) {
    return (uint32_t)max_u64(8, BAND_F16X8S / (memory.planes * memory.columns / 8));
}

static uint32_t tiled_area_f16x8s(struct tiled_memory memory, uint32_t rows) {
    return (uint32_t)max_u64(rows * ATTENTION_TILED_QUERY_STRIDE +
                                 ATTENTION_TILED_VEC8S * memory.planes * ATTENTION_TILED_KEY_STRIDE,
                             rows * ATTENTION_TILED_WEIGHT_STRIDE(memory.planes) +
                                 band_cells(memory) * memory.planes * memory.columns / 8);
}

// A row also has its address and five words, and the workgroup the number of a band.
static uint64_t tiled_shared_bytes(struct tiled_memory memory, uint32_t rows) {
    return 16ULL * tiled_area_f16x8s(memory, rows) + 4 * (7ULL * rows + 1 + ATTENTION_LIVE_WORDS) +
           ATTENTION_TILE_BYTES;
}

static const char *find_tiled_obstacle(const struct gpu_caps *caps, const struct attention *attention,
                                       bool packed) {
    if (attention_is_fused(attention)) {
        return ONLY_SHORT_IS_FUSED;
    }
    if (caps->limits.subgroup_size < 8) {
        return "the device has no subgroups of 8 or more";
    }
    if (!packed) {
        return attention_in_vec8s(attention) ? NULL : "its operands are not aligned vectors of 8";
    }
    // Where a register is as wide as the smallest subgroup, each half of a pair takes one.
    if (!caps->float16 || caps->limits.subgroup_register_bytes) {
        return "the device has no packed f16 arithmetic";
    }
    return attention_in_f16x8s(attention) ? NULL : "its operands are not aligned f16x8 vectors";
}

const char *attention_configure_tiled(const struct builder *builder, const void *described,
                                      const void *parameters, void *config) {
    const struct attention *attention = described;
    const bool packed = *(const bool *)parameters;
    const struct gpu_caps *caps = builder_caps(builder);
    const char *obstacle = find_tiled_obstacle(caps, attention, packed);
    if (obstacle) {
        return obstacle;
    }
    struct gpu_kernel kernel = {packed ? &shader_attention_tiled_f16 : &shader_attention_tiled,
                                builder_threads(builder, MOST_TILED_THREADS)};
    const uint32_t sums = attention_sum_words(caps, &kernel);
    struct tiled_memory memory = {packed ? 1 : 2, attention_columns(attention, sums)};
    // The smallest tile with 256 columns fits any device.
    if (tiled_shared_bytes(memory, LEAST_TILED_ROWS) > caps->limits.shared_bytes) {
        memory.columns /= 2;
    }
    const uint32_t passes = (uint32_t)max_u64(1, sums / max_u64(PASS_SUM_WORDS, memory.columns / 8));
    uint32_t most_rows = (uint32_t)min_u64(MOST_TILED_ROWS, passes * kernel.threads / 8);
    while (tiled_shared_bytes(memory, most_rows) > caps->limits.shared_bytes) {
        most_rows /= 2;
    }
    struct attention_config *shape = config;
    *shape = attention_shape(builder, attention,
                             (struct attention_tiling){LEAST_TILED_ROWS, most_rows, ATTENTION_BLOCK});
    shape->rows = (uint32_t)power_of_two_at_least(shape->rows);
    kernel.threads = (uint32_t)max_u64(ATTENTION_THREADS, shape->rows * 8 / passes);
    kernel.constants[ATTENTION_AREA_CONSTANT] = tiled_area_f16x8s(memory, shape->rows);
    kernel.constants[ATTENTION_BAND_CONSTANT] = band_cells(memory);
    shape->kernel = kernel;
    attention_set_columns(attention, memory.columns, shape);
    return NULL;
}
