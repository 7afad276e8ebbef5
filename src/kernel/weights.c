#include "kernel/weights.h"

#include <pthread.h>

#define GGML_COMMON_IMPL_C
#include "ggml-common.h"
#include "gpu/tables.h"
#include "kernel/types.h"

#define USUAL_RAW_WORDS 9

// iq1s_grid at half the size, as kernel/formats/ternary_grid.glsl reads it.
static uint32_t ternary_grid[COUNT_OF(iq1s_grid)];

static void pack_ternary_grid(void) {
    for (size_t entry = 0; entry < COUNT_OF(ternary_grid); entry++) {
        for (int i = 0; i < 8; i++) {
            const uint32_t plus_one = (uint32_t)((iq1s_grid[entry] >> 8 * i) + 1) & 3;
            ternary_grid[entry] |= plus_one << (i % 4 * 8 + (i < 4 ? 3 : 5));
        }
    }
}

static const struct {
    const void *data;
    size_t bytes;
} grids[TYPE_UNLISTED] = {
    [GGML_TYPE_IQ1_S] = {ternary_grid, sizeof ternary_grid},
    [GGML_TYPE_IQ1_M] = {ternary_grid, sizeof ternary_grid},
    [GGML_TYPE_IQ2_XXS] = {iq2xxs_grid, sizeof iq2xxs_grid},
    [GGML_TYPE_IQ2_XS] = {iq2xs_grid, sizeof iq2xs_grid},
    [GGML_TYPE_IQ2_S] = {iq2s_grid, sizeof iq2s_grid},
    [GGML_TYPE_IQ3_XXS] = {iq3xxs_grid, sizeof iq3xxs_grid},
    [GGML_TYPE_IQ3_S] = {iq3s_grid, sizeof iq3s_grid},
};

static bool find_codebook(struct builder *builder, struct format *format) {
    const enum ggml_type listed = type_as_listed(format->type);
    if (!grids[listed].data || !builder->target->device) {
        return true;
    }
    static pthread_once_t packed = PTHREAD_ONCE_INIT;
    pthread_once(&packed, pack_ternary_grid);
    struct error error = {0};
    format->codebook =
        gpu_table_address(builder->target->device, grids[listed].data, grids[listed].bytes, &error);
    return format->codebook != 0 || builder_decline(builder, "uploading the %s codebook failed: %s",
                                                    ggml_type_name(format->type), error.text);
}

static bool has_blocks(enum ggml_type type) {
    return ggml_blck_size(type) > 1;
}

static uint32_t scale_span(enum ggml_type type) {
    switch (type_as_listed(type)) {
    case GGML_TYPE_Q1_0:
    case GGML_TYPE_Q2_0:
    case GGML_TYPE_Q4_0:
    case GGML_TYPE_Q4_1:
    case GGML_TYPE_Q5_0:
    case GGML_TYPE_Q5_1:
    case GGML_TYPE_Q8_0:
    case GGML_TYPE_Q4_K:
    case GGML_TYPE_Q5_K:
    case GGML_TYPE_IQ1_S:
    case GGML_TYPE_IQ2_XXS:
    case GGML_TYPE_IQ3_XXS:
    case GGML_TYPE_IQ3_S:
    case GGML_TYPE_IQ4_NL:
    case GGML_TYPE_IQ4_XS:
    case GGML_TYPE_TQ1_0:
    case GGML_TYPE_TQ2_0:
    case GGML_TYPE_MXFP4: return 32;
    default: return 16;
    }
}

static uint32_t run_distance(enum ggml_type type) {
    switch (type_as_listed(type)) {
    case GGML_TYPE_Q2_K:
    case GGML_TYPE_Q3_K:
    case GGML_TYPE_Q4_K:
    case GGML_TYPE_Q5_K:
    case GGML_TYPE_TQ2_0: return 2;
    case GGML_TYPE_Q6_K: return 4;
    default: return 1;
    }
}

static bool blocks_are_aligned(const struct value *weights) {
    const size_t block_bytes = ggml_type_size(weights->type);
    const size_t alignment = min_u64(block_bytes & (~block_bytes + 1), 16);
    return (weights->offset | weights->nb[1] | weights->nb[2] | weights->nb[3]) % alignment == 0;
}

bool weights_format(struct builder *builder, const struct value *weights, struct format *format) {
    const int index = type_format_index(weights->type);
    if (index < 0) {
        return builder_decline(builder, "weights of type %s are not implemented",
                               ggml_type_name(weights->type));
    }
    if (weights->nb[0] != ggml_type_size(weights->type) && weights->ne[0] > 1) {
        return builder_decline(builder, "the weights' rows are not packed");
    }
    if (weights->ne[0] % ggml_blck_size(weights->type) != 0 || !blocks_are_aligned(weights)) {
        return builder_decline(builder, "a view of the weights cuts through their blocks");
    }
    *format = (struct format){weights->type,
                              index,
                              !has_blocks(weights->type),
                              scale_span(weights->type),
                              run_distance(weights->type),
                              (uint32_t)grids[type_as_listed(weights->type)].bytes};
    return find_codebook(builder, format);
}

uint32_t weights_unit_registers(const struct format *format) {
    // The words in a format's struct Raw, where they are more than usual.
    static const uint8_t words[TYPE_UNLISTED] = {[GGML_TYPE_Q3_K] = 18,
                                                 [GGML_TYPE_Q5_K] = 12,
                                                 [GGML_TYPE_Q6_K] = 15,
                                                 [GGML_TYPE_Q8_0] = 11,
                                                 [GGML_TYPE_TQ1_0] = 13};
    return (uint32_t)(format->is_float ? ggml_row_size(format->type, 32) / 4
                                       : max_u64(words[type_as_listed(format->type)], USUAL_RAW_WORDS));
}

bool weights_rows_are_wide(const struct value *weights) {
    return has_blocks(weights->type) ||
           (value_rows_aligned(weights, 16) && ggml_row_size(weights->type, weights->ne[0]) % 16 == 0);
}
