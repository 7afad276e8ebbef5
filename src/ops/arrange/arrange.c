// PAD, PAD_REFLECT_1D, ROLL, TRI, DIAG, DIAG_MASK_INF, DIAG_MASK_ZERO, ARANGE and TIMESTEP_EMBEDDING.
#include "ops/arrange/arrange.h"

#include <math.h>

#include "ops/table.h"
#include "shaders.h"

enum { PAD_WORD_CIRCULAR = 8 };
enum { ARANGE_WORD_START, ARANGE_WORD_STOP, ARANGE_WORD_STEP };

// So that an index plus an offset stays below 2^31.
#define MOST_SHIFTED_EXTENT (1 << 30)

static bool require_f32(struct builder *builder, struct node *node) {
    return builder_require_type(builder, node->result, GGML_TYPE_F32, "the result") &&
           builder_require_type(builder, node_source(node, 0), GGML_TYPE_F32, "the source");
}

// The source's first element lands at `shift`.
static bool lower_shift(struct builder *builder, struct node *node, const int64_t shift[4], uint32_t edge) {
    if (!require_f32(builder, node)) {
        return false;
    }
    // The kernel needs a source with elements, so one with none gives way to the result, shifted out of
    // reach.
    const bool is_all_edge = edge == EDGE_ZERO && value_is_empty(node_source(node, 0));
    const struct view result = view_of(node->result);
    const struct view source = is_all_edge ? result : view_of(node_source(node, 0));
    shift_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &result),
                                 .source = repeating_of(&source)};
    bind_value(builder, ACCESS_READ, node_source(node, 0));
    for (int dim = 0; dim < 4; dim++) {
        const int64_t period = (int64_t)source.extent[dim];
        if (period == 0 || period > MOST_SHIFTED_EXTENT || result.extent[dim] > MOST_SHIFTED_EXTENT) {
            return builder_decline(builder, "the source is empty, or a dimension is longer than 2^30");
        }
        arguments.offset[dim] = is_all_edge         ? period
                                : edge == EDGE_WRAP ? (period - shift[dim] % period) % period
                                                    : -shift[dim];
    }
    const uint32_t width = views_width(&result, 1);
    struct dispatch dispatch = {.kernel = {&shader_shift, .constants = {[SHIFT_WIDTH_CONSTANT] = width,
                                                                        [SHIFT_EDGE_CONSTANT] = edge}},
                                WITH_ARGUMENTS(arguments)};
    arguments.shape = walk_elements(builder, result.extent, width, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

// Reads the pads before and after the first `dims` dimensions.
static bool read_pads(struct builder *builder, struct node *node, int dims, int64_t before[4]) {
    for (int dim = 0; dim < dims; dim++) {
        before[dim] = node_word(node, 2 * dim);
        if (before[dim] + node_source(node, 0)->ne[dim] + node_word(node, 2 * dim + 1) !=
            node->result->ne[dim]) {
            return builder_decline(builder, "the pads do not give the result's shape");
        }
    }
    return true;
}

bool lower_pad(struct builder *builder, struct node *node) {
    const int32_t circular = node_word(node, PAD_WORD_CIRCULAR);
    if (circular != 0 && circular != 1) {
        return builder_decline_mode(builder, "padding mode", circular);
    }
    int64_t before[4] = {0};
    return read_pads(builder, node, 4, before) &&
           lower_shift(builder, node, before, circular ? EDGE_WRAP : EDGE_ZERO);
}

bool lower_pad_reflect(struct builder *builder, struct node *node) {
    int64_t before[4] = {0};
    return read_pads(builder, node, 1, before) && lower_shift(builder, node, before, EDGE_MIRROR);
}

bool lower_roll(struct builder *builder, struct node *node) {
    const int64_t shift[4] = {node_word(node, 0), node_word(node, 1), node_word(node, 2), node_word(node, 3)};
    return lower_shift(builder, node, shift, EDGE_WRAP);
}

// A source of one row stands for every row.
static bool lower_band(struct builder *builder, struct node *node, int32_t lowest, int32_t highest,
                       float elsewhere) {
    if (!require_f32(builder, node)) {
        return false;
    }
    const struct view views[] = {view_of(node->result), view_of(node_source(node, 0))};
    band_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &views[0]),
                                .source = bind_view(builder, ACCESS_READ, &views[1]),
                                .lowest = lowest,
                                .highest = highest,
                                .elsewhere = elsewhere};
    const uint32_t width = views_width(views, COUNT_OF(views));
    struct dispatch dispatch = {.kernel = {&shader_band, .constants = {[BAND_WIDTH_CONSTANT] = width}},
                                WITH_ARGUMENTS(arguments)};
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_tri(struct builder *builder, struct node *node) {
    const int32_t kind = node_word(node, 0);
    switch (kind) {
    case GGML_TRI_TYPE_LOWER: return lower_band(builder, node, INT32_MIN, -1, 0);
    case GGML_TRI_TYPE_LOWER_DIAG: return lower_band(builder, node, INT32_MIN, 0, 0);
    case GGML_TRI_TYPE_UPPER_DIAG: return lower_band(builder, node, 0, INT32_MAX, 0);
    case GGML_TRI_TYPE_UPPER: return lower_band(builder, node, 1, INT32_MAX, 0);
    default: return builder_decline_mode(builder, "triangle kind", kind);
    }
}

bool lower_diag(struct builder *builder, struct node *node) {
    return lower_band(builder, node, 0, 0, 0);
}

bool lower_diag_mask(struct builder *builder, struct node *node) {
    const int32_t past = node_word(node, 0);
    if (past < 0) {
        return builder_decline(builder, "the count of past columns is negative");
    }
    return lower_band(builder, node, INT32_MIN, past, node->op == OP_DIAG_MASK_INF ? -INFINITY : 0);
}

bool lower_arange(struct builder *builder, struct node *node) {
    if (!builder_require_type(builder, node->result, GGML_TYPE_F32, "the result")) {
        return false;
    }
    node_ignore_hint(node, ARANGE_WORD_STOP); // it has set the result's length
    const struct view result = view_of(node->result);
    arange_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &result),
                                  .start = node_float(node, ARANGE_WORD_START),
                                  .step = node_float(node, ARANGE_WORD_STEP)};
    struct dispatch dispatch = {.kernel = {&shader_arange}, WITH_ARGUMENTS(arguments)};
    arguments.shape = walk_elements(builder, result.extent, 1, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_timestep_embedding(struct builder *builder, struct node *node) {
    const struct value *timesteps = node_source(node, 0);
    const int32_t length = node_word(node, 0), period = node_word(node, 1);
    if (!builder_require_type(builder, node->result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, timesteps, GGML_TYPE_F32, "the list of timesteps")) {
        return false;
    }
    if (length != node->result->ne[0] || period < 1) {
        return builder_decline(builder, "the length is not the result's, or the period is below 1");
    }
    const struct view result = view_of(node->result);
    timestep_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &result),
                                    .timesteps = bind_value(builder, ACCESS_READ, timesteps),
                                    .timestep_stride = timesteps->nb[0],
                                    .log_of_period = logf((float)period)};
    struct dispatch dispatch = {.kernel = {&shader_timestep_embedding}, WITH_ARGUMENTS(arguments)};
    arguments.shape = walk_elements(builder, result.extent, 1, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}
