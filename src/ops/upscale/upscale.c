// UPSCALE, which resamples an image to any size.
#include "ops/upscale/upscale.h"

#include <math.h>

#include "ops/table.h"
#include "shaders.h"

#define BICUBIC_TAPS 16

static bool read_filter(struct builder *builder, int32_t mode, uint32_t *filter) {
    switch (mode & ~GGML_SCALE_FLAG_ALIGN_CORNERS) {
    case GGML_SCALE_MODE_NEAREST: *filter = FILTER_NEAREST; return true;
    case GGML_SCALE_MODE_BILINEAR: *filter = FILTER_BILINEAR; return true;
    case GGML_SCALE_MODE_BICUBIC: *filter = FILTER_BICUBIC; return true;
    case GGML_SCALE_MODE_BILINEAR | GGML_SCALE_FLAG_ANTIALIAS: *filter = FILTER_ANTIALIASED; return true;
    default: return builder_decline_mode(builder, "scale mode", mode);
    }
}

bool lower_upscale(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *image = node_source(node, 0);
    const int32_t mode = node_word(node, 0);
    uint32_t filter = 0;
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, image, GGML_TYPE_F32, "the image") ||
        !read_filter(builder, mode, &filter)) {
        return false;
    }
    if (value_is_empty(image)) {
        return builder_decline(builder, "the image is empty");
    }
    const bool aligns_corners = mode & GGML_SCALE_FLAG_ALIGN_CORNERS;
    const struct view view = view_of(result);
    upscale_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &view),
                                   .image = bind_strided(builder, ACCESS_READ, image),
                                   .pixel_centre = aligns_corners ? 0 : 0.5F};
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const int64_t from = image->ne[dim], to = result->ne[dim];
        const int64_t outside = aligns_corners && dim < 2 && from > 1 && to > 1 ? 1 : 0;
        arguments.size[dim] = (u32)from;
        arguments.scale[dim] = (float)(to - outside) / (float)(from - outside);
    }
    uint64_t taps = 1;
    for (int dim = 0; dim < 2; dim++) {
        arguments.support[dim] = fmaxf(1, 1 / arguments.scale[dim]);
        taps *= min_u64((uint64_t)(2 * arguments.support[dim]) + 1, image->ne[dim]);
    }
    taps = filter == FILTER_ANTIALIASED ? taps : filter == FILTER_BICUBIC ? BICUBIC_TAPS : 1;
    if (!builder_require_few_terms(builder, taps)) {
        return false;
    }
    struct dispatch dispatch = {
        .kernel = {&shader_upscale, .constants = {[UPSCALE_FILTER_CONSTANT] = filter}},
        WITH_ARGUMENTS(arguments),
        .bytes = (taps + 1) * sizeof(float) * value_elements(result)};
    arguments.shape = walk_elements(builder, view.extent, 1, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}
