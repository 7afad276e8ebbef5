// What a ROPE node does to a head, for its own kernel and for those that it is fused into.
#ifndef SCORIA_KERNEL_ROTATION_H
#define SCORIA_KERNEL_ROTATION_H

#include "kernel/walk.h"

// How pairs are shared out among a token's four positions.
#define ROPE_ONE_POSITION 0
#define ROPE_SECTIONS 1
#define ROPE_SECTIONS_RESTARTING 2 // each section starts again from the highest frequency
#define ROPE_SECTIONS_INTERLEAVED 3

// Of every shader that includes kernel/glsl/rotation.glsl.
#define ROTATION_POSITIONS_CONSTANT 2

SHARED_STRUCT(rotation_arguments) {
    u64 positions; // i32 [tokens, 1 or 4]
    u64 factors;   // f32 [pairs] that divide the frequencies, or 0
    u32 tokens, pairs;
    u32 sections[4];
    divisor section_total;
    f32 frequency_ratio; // from one pair to the next
    f32 position_scale;
    f32 extrapolation, ramp_start, ramp_length; // YaRN's blend between scaled and unscaled angles
    f32 cosine_scale, sine_scale;
    u32 offset; // the first rotated element
};

SHARED_STRUCT(rotation_table_arguments) {
    rotation_arguments rotation;
    u64 table;
};

#ifndef VULKAN
#include "kernel/rms_norm.h"

#define ROTATION_OFFSET_WORD 15 // of op_params

struct rotation {
    const struct value *positions, *factors;
    uint32_t position_rule;
    bool pairs_are_neighbours;    // otherwise a pair has one element from each half of the rotated span
    rotation_arguments arguments; // without the addresses
};

// Reads all of a ROPE or ROPE_BACK node but its first source.
bool rotation_read(struct builder *builder, struct node *node, struct rotation *rotation);
bool rotations_are_equal(const struct rotation *a, const struct rotation *b);
rotation_arguments rotation_bind(struct builder *builder, const struct rotation *rotation);
// Fills a temporary with a cosine and a sine for each [pair, token]. Every layer of a model asks for the same
// table, so one dispatch is left of them all.
struct range rotation_emit_table(struct builder *builder, const struct rotation *rotation);

// [SCALE of] ROPE([RMS norm of] source)
struct rotated_heads {
    struct rotation rotation;
    struct rms_norm norm; // its source is set also without a norm
    bool has_norm, has_scale;
    float scale;
};

// For a fusion rule: reads the chain that ends in `last`, a ROPE or a SCALE, and takes the nodes before that
// one. The norm before the ROPE is taken only with `may_take_norm`.
bool rotated_heads_take(struct builder *builder, struct node *last, bool may_take_norm,
                        struct rotated_heads *heads);
#endif

#endif
