#version 460
// One round of selection. The key of the last column to keep is found a byte at a time, by counting.
#include "ops/sort/radix_select.h"
#define ARGUMENTS radix_select_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/sort_entry.glsl"
#include "kernel/glsl/walk.glsl"
#define PREFIX_TYPE uint
#include "kernel/glsl/prefix.glsl"

layout(constant_id = RADIX_SELECT_HELD_CONSTANT) const uint HELD = 4; // neighbours for each thread; a multiple of 4
layout(constant_id = RADIX_SELECT_LISTED_CONSTANT) const bool LISTED = false;
layout(constant_id = RADIX_SELECT_WIDE_CONSTANT) const bool WIDE = false;

// Scores share their leading bytes, so lanes count in copies of their own, which lie in different banks.
const uint COPIES = 8, COPY_STRIDE = 256 + 4;
shared uint counts[COPIES * COPY_STRIDE];
// A lane sums neighbouring digits. The gaps keep the lanes in different banks.
const uint LANE_DIGITS = 256 / SUBGROUP_SIZE;
shared uint digit_totals[SUBGROUP_SIZE][LANE_DIGITS + 1];

uint first;
// The smallest is the best. Places past the end take the worst key, and lose every tie by coming last.
uint keys[HELD];

uint column_at(uint place) {
    return LISTED ? load_u32(args.listed + (u64(GROUP.y) * args.count + place) * 4) : place;
}

void load_keys(u64 row) {
    [[unroll]] for (uint vec = 0; vec < HELD; vec += 4) {
        vec4 values;
        if (WIDE) {
            values = load_f32x4(row + u64(min(first + vec, args.count - 4)) * 4);
        } else {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                values[i] = load_f32(row + column_at(min(first + vec + i, args.count - 1)) * args.source.stride[0]);
            }
        }
        [[unroll]] for (uint i = 0; i < 4; i++) {
            keys[vec + i] = first + vec + i < args.count ? make_entry(0, values[i], true).y : LAST_ENTRY.y;
        }
    }
}

// Of the keys that agree with `bound` above the byte at `shift`. Leaves the counts at zero.
void count_digits(uint bound, uint shift) {
    if (first < args.count) {
        [[unroll]] for (uint i = 0; i < HELD; i++) {
            const uint digit = (keys[i] ^ bound) >> shift;
            if (digit < 256) {
                atomicAdd(counts[LANE % COPIES * COPY_STRIDE + digit], 1);
            }
        }
    }
    barrier();
    for (uint digit = THREAD; digit < 256; digit += THREADS) {
        uint total = 0;
        [[unroll]] for (uint copy = 0; copy < COPIES; copy++) {
            total += counts[copy * COPY_STRIDE + digit];
            counts[copy * COPY_STRIDE + digit] = 0;
        }
        digit_totals[digit / LANE_DIGITS][digit % LANE_DIGITS] = total;
    }
    barrier();
}

// The digit at which the counts reach `wanted`, which is lessened by the count of the smaller digits.
uint find_digit(inout uint wanted) {
    uint own = 0;
    for (uint i = 0; i < LANE_DIGITS; i++) {
        own += digit_totals[LANE][i];
    }
    uint before = subgroupExclusiveAdd(own), found = 0;
    for (uint i = 0; i < LANE_DIGITS; i++) {
        found = before < wanted ? (LANE * LANE_DIGITS + i) << 16 | before : found;
        before += digit_totals[LANE][i];
    }
    found = subgroupMax(found);
    wanted -= found & 0xffffu;
    return found >> 16;
}

void main() {
    const uint start = GROUP.x * THREADS * HELD;
    const uvec4 row = index_in_row(args.first_row + GROUP.y, 0);
    first = start + THREAD * HELD;
    load_keys(address_of(args.source, row));
    for (uint i = THREAD; i < COPIES * COPY_STRIDE; i += THREADS) {
        counts[i] = 0;
    }
    barrier();

    uint bound = 0, ties_wanted = min(args.kept, args.count - start);
    for (int shift = 24; shift >= 0; shift -= 8) {
        count_digits(bound, shift);
        bound |= find_digit(ties_wanted) << shift;
    }

    uint better = 0, tied = 0;
    [[unroll]] for (uint i = 0; i < HELD; i++) {
        better += uint(keys[i] < bound);
        tied += uint(keys[i] == bound);
    }
    const uint before = sum_before(better | tied << 16);
    uint ties = before >> 16, place = (before & 0xffffu) + min(ties, ties_wanted);
    const bool is_last = args.survivors == 0;
    const u64 stride = is_last ? args.result.stride[0] : 4;
    const u64 target = is_last ? address_of(args.result, row)
                               : args.survivors + (u64(GROUP.y) * args.survivor_count + GROUP.x * args.kept) * 4;
    [[unroll]] for (uint i = 0; i < HELD; i++) {
        if (keys[i] <= bound) {
            if (keys[i] < bound || ties++ < ties_wanted) {
                store_u32(target + place * stride, column_at(first + i));
                place++;
            }
        }
    }
}
