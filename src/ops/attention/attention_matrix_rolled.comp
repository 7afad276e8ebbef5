#version 460
// For a software device, which would take many seconds to compile each unrolled variant.

#define UNROLL [[dont_unroll]]
#include "ops/attention/matrix.glsl"
