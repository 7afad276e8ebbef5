#ifndef SCORIA_OPS_UPSCALE_H
#define SCORIA_OPS_UPSCALE_H

#include "kernel/walk.h"

#define FILTER_NEAREST 0
#define FILTER_BILINEAR 1
#define FILTER_BICUBIC 2
#define FILTER_ANTIALIASED 3 // bilinear, and as wide as a pixel of the result where that is larger

#define UPSCALE_FILTER_CONSTANT 0

SHARED_STRUCT(upscale_arguments) {
    walk shape;
    strided result, image;
    u32 size[4];
    f32 scale[4];     // the result's pixels for each of the image's
    f32 support[2];   // half the width of FILTER_ANTIALIASED
    f32 pixel_centre; // 0 with aligned corners, else 0.5
    u32 padding;
};

#endif
