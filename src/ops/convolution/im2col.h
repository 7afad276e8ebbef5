#ifndef SCORIA_OPS_IM2COL_H
#define SCORIA_OPS_IM2COL_H

#include "kernel/patches.h"

#define IM2COL_SOURCE_TYPE_CONSTANT 0
#define IM2COL_RESULT_TYPE_CONSTANT 1
#define COL2IM_TURNS_CONSTANT 2 // and the next: the most taps along x and y that can fall on one pixel

// A thread writes one element of so many patches that are neighbours along x.
#define IM2COL_RUN 8
#define COL2IM_CHANNELS 8 // of a thread

SHARED_STRUCT(im2col_arguments) {
    walk shape; // the patch, and then runs along x, y, and z with the batch
    patch_arguments patches;
    u64 result; // packed
};

// Along one axis, the pixel at p * step + t * dilation - padding takes tap t of place p.
SHARED_STRUCT(col2im_axis) {
    u32 tap_stride, place_stride; // of the columns
    u32 taps, places, dilation;
    i32 padding;
    divisor step;
};

SHARED_STRUCT(col2im_arguments) {
    walk shape;     // with runs of channels
    strided result; // [x, y, channels, batch]
    u64 columns, batch_stride;
    u32 channels, channel_stride;
    col2im_axis axes[2];
};

#ifndef VULKAN
// `kernel` holds each filter as an image. Gives the matrix [K, filters], for which a kernel that is not
// contiguous is copied to a temporary.
bool im2col_as_matrix(struct builder *builder, struct patches kernel, struct value *matrix);

// Adds each tap of the columns to its pixel. The caller fills in the columns' strides and the axes, without
// binding anything.
bool col2im_emit(struct builder *builder, col2im_arguments arguments, const struct value *columns,
                 const struct view *result);
#endif

#endif
