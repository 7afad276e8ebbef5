// Every shader includes this first, after its argument header and `#define ARGUMENTS <that header's struct>`.

#include "gpu/constant_ids.h"

layout(local_size_x_id = GPU_CONSTANT_THREADS) in;
const uint THREADS = gl_WorkGroupSize.x;
layout(constant_id = GPU_CONSTANT_SUBGROUP_SIZE) const uint SUBGROUP_SIZE = 32;
const uint SUBGROUPS = THREADS / SUBGROUP_SIZE;

#ifdef INDIRECT_ARGUMENTS
layout(buffer_reference, scalar, buffer_reference_align = 16) readonly buffer ArgumentBlock { ARGUMENTS value; };
layout(push_constant, scalar) uniform Push {
    uvec4 first_group;
    ArgumentBlock block;
} push;
#define args push.block.value
#else
layout(push_constant, scalar) uniform Push {
    uvec4 first_group;
    ARGUMENTS value;
} push;
#define args push.value
#endif

// Use these, never gl_WorkGroupID or gl_LocalInvocationID: a grid may be launched in pieces, and lanes
// need not follow the local index.
#define GROUP (push.first_group.xyz + gl_WorkGroupID)
#define SUBGROUP gl_SubgroupID
#define LANE gl_SubgroupInvocationID
#define THREAD (gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID)

// A loop over registers. A kernel whose loops are to stay rolled defines UNROLL first.
#ifndef UNROLL
#define UNROLL [[unroll]]
#endif
#define FOR(index, count) UNROLL for (uint index = 0; index < (count); index++)

const float INFINITY = uintBitsToFloat(0x7f800000u);

// A compiler may merge read-only loads, repeat them, and move them past any store or barrier. Mesa allows itself
// that even without `restrict`. It is harmless where the store that replaces an element needs it, and no later one does,
// as in an elementwise op in place. Any other kernel that stores to bytes which it loads defines LOADS_WHAT_IT_STORES.
// One that loads ahead of a barrier, and would have the loads moved down to their use, defines LOADS_STAY_IN_PLACE.
#if defined(LOADS_WHAT_IT_STORES) || defined(LOADS_STAY_IN_PLACE)
#define SOURCE_BUFFER buffer
#else
#define SOURCE_BUFFER readonly buffer
#endif

// load_NAME(address) and store_NAME(address, value). The address is a multiple of the size accessed.
#define DEFINE_ACCESS(name, Value, Stored, bytes) \
    layout(buffer_reference, scalar, buffer_reference_align = bytes) SOURCE_BUFFER Source_##name { Stored value; }; \
    layout(buffer_reference, scalar, buffer_reference_align = bytes) writeonly buffer Target_##name { Stored value; }; \
    Value load_##name(u64 address) { return Value(Source_##name(address).value); } \
    void store_##name(u64 address, Value value) { Target_##name(address).value = Stored(value); }

DEFINE_ACCESS(u8, uint, uint8_t, 1)
DEFINE_ACCESS(u16, uint, uint16_t, 2)
DEFINE_ACCESS(u32, uint, uint, 4)
DEFINE_ACCESS(u32x2, uvec2, uvec2, 8)
DEFINE_ACCESS(u32x4, uvec4, uvec4, 16)
DEFINE_ACCESS(i32, int, int, 4)
DEFINE_ACCESS(f32, float, float, 4)
DEFINE_ACCESS(f32x2, vec2, vec2, 8)
DEFINE_ACCESS(f32x4, vec4, vec4, 16)

float load_f16(u64 address) {
    return unpackHalf2x16(load_u16(address)).x;
}

u64 address_of(strided tensor, uvec4 index) {
    return tensor.address + index.x * tensor.stride[0] + index.y * tensor.stride[1] +
           index.z * tensor.stride[2] + index.w * tensor.stride[3];
}

uint divide_up(uint value, uint divisor) {
    return (value + divisor - 1) / divisor;
}
