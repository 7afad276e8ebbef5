// How the threads of a dispatch share out a four-dimensional shape. A workgroup covers a few whole rows, or
// a piece of one; kernel/glsl/walk.glsl gives a thread its index.
#ifndef SCORIA_OPS_WALK_H
#define SCORIA_OPS_WALK_H

#include "kernel/arguments.h"

// A kernel on kernel/glsl/rows.glsl has these specialisation constants, and numbers its own from 3.
#define ROWS_ROW_THREADS_CONSTANT 0
#define ROWS_HELD_CONSTANT 1
#define ROWS_ALIGNED_CONSTANT 2

// A kernel on kernel/glsl/teams.glsl has this one.
#define TEAM_CONSTANT 0

// Divides numbers below 2^31 by a multiplication and a shift.
SHARED_STRUCT(divisor) {
    u32 value, multiplier;
};

SHARED_STRUCT(walk) {
    u32 columns, rows;
    divisor extent1, extent2;
    u32 row_threads_log2; // threads of one workgroup along a row
    u32 padding;
};

// A tensor that is tiled to fill a larger shape.
SHARED_STRUCT(repeating) {
    strided tensor;
    divisor period[4];
};

#ifndef VULKAN
#include "kernel/view.h"

divisor divisor_of(uint64_t value);
repeating repeating_of(const struct view *view);
// The same, as an operand that the next dispatch reads.
repeating bind_repeating(struct builder *builder, const struct view *view);

// Returns the shape alone, for a kernel that lays out its own grid.
walk walk_shape(const uint64_t extent[4]);

// The next four set the dispatch's workgroup size and grid.
// Every `width` neighbours in a row get a thread.
walk walk_elements(const struct builder *builder, const uint64_t extent[4], uint32_t width,
                   struct dispatch *dispatch);
// Each element gets a thread, and a workgroup takes at most `row_threads` of a row, a power of two.
walk walk_blocks(const struct builder *builder, const uint64_t extent[4], uint32_t row_threads,
                 struct dispatch *dispatch);
// Each element gets a team of lanes for its `terms`, for kernels on kernel/glsl/teams.glsl, whose constant
// this sets too. Declines more terms than a subgroup can take.
bool walk_teams(struct builder *builder, const uint64_t extent[4], uint64_t terms, struct dispatch *dispatch,
                walk *shape);
// Each row gets a subgroup or a workgroup, for kernels on kernel/glsl/rows.glsl, whose constants this sets
// too. `aligned` says that every operand has views_width 4. Threads are added until each has `held_vec4s`,
// which is at most ROW_MOST_HELD_VEC4S. The order of a row's sums depends on that and its length alone.
#define ROW_MOST_HELD_VEC4S 4
walk walk_rows(const struct builder *builder, const uint64_t extent[4], bool aligned, uint32_t held_vec4s,
               struct dispatch *dispatch);
// Declines rows that walk_rows would give a thread too much of.
bool builder_require_walkable_rows(struct builder *builder, uint64_t columns);
// Declines if one thread would loop over more terms than every driver allows.
bool builder_require_few_terms(struct builder *builder, uint64_t terms);
#endif

#endif
