#version 460
// Every loop over registers is unrolled, so that they stay registers.

#include "ops/attention/matrix.glsl"
