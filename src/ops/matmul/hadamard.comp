#version 460
// The Walsh-Hadamard transform of each row. A row is PARTS parts, and a thread holds one vec4 of each. The
// butterflies pair elements of a vec4, then lanes, then subgroups, then parts.
#include "ops/matmul/hadamard.h"
#define ARGUMENTS hadamard_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = HADAMARD_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = HADAMARD_ROW_THREADS_CONSTANT) const uint ROW_THREADS = 32;
layout(constant_id = HADAMARD_PARTS_CONSTANT) const uint PARTS = 1;

shared vec4 exchanged[THREADS];

vec4 vec4_of_thread(vec4 own, uint distance) {
    if (distance < SUBGROUP_SIZE) {
        return subgroupShuffleXor(own, distance);
    }
    barrier();
    exchanged[THREAD] = own;
    barrier();
    return exchanged[THREAD ^ distance];
}

vec4 transform_part(vec4 values) {
    values = values.yxwz + values * vec4(1, -1, 1, -1);
    values = values.zwxy + values * vec4(1, 1, -1, -1);
    [[unroll]] for (uint distance = 1; distance < ROW_THREADS; distance *= 2) {
        values = vec4_of_thread(values, distance) + ((THREAD & distance) == 0 ? values : -values);
    }
    return values;
}

void main() {
    uvec4 index;
    const bool has_row = walk_index(4, index);
    const uvec4 next_part = uvec4(4 * ROW_THREADS, 0, 0, 0);
    vec4 parts[PARTS];
    [[unroll]] for (uint part = 0; part < PARTS; part++) {
        const u64 address = has_row ? address_of(args.source, index + part * next_part) : args.source.address;
        parts[part] = transform_part(load_elements(SOURCE_TYPE, 4, address) * args.scale);
    }
    [[unroll]] for (uint distance = 1; distance < PARTS; distance *= 2) {
        [[unroll]] for (uint part = 0; part < PARTS; part++) {
            if ((part & distance) == 0) {
                const uint partner = (part | distance) % PARTS; // in range also where PARTS is 1 and this is dead
                const vec4 low = parts[part], high = parts[partner];
                parts[part] = low + high;
                parts[partner] = low - high;
            }
        }
    }
    [[unroll]] for (uint part = 0; part < PARTS; part++) {
        if (has_row) {
            store_f32x4(address_of(args.result, index + part * next_part), parts[part]);
        }
    }
}
