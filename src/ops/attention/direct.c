// Configures the direct kernel.
#include "kernel/coopmat.h"
#include "ops/attention/attention.h"
#include "shaders.h"

// Of a thread, beside its tiles and its loads. Compilers that spill readily need more.
#define OTHER_REGISTERS 24
#define SPILL_MARGIN 56

struct direct_shape {
    uint32_t subgroups, row_tiles, cells;
};

// The best first. More rows for a subgroup share its reads of shared memory, and more cells share the
// barriers.
static const struct direct_shape shapes[] = {{4, 2, 64}, {8, 1, 64}, {8, 1, 32}};

static uint32_t count_rows(const struct gpu_caps *caps, struct direct_shape shape) {
    return shape.subgroups * shape.row_tiles * caps->matrix.m;
}

// A row tile has its queries, its sums and a block's scores. The rolled build keeps them in memory.
static bool registers_suffice(const struct gpu_caps *caps, const struct attention *attention,
                              struct direct_shape shape) {
    const struct gpu_matrix_shape tile = caps->matrix;
    const uint64_t key_width = (uint64_t)attention->keys->ne[0],
                   value_width = (uint64_t)attention->values->ne[0];
    const struct gpu_kernel workgroup = {.threads = shape.subgroups * caps->limits.subgroup_size};
    const uint64_t tiles =
        divide_up(key_width, tile.k) * gpu_left_tile_registers(caps) +
        (round_up(value_width, 16) + tile.n + shape.cells) * tile.m / caps->limits.subgroup_size;
    const uint64_t loads =
        round_up(max_u64(key_width, value_width), 64) / 2 * shape.cells / workgroup.threads;
    const uint64_t others = OTHER_REGISTERS + (caps->quirks & QUIRK_SPILLS_READILY ? SPILL_MARGIN : 0);
    return caps->quirks & QUIRK_SLOW_UNROLLING ||
           shape.row_tiles * tiles + loads + others <= gpu_kernel_registers(caps, &workgroup);
}

// Each row has a line of its subgroup's area and three floats. The areas also serve matrix_non_finite.glsl.
static bool shared_memory_suffices(const struct gpu_caps *caps, const struct attention *attention,
                                   struct direct_shape shape) {
    const uint64_t rows = count_rows(caps, shape), value_width = (uint64_t)attention->values->ne[0];
    const uint64_t areas = rows * ATTENTION_DIRECT_AREA_STRIDE;
    const uint64_t caches = shape.cells * (ATTENTION_DIRECT_STRIDE((uint64_t)attention->keys->ne[0]) +
                                           ATTENTION_DIRECT_STRIDE(value_width));
    return areas >= value_width && 16 * (areas + caches) + 4 * (3 * rows + 2ULL * ATTENTION_LIVE_WORDS + 8) <=
                                       caps->limits.shared_bytes;
}

// Eight threads take a cell, and four lanes a row.
static bool shares_evenly(const struct gpu_caps *caps, struct direct_shape shape) {
    const uint32_t lanes = caps->limits.subgroup_size;
    return shape.subgroups * lanes <= 8 * shape.cells && lanes <= 4 * shape.row_tiles * caps->matrix.m;
}

const char *attention_configure_direct(const struct builder *builder, const void *described,
                                       const void *parameters, void *config) {
    (void)parameters;
    const struct attention *attention = described;
    const struct gpu_caps *caps = builder_caps(builder);
    const char *obstacle = attention_matrix_obstacle(caps, attention);
    if (obstacle) {
        return obstacle;
    }
    if (!caps->float16_sums) {
        return "the device lists no sums in f16";
    }
    if (attention->sparse_cells) {
        return "a token with sparse indices has too few rows";
    }
    const struct direct_shape *shape = shapes;
    while (!shares_evenly(caps, *shape) || !shared_memory_suffices(caps, attention, *shape) ||
           !registers_suffice(caps, attention, *shape)) {
        if (++shape == shapes + COUNT_OF(shapes)) {
            return "no tile fits the shared memory and the registers";
        }
    }
    const uint32_t rows = count_rows(caps, *shape);
    struct attention_config *chosen = config;
    *chosen = attention_shape(builder, attention, (struct attention_tiling){rows, rows, ATTENTION_BLOCK});
    chosen->kernel = (struct gpu_kernel){
        caps->quirks & QUIRK_SLOW_UNROLLING ? &shader_attention_direct_rolled : &shader_attention_direct,
        shape->subgroups * caps->limits.subgroup_size,
        {MATRIX_SHAPE_CONSTANTS(caps),
         [ATTENTION_MASK_IN_F16X8_CONSTANT] = attention_mask_in_f16x8(attention),
         [ATTENTION_KEY_WIDTH_CONSTANT] = (uint32_t)attention->keys->ne[0],
         [ATTENTION_VALUE_WIDTH_CONSTANT] = (uint32_t)attention->values->ne[0],
         [ATTENTION_BAND_CONSTANT] = shape->cells, [ATTENTION_SOFT_CAP_CONSTANT] = attention->soft_cap != 0}};
    attention_set_constants(attention, chosen);
    return NULL;
}
