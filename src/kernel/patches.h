// An image as a convolution sees it, which is the matrix that im2col would write. Its row for a place of the
// output is a patch: the taps along x, y and z of each channel in turn, with zeros outside the image. Places
// count along x, y and z of each image of the batch in turn.
#ifndef SCORIA_KERNEL_PATCHES_H
#define SCORIA_KERNEL_PATCHES_H

#include "kernel/walk.h"

// Tap t of place p is at p * step + t * dilation - padding.
SHARED_STRUCT(patch_axis) {
    u32 size, stride; // of the image; the stride is in bytes
    u32 step, dilation;
    i32 padding;
    divisor taps, places;
};

SHARED_STRUCT(patch_arguments) {
    u64 image;
    u32 channel_stride, batch_stride;
    patch_axis axes[3];
    u32 elements; // of a patch
};

#ifndef VULKAN
struct patches {
    const struct value *image; // its type and its bytes; the layout is the one below
    struct patches_axis {
        int64_t size;
        uint64_t stride;
        int64_t taps, places;
        int32_t step, dilation, padding;
    } axes[3];
    int64_t channels, batch;
    uint64_t channel_stride, batch_stride;
};

static inline int64_t patches_taps(const struct patches *patches) {
    return patches->axes[0].taps * patches->axes[1].taps * patches->axes[2].taps;
}

static inline int64_t patches_length(const struct patches *patches) {
    return patches_taps(patches) * patches->channels;
}

// Of one image.
static inline int64_t patches_places(const struct patches *patches) {
    return patches->axes[0].places * patches->axes[1].places * patches->axes[2].places;
}

// The pixels from a patch's first tap to its last.
static inline int64_t patches_span(const struct patches_axis *axis) {
    return (axis->taps - 1) * axis->dilation + 1;
}

// Whether some tap lies outside the image.
bool patches_are_padded(const struct patches *patches);

// The image is [x, channels, batch], [x, y, channels, batch] or [x, y, z, channels * batch], by its `rank`.
// Each patch is one pixel.
struct patches patches_of_pixels(const struct value *image, int rank, int64_t channels);
// Gives the first `rank` axes their taps and places, and reads the node's first words: `listed` steps, as
// many paddings and as many dilations. Declines what 32-bit offsets cannot reach.
bool patches_read_window(struct builder *builder, struct node *node, int rank, int listed,
                         const int64_t *taps, const int64_t *places, struct patches *patches);
bool patches_check(struct builder *builder, const struct patches *patches);
// Reads an IM2COL or IM2COL_3D node.
bool patches_read(struct builder *builder, struct node *node, struct patches *patches);

// Without binding the image.
patch_arguments patches_arguments(const struct patches *patches);
// The image becomes an operand that the next dispatch reads.
patch_arguments patches_bind(struct builder *builder, const struct patches *patches);
#endif

#endif
