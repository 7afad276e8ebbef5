// What the two copying kernels share.
#include "kernel/glsl/walk.glsl"

layout(constant_id = COPY_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_I32;
layout(constant_id = COPY_TARGET_TYPE_CONSTANT) const uint TARGET_TYPE = ELEMENT_I32;

bool comes_from_first(uvec4 index) {
    const uint axis = args.axis;
    return (axis == 0 ? index.x : axis == 1 ? index.y : axis == 2 ? index.z : index.w) < args.split;
}
