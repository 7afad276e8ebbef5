// The interface that kernels read weights through. The build compiles a shader that includes this file once
// for each format, with chosen_format.glsl leading to the format's own file.
//
// A row is cut into units of 32 weights, and a unit is two runs of 16 neighbours. Which two is up to the format,
// so that one thread can use every bit of the bytes that it loads. Kernels call:
//
//   Raw load_unit(u64 row, uint unit, uint k)   only loads, so that it can be issued early
//   Unit decode_unit(Raw raw, uint unit)            only computes, codebook look-ups aside
//   uint run_of(uint unit, uint side)               the run's place in the row, in runs; side is 0 or 1
//   vec4 unit_vec4(Unit unit, uint side, uint quarter) four neighbouring weights of that run
//
// A format of blocks defines BLOCK_UNITS, BLOCK_BYTES, struct Raw, and the functions below, where `unit` counts
// within the block. Its rows are aligned to the largest power of two, up to 16, that divides BLOCK_BYTES.
//
//   Raw load_raw(u64 block, uint unit)
//   Unit decode_raw(Raw raw, uint unit)
//   RUN_DISTANCE   from a unit's first run to its second: 1 (the default), 2, 4 or 8
//   CODE_ZERO      if its codes have a fixed bias; HAS_OFFSETS if it fills in Unit.offset
//
// A kernel that computes in f16 defines ACCEPTS_FLOAT_CODES. A format may then define FLOAT_CODE_UNIT, and leave each
// code as the high byte of an f16 that counts in such units. unit_vec4 is then of no use.
//
// The kernel defines CODEBOOK as the address of the format's grid (`codebook` in kernel/weights.h).
//
// A format of single floats defines ELEMENT_BYTES and `float decode_float(uint word, uint index)`.

#include "kernel/formats/constants.h"
#include "kernel/formats/loads.glsl"
#include "kernel/formats/unit.glsl"
#include "chosen_format.glsl"

#ifndef RUN_DISTANCE
#define RUN_DISTANCE 1
#endif

uint run_of(uint unit, uint side) {
    return unit / RUN_DISTANCE * (2 * RUN_DISTANCE) + unit % RUN_DISTANCE + side * RUN_DISTANCE;
}

#ifdef ELEMENT_BYTES
#include "kernel/formats/floats.glsl"
#else

#ifndef CODE_ZERO
#define CODE_ZERO 0
#endif

Raw load_unit(u64 row, uint unit, uint k) {
    return load_raw(row + u64(unit / BLOCK_UNITS) * BLOCK_BYTES, unit % BLOCK_UNITS);
}

Unit decode_unit(Raw raw, uint unit) {
    return decode_raw(raw, unit % BLOCK_UNITS);
}

vec4 unit_vec4(Unit unit, uint side, uint quarter) {
    const ivec4 codes = (ivec4(unit.codes[side][quarter]) << ivec4(24, 16, 8, 0)) >> 24;
    return vec4(codes - CODE_ZERO) * unit.scale[side] - unit.offset[side];
}

#endif
