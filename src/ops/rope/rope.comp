#version 460
// Rotates pairs of each head's elements by angles that grow with the token's position.
#include "ops/rope/rope.h"
#define ARGUMENTS rope_arguments
#define LOADS_WHAT_IT_STORES // in place, each element of a pair goes into both stores
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/index_report.glsl"
#include "kernel/norm_prescale.h"
#include "kernel/glsl/rotation.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = ROPE_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = ROPE_RESULT_TYPE_CONSTANT) const uint RESULT_TYPE = ELEMENT_F32;
layout(constant_id = ROPE_PAIRS_ARE_NEIGHBOURS_CONSTANT) const bool PAIRS_ARE_NEIGHBOURS = false; // otherwise one from each half
layout(constant_id = ROPE_PAIR_IS_ONE_ACCESS_CONSTANT) const bool PAIR_IS_ONE_ACCESS = false;
layout(constant_id = ROPE_TARGET_ROW_BYTES_CONSTANT) const uint TARGET_ROW_BYTES = 0; // 0 when tokens stay in their places
// The threads along a head, if it first gets an RMS norm.
layout(constant_id = ROPE_NORM_THREADS_CONSTANT) const uint NORM_THREADS = 0;
layout(constant_id = ROPE_SCALED_CONSTANT) const bool SCALED = false;
layout(constant_id = ROPE_READS_TABLE_CONSTANT) const bool READS_TABLE = false;

vec2 load_pair(uvec4 index, uint apart) {
    const u64 address = address_of(args.source, index);
    if (PAIR_IS_ONE_ACCESS) {
        return load_elements(SOURCE_TYPE, 2, address).xy;
    }
    return vec2(load_element(SOURCE_TYPE, address),
                load_element(SOURCE_TYPE, address + apart * args.source.stride[0]));
}

void store_pair(uvec4 index, uint apart, vec2 pair) {
    const u64 address = address_of(args.result, index);
    if (PAIR_IS_ONE_ACCESS) {
        store_elements(RESULT_TYPE, 2, address, pair.xyxy);
    } else {
        store_element(RESULT_TYPE, address, pair.x);
        store_element(RESULT_TYPE, address + apart * args.result.stride[0], pair.y);
    }
}

shared vec4 subgroup_squares[SUBGROUPS]; // of a thread's four heads

vec4 sum_along_heads(vec4 own) {
    precise vec4 sums = own;
    const uint LANES = NORM_THREADS < SUBGROUP_SIZE ? NORM_THREADS : SUBGROUP_SIZE;
    [[unroll]] for (uint distance = 1; distance < LANES; distance *= 2) {
        sums += subgroupShuffleXor(sums, distance);
    }
    const uint SHARERS = NORM_THREADS > SUBGROUP_SIZE ? NORM_THREADS / SUBGROUP_SIZE : 1;
    if (SHARERS > 1) {
        if (LANE == 0) {
            subgroup_squares[SUBGROUP] = sums;
        }
        barrier();
        sums = vec4(0);
        [[unroll]] for (uint i = 0; i < SHARERS; i++) {
            sums += subgroup_squares[SUBGROUP / SHARERS * SHARERS + i];
        }
    }
    return sums;
}

// The whole workgroup calls it.
void normalise(inout vec2 values[ROPE_HEADS_PER_THREAD], vec2 gains, bool has_pair) {
    precise vec4 squares;
    [[unroll]] for (uint i = 0; i < ROPE_HEADS_PER_THREAD; i++) {
        precise vec2 small = values[i] * NORM_PRESCALE;
        squares[i] = has_pair ? fma(small.x, small.x, small.y * small.y) : 0;
    }
    const vec4 means = sum_along_heads(squares) / (2 * args.shape.columns);
    [[unroll]] for (uint i = 0; i < ROPE_HEADS_PER_THREAD; i++) {
        values[i] = values[i] * inverse_rms(means[i], args.norm_epsilon) * gains;
    }
}

// The product is rounded on its own, as a SCALE node's is. `precise` does not reach back through the parameter.
vec2 scaled(vec2 pair) {
    precise const vec2 product = pair * args.scale;
    return SCALED ? product : pair;
}

void main() {
    uvec4 index;
    const bool has_pair = walk_index(1, index);
    if (!has_pair) {
        if (NORM_THREADS == 0) {
            return;
        }
        index = uvec4(0);
    }
    // Threads outside the rotated span copy two neighbours.
    const uint pair = index.x - ROTATION.offset / 2, first_head = index.y * ROPE_HEADS_PER_THREAD;
    const uint token = index.z;
    const bool rotates = pair < ROTATION.pairs, is_split = rotates && !PAIRS_ARE_NEIGHBOURS;
    const uint column = is_split ? ROTATION.offset + pair : 2 * index.x, apart = is_split ? ROTATION.pairs : 1;

    const Turn turn = READS_TABLE ? Turn(0, 0, 1) : load_turn(rotates ? pair : 0, token);
    const vec2 entry = READS_TABLE && rotates ? load_f32x2(args.table + (token * ROTATION.pairs + pair) * 8) : vec2(1, 0);
    vec2 values[ROPE_HEADS_PER_THREAD];
    [[unroll]] for (uint i = 0; i < ROPE_HEADS_PER_THREAD; i++) {
        values[i] = load_pair(uvec4(column, min(first_head + i, args.heads - 1), token, index.w), apart);
    }
    const u64 row_entry = args.target_rows + u64(token) * TARGET_ROW_BYTES;
    const uint place = TARGET_ROW_BYTES == 0 ? token : load_row_index(row_entry, TARGET_ROW_BYTES == 8);
    const u64 gain = args.gain + column * 4ul;
    const vec2 gains = NORM_THREADS > 0 && args.gain != 0 ? vec2(load_f32(gain), load_f32(gain + apart * 4)) : vec2(1);
    const vec2 rotation = !READS_TABLE && rotates ? rotation_of(pair, turn) : entry;
    if (NORM_THREADS > 0) {
        normalise(values, gains, has_pair);
    }

    [[unroll]] for (uint i = 0; i < ROPE_HEADS_PER_THREAD; i++) {
        const vec2 x = values[i];
        const vec2 turned = vec2(x.x * rotation.x - x.y * rotation.y, x.x * rotation.y + x.y * rotation.x);
        if (has_pair && first_head + i < args.heads && place < args.target_row_count) {
            store_pair(uvec4(column, first_head + i, place, index.w), apart, scaled(rotates ? turned : x));
        }
    }
    if (TARGET_ROW_BYTES != 0 && place >= args.target_row_count) {
        report_index(args.index_report, place, args.target_row_count);
    }
}
