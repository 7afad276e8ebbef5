#ifndef SCORIA_OPS_ROPE_H
#define SCORIA_OPS_ROPE_H

#include "kernel/walk.h"

// Heads that share one thread, and so one angle.
#define ROPE_HEADS_PER_THREAD 4

// How pairs are shared out among a token's four positions.
#define ROPE_ONE_POSITION 0
#define ROPE_SECTIONS 1
#define ROPE_SECTIONS_RESTARTING 2 // each section starts again from the highest frequency
#define ROPE_SECTIONS_INTERLEAVED 3

#define ROPE_SOURCE_TYPE_CONSTANT 0
#define ROPE_RESULT_TYPE_CONSTANT 1
#define ROPE_POSITIONS_CONSTANT 2
#define ROPE_PAIRS_ARE_NEIGHBOURS_CONSTANT 3
#define ROPE_PAIR_IS_ONE_ACCESS_CONSTANT 4
#define ROPE_TARGET_ROW_BYTES_CONSTANT 5
#define ROPE_NORM_THREADS_CONSTANT 6
#define ROPE_SCALED_CONSTANT 7

SHARED_STRUCT(rope_arguments) {
    walk shape;             // [head size / 2, groups of heads, tokens, batches]
    strided result, source; // [head size, heads, tokens, batches]
    u64 positions;          // i32 [tokens, 1 or 4]
    u64 factors;            // f32 [pairs] that divide the frequencies, or 0
    u64 target_rows;        // where each token goes in dimension 2 of the result, when that is a cache
    u64 gain;               // f32 [head size] that follows the norm, or 0
    u64 index_report;
    u32 target_row_count;
    u32 heads, pairs;
    u32 offset; // the first rotated element
    u32 sections[4];
    divisor section_total;
    f32 frequency_ratio; // from one pair to the next
    f32 position_scale;
    f32 extrapolation, ramp_start, ramp_length; // YaRN's blend between scaled and unscaled angles
    f32 cosine_scale, sine_scale;
    f32 norm_epsilon;
    f32 scale; // of a SCALE that follows
    u32 padding;
};

#endif
