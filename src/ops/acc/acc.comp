// ACC and SET: the result is the base, with an update added to or stored in a strided window of it.
#version 460
#include "ops/acc/acc.h"
#define ARGUMENTS acc_arguments
#include "kernel/glsl/kernel.glsl"

layout(constant_id = ACC_ADD_CONSTANT) const bool ADD = true;
layout(constant_id = ACC_MAPPING_CONSTANT) const uint MAPPING = WINDOW_SEARCH;

uint combine(uint bits, u64 update) {
    return ADD ? floatBitsToUint(uintBitsToFloat(bits) + load_f32(update)) : load_u32(update);
}

void scatter(uint index) {
    uint element = args.offset;
    u64 update = args.update;
    [[unroll]] for (uint axis = 0; axis < 4; axis++) {
        const uint position = index % args.axes[axis].extent;
        index /= args.axes[axis].extent;
        element += position * args.axes[axis].stride;
        update += position * args.axes[axis].update_stride;
    }
    const u64 target = args.result + 4 * u64(element);
    store_u32(target, combine(load_u32(target), update));
}

// Before the window `distance` has wrapped around, and no position uses it up.
uint divide(uint base, uint distance) {
    u64 update = args.update;
    [[unroll]] for (int axis = 3; axis >= 0; axis--) {
        const uint position = min(distance / max(args.axes[axis].stride, 1), args.axes[axis].extent - 1);
        distance -= position * args.axes[axis].stride;
        update += position * args.axes[axis].update_stride;
    }
    // Reading regardless lets the two loads overlap.
    const uint combined = combine(base, update);
    return distance == 0 ? combined : base;
}

// The positions [x, y) along an axis from which the inner axes might cover the rest of `distance`.
uvec2 positions(window_axis axis, uint distance) {
    if (axis.stride == 0) {
        return uvec2(0, distance == 0 ? axis.extent : 0);
    }
    const uint lowest = distance > axis.inner_reach ? divide_up(distance - axis.inner_reach, axis.stride) : 0;
    return uvec2(lowest, min(distance / axis.stride + 1, axis.extent));
}

#define FOR_POSITIONS(axis, position, distance) \
    for (uvec2 position = positions(args.axes[axis], distance); position.x < position.y; position.x++)

// Applies the elements of the update that land `distance` into the window. As on the CPU, several add up
// only in an in-place ACC; otherwise the last one wins.
uint search(uint base, uint distance) {
    const bool adds_up = ADD && args.base == args.result;
    uint bits = base, latest = 0;
    FOR_POSITIONS(3, w, distance) {
        const uint in_volume = distance - w.x * args.axes[3].stride;
        FOR_POSITIONS(2, z, in_volume) {
            const uint in_plane = in_volume - z.x * args.axes[2].stride;
            FOR_POSITIONS(1, y, in_plane) {
                FOR_POSITIONS(0, x, in_plane - y.x * args.axes[1].stride) {
                    const uvec4 index = uvec4(x.x, y.x, z.x, w.x);
                    u64 update = args.update;
                    uint rank = 0;
                    [[unroll]] for (uint axis = 0; axis < 4; axis++) {
                        update += index[axis] * args.axes[axis].update_stride;
                        rank += index[axis] * args.axes[axis].rank_stride;
                    }
                    if (adds_up || rank >= latest) {
                        bits = combine(adds_up ? bits : base, update);
                        latest = rank;
                    }
                }
            }
        }
    }
    return bits;
}

void main() {
    const uint index = GROUP.x * THREADS + THREAD;
    if (index >= args.count) {
        return;
    }
    if (MAPPING == WINDOW_SCATTER) {
        scatter(index);
        return;
    }
    const uint element = args.first + index;
    uint bits = load_u32(args.base + 4 * u64(element));
    if (MAPPING == WINDOW_DIVIDE) {
        bits = divide(bits, element - args.offset);
    } else if (element - args.offset <= args.reach) {
        bits = search(bits, element - args.offset);
    }
    store_u32(args.result + 4 * u64(element), bits);
}
