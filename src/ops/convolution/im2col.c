// IM2COL and IM2COL_3D, which write patches out, and IM2COL_BACK and COL2IM_1D, which add them back up.
#include "ops/convolution/im2col.h"

#include "kernel/element.h"
#include "ops/table.h"
#include "shaders.h"

// Neighbouring channels share cache lines of the columns, so a workgroup takes a few of them.
#define COL2IM_ROW_THREADS 32

enum { COL2IM_WORD_STEP, COL2IM_WORD_CHANNELS, COL2IM_WORD_PADDING };
enum { BACK_WORD_IS_2D = 6 };

static void emit(struct builder *builder, const struct patches *patches, const struct value *result) {
    im2col_arguments arguments = {.patches = patches_bind(builder, patches),
                                  .result = bind_value(builder, ACCESS_WRITE, result)};
    struct dispatch dispatch = {
        .kernel = {&shader_im2col, .constants = {[IM2COL_SOURCE_TYPE_CONSTANT] = patches->image->type,
                                                 [IM2COL_RESULT_TYPE_CONSTANT] = result->type}},
        WITH_ARGUMENTS(arguments),
        .bytes = 2 * sizeof(float) * value_elements(result)};
    const uint64_t extent[4] = {result->ne[0], divide_up(patches->axes[0].places, IM2COL_RUN),
                                patches->axes[1].places, patches->axes[2].places * patches->batch};
    arguments.shape = walk_elements(builder, extent, 1, &dispatch);
    builder_emit(builder, &dispatch);
}

bool lower_im2col(struct builder *builder, struct node *node) {
    struct patches patches;
    if (!patches_read(builder, node, &patches)) {
        return false;
    }
    if (!value_is_contiguous(node->result)) {
        return builder_decline(builder, "the result is not contiguous");
    }
    emit(builder, &patches, node->result);
    return true;
}

bool im2col_as_matrix(struct builder *builder, struct patches kernel, struct value *matrix) {
    for (struct patches_axis *axis = kernel.axes; axis < kernel.axes + 3; axis++) {
        axis->taps = axis->size;
        axis->places = 1;
    }
    if (!patches_check(builder, &kernel)) {
        return false;
    }
    const int64_t shape[4] = {patches_length(&kernel), kernel.batch};
    if (value_is_contiguous(kernel.image)) {
        const struct value packed = value_packed(kernel.image->type, shape, 0);
        *matrix = value_laid_over(&packed, kernel.image);
    } else {
        *matrix = builder_temporary_value(builder, kernel.image->type, shape);
        emit(builder, &kernel, matrix);
    }
    return true;
}

bool col2im_emit(struct builder *builder, col2im_arguments arguments, const struct value *columns,
                 const struct view *result) {
    struct dispatch dispatch = {
        .kernel = {&shader_col2im, .constants = {[IM2COL_SOURCE_TYPE_CONSTANT] = columns->type,
                                                 [IM2COL_RESULT_TYPE_CONSTANT] = result->type}},
        WITH_ARGUMENTS(arguments)};
    uint64_t terms = 1;
    for (int i = 0; i < 2; i++) {
        const col2im_axis *axis = &arguments.axes[i];
        const uint32_t turns = axis->dilation == 1 ? divide_up(axis->taps, axis->step.value) : axis->taps;
        dispatch.kernel.constants[COL2IM_TURNS_CONSTANT + i] = turns;
        terms *= turns;
    }
    if (value_is_empty(columns) || value_bytes(columns) > UINT32_MAX) {
        return builder_decline(builder, "the columns are empty, or span 4 GiB or more");
    }
    if (!builder_require_few_terms(builder, terms)) {
        return false;
    }
    arguments.result = bind_view(builder, ACCESS_WRITE, result);
    arguments.columns = bind_value(builder, ACCESS_READ, columns);
    arguments.channels = (u32)result->extent[2];
    const uint64_t *extent = result->extent;
    arguments.shape = walk_blocks(
        builder, (uint64_t[]){extent[0], extent[1], divide_up(extent[2], COL2IM_CHANNELS), extent[3]},
        COL2IM_ROW_THREADS, &dispatch);
    dispatch.bytes = (terms + 1) * sizeof(float) * view_elements(result);
    builder_emit(builder, &dispatch);
    return true;
}

// `patches` are those of the result that the columns [patch, x, y, batch] or [patch, x, batch] stand for.
static bool emit_patches_back(struct builder *builder, const struct patches *patches, int rank,
                              const struct value *columns) {
    if (columns->ne[0] != patches_length(patches) ||
        value_rows(columns) != patches_places(patches) * patches->batch) {
        return builder_decline(builder, "the columns do not have a row for each patch");
    }
    col2im_arguments arguments = {.channel_stride = (u32)(patches_taps(patches) * columns->nb[0]),
                                  .batch_stride = columns->nb[rank + 1]};
    struct view result = {patches->image->type,
                          value_address(patches->image),
                          {[2] = patches->channels, patches->batch},
                          {[2] = patches->channel_stride, patches->batch_stride}};
    for (int i = 0; i < 2; i++) {
        const struct patches_axis *axis = &patches->axes[i];
        arguments.axes[i] = (col2im_axis){(u32)(columns->nb[0] * (i ? patches->axes[0].taps : 1)),
                                          (u32)columns->nb[1 + i],
                                          (u32)axis->taps,
                                          (u32)axis->places,
                                          (u32)axis->dilation,
                                          axis->padding,
                                          divisor_of(axis->step)};
        result.extent[i] = axis->size;
        result.stride[i] = axis->stride;
    }
    return col2im_emit(builder, arguments, columns, &result);
}

bool lower_im2col_back(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *columns = node_source(node, 0),
                       *kernel = node_source(node, 1);
    const int rank = 1 + node_word(node, BACK_WORD_IS_2D);
    struct patches patches = patches_of_pixels(result, rank, result->ne[rank]);
    if (rank == 1 && result->ne[3] > 1) {
        return builder_decline(builder, "the result has a fourth dimension");
    }
    return builder_require_float(builder, result, "the result") &&
           builder_require_float(builder, columns, "the gradient") &&
           patches_read_window(builder, node, rank, 2, kernel->ne, columns->ne + 1, &patches) &&
           emit_patches_back(builder, &patches, rank, columns);
}

bool lower_col2im(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *columns = node_source(node, 0);
    if (node_word(node, COL2IM_WORD_CHANNELS) != result->ne[1]) {
        return builder_decline(builder, "the result does not have a row for each channel");
    }
    struct patches patches = patches_of_pixels(result, 1, result->ne[1]);
    patches.axes[0].taps = columns->ne[0] / result->ne[1];
    patches.axes[0].places = columns->ne[1];
    patches.axes[0].step = node_word(node, COL2IM_WORD_STEP);
    patches.axes[0].padding = node_word(node, COL2IM_WORD_PADDING);
    return builder_require_float(builder, result, "the result") &&
           builder_require_float(builder, columns, "the source") && patches_check(builder, &patches) &&
           emit_patches_back(builder, &patches, 1, columns);
}
