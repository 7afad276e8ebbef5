#include "kernel/patches.h"

#include "kernel/element.h"

// Positions then fit an i32.
#define MOST_REACH (1 << 30)

enum { WORD_IS_2D = 6, WORD_CHANNELS_OF_3D = 9 };

struct patches patches_of_pixels(const struct value *image, int rank, int64_t channels) {
    struct patches patches = {image, .channels = channels, .channel_stride = image->nb[rank]};
    for (int axis = 0; axis < 3; axis++) {
        const int64_t size = axis < rank ? image->ne[axis] : 1;
        patches.axes[axis] = (struct patches_axis){
            size, axis < rank ? image->nb[axis] : 0, .taps = 1, .places = size, .step = 1, .dilation = 1};
    }
    patches.batch = rank < 3 ? image->ne[rank + 1] : image->ne[3] / (channels > 0 ? channels : 1);
    patches.batch_stride = rank < 3 ? image->nb[rank + 1] : image->nb[3] * channels;
    return patches;
}

bool patches_are_padded(const struct patches *patches) {
    bool is_padded = false;
    for (const struct patches_axis *axis = patches->axes; axis < patches->axes + 3; axis++) {
        is_padded |= axis->padding > 0 ||
                     (axis->places - 1) * axis->step + patches_span(axis) - axis->padding > axis->size;
    }
    return is_padded;
}

bool patches_check(struct builder *builder, const struct patches *patches) {
    if (value_is_empty(patches->image) || value_bytes(patches->image) > UINT32_MAX) {
        return builder_decline(builder, "the image is empty, or spans 4 GiB or more");
    }
    for (const struct patches_axis *axis = patches->axes; axis < patches->axes + 3; axis++) {
        const int64_t reach = (axis->places - 1) * axis->step + (axis->taps - 1) * axis->dilation;
        if (axis->step < 1 || axis->dilation < 0 || reach > MOST_REACH || llabs(axis->padding) > MOST_REACH) {
            return builder_decline(builder, "a window, stride, dilation or padding is out of range");
        }
    }
    return (patches->channels > 0 && patches_length(patches) <= INT32_MAX &&
            patches_places(patches) * patches->batch <= INT32_MAX) ||
           builder_decline(builder, "there is no channel, or there are 2^31 or more taps or places");
}

bool patches_read_window(struct builder *builder, struct node *node, int rank, int listed,
                         const int64_t *taps, const int64_t *places, struct patches *patches) {
    for (int i = 0; i < listed; i++) {
        struct patches_axis unused, *axis = i < rank ? &patches->axes[i] : &unused;
        axis->taps = taps[i];
        axis->places = places[i];
        axis->step = node_word(node, i);
        axis->padding = node_word(node, listed + i);
        axis->dilation = node_word(node, 2 * listed + i);
        if (i >= rank && axis->padding != 0) {
            return builder_decline(builder, "an axis that the image lacks has padding");
        }
    }
    return patches_check(builder, patches);
}

bool patches_read(struct builder *builder, struct node *node, struct patches *patches) {
    const struct value *kernel = node_source(node, 0), *image = node_source(node, 1), *result = node->result;
    if (!builder_require_float(builder, image, "the image") ||
        !builder_require_float(builder, result, "the result")) {
        return false;
    }
    const int rank = node->op == OP_IM2COL_3D ? 3 : 1 + node_word(node, WORD_IS_2D);
    *patches =
        patches_of_pixels(image, rank, rank == 3 ? node_word(node, WORD_CHANNELS_OF_3D) : image->ne[rank]);
    const int64_t places[3] = {result->ne[1], result->ne[2],
                               result->ne[3] / (patches->batch > 0 ? patches->batch : 1)};
    return patches_read_window(builder, node, rank, rank == 3 ? 3 : 2, kernel->ne, places, patches) &&
           ((result->ne[0] == patches_length(patches) &&
             value_rows(result) == patches_places(patches) * patches->batch) ||
            builder_decline(builder, "the result does not have a row for each patch"));
}

patch_arguments patches_arguments(const struct patches *patches) {
    patch_arguments arguments = {.image = value_address(patches->image),
                                 .channel_stride = (u32)patches->channel_stride,
                                 .batch_stride = (u32)patches->batch_stride,
                                 .elements = (u32)patches_length(patches)};
    for (int i = 0; i < 3; i++) {
        const struct patches_axis *axis = &patches->axes[i];
        arguments.axes[i] = (patch_axis){(u32)axis->size,         (u32)axis->stride, (u32)axis->step,
                                         (u32)axis->dilation,     axis->padding,     divisor_of(axis->taps),
                                         divisor_of(axis->places)};
    }
    return arguments;
}

patch_arguments patches_bind(struct builder *builder, const struct patches *patches) {
    bind_value(builder, ACCESS_READ, patches->image);
    return patches_arguments(patches);
}
