#version 460
// Merges the partial results of a row's KV splits. Each four columns have one or more threads, which share the splits.

#include "ops/attention/arguments.h"
#define ARGUMENTS attention_combine_arguments
#include "kernel/glsl/kernel.glsl"

#include "ops/attention/result_rotation.glsl"
#include "ops/attention/result_row.glsl"
#include "ops/attention/softmax.glsl"

const uint AT_ONCE = 4;

struct Partial {
    float running_max, sum;
    vec4 weighted;
};

shared Partial shares[THREADS];

Partial load_partial(uint row, uint split, uint column) {
    const u64 address = args.partials + u64(row * args.splits + split) * PARTIAL_BYTES(args.value_width);
    const vec2 header = load_f32x2(address);
    return Partial(header.x, header.y, load_f32x4(address + PARTIAL_HEADER_BYTES + column * 4));
}

// `weight` is exp2(part.running_max - total.running_max).
void add(inout Partial total, Partial part, float weight) {
    total.sum += weight * part.sum;
    total.weighted += is_zero(part.sum) ? vec4(0) : weight * part.weighted;
}

Partial merge_splits(uint row, uint column, uint first, uint step) {
    Partial total = Partial(LOWEST_MAX, 0, vec4(0));
    for (uint split = first; split < args.splits; split += step * AT_ONCE) {
        Partial parts[AT_ONCE];
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
            parts[i] = load_partial(row, split + i * step < args.splits ? split + i * step : split, column);
        }
        float running_max = total.running_max;
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
            running_max = max(running_max, parts[i].running_max);
        }
        const float factor = exp2(total.running_max - running_max);
        total = Partial(running_max, total.sum * factor, total.weighted * factor);
        [[unroll]] for (uint i = 0; i < AT_ONCE; i++) {
            if (split + i * step < args.splits) {
                add(total, parts[i], exp2(parts[i].running_max - running_max));
            }
        }
    }
    return total;
}

Partial merge_shares(uint step) {
    Partial total = Partial(LOWEST_MAX, 0, vec4(0));
    for (uint i = THREAD; i < THREADS; i += step) {
        total.running_max = max(total.running_max, shares[i].running_max);
    }
    for (uint i = THREAD; i < THREADS; i += step) {
        add(total, shares[i], exp2(shares[i].running_max - total.running_max));
    }
    return total;
}

void main() {
    const uint items = THREADS >> args.sharers_log2, vec4s = divide_up(args.value_width, 4);
    const uint item = GROUP.x * items + (THREAD & (items - 1)), row = item / vec4s, column = item % vec4s * 4;
    const uint token = min(row, args.rows - 1) / args.heads;
    const vec2 turns[2] = {load_result_turn(token, column), load_result_turn(token, column + 2)};
    shares[THREAD] = merge_splits(min(row, args.rows - 1), column, THREAD >> findLSB(items), 1u << args.sharers_log2);
    barrier();
    if (THREAD < items && row < args.rows) {
        const Partial total = merge_shares(items);
        precise const vec4 unturned = total.weighted * normaliser(row % args.heads, total.running_max, total.sum);
        vec4 result;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            result[i] = rotate_result(column + i, unturned[i], unturned[i ^ 1], turns[i / 2]);
        }
        store_columns(args.result + u64(row) * (args.value_width * 4), column, result);
    }
}
