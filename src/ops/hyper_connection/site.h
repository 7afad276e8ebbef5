// A whole hyper-connection site for a few tokens, in two dispatches. The first finishes the previous site
// (its gates and POST) and multiplies the new streams by the projection, a slice of the width to each
// workgroup. The second adds up the slices, applies the norm, and collapses the streams.
#ifndef SCORIA_OPS_HYPER_SITE_H
#define SCORIA_OPS_HYPER_SITE_H

#include "ops/hyper_connection/hyper_connection.h"

#define SITE_THREADS 128
// A workgroup of the first dispatch takes this many columns of every stream, and rows of the projection.
#define SITE_SLICE 256
#define SITE_ROWS 4
// A slice's sums: one for each row of the projection, then the sum of squares.
#define SITE_SUMS 25

#define SITE_PROJECT_POSTS_CONSTANT 0
#define SITE_PROJECT_PROJECTS_CONSTANT 1

#define SITE_COLLAPSE_SLICES_CONSTANT 0
#define SITE_COLLAPSE_MIXES_CONSTANT 1

// A token's four gates: sigmoid(mixes * scale + biases) * factor + offset.
SHARED_STRUCT(gating) {
    u64 mixes, token_stride;
    u64 scale, biases;
    f32 factor, offset;
};

// Tensors are packed and aligned.
SHARED_STRUCT(site_arguments) {
    u64 streams; // [width, 4, tokens]
    u64 sums;    // [slices, SITE_SUMS, tokens]
    gating gates;
    // The first dispatch's.
    u64 old_streams, update;
    u64 mixing; // [to, from, tokens]
    u64 projection, projection_stride, codebook;
    // The second's.
    u64 mixes, collapsed;
    f32 norm_epsilon, collapsed_scale;
    u32 width, padding;
};

#endif
