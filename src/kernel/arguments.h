// The vocabulary of argument headers, which both C and GLSL include. Shaders use scalar block layout,
// so a struct has the same offsets on both sides.
#ifndef SCORIA_OPS_ARGUMENTS_H
#define SCORIA_OPS_ARGUMENTS_H

#ifdef VULKAN
#include "kernel/glsl/extensions.glsl"
#define u32 uint
#define i32 int
#define u64 uint64_t
#define f32 float
#define SHARED_STRUCT(name) struct name
#else
#include <stdint.h>
typedef uint32_t u32;
typedef int32_t i32;
typedef uint64_t u64;
typedef float f32;
#define SHARED_STRUCT(name)   \
    typedef struct name name; \
    struct name
#endif

// A tensor's first element and its byte strides, fastest dimension first.
SHARED_STRUCT(strided) {
    u64 address;
    u64 stride[4];
};

#endif
