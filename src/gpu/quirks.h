// Bits for the faults of a driver that Scoria works round. gpu/caps.c has the table of drivers. C reads them
// from the capabilities, and GLSL from kernel/glsl/quirks.glsl.
#ifndef SCORIA_GPU_QUIRKS_H
#define SCORIA_GPU_QUIRKS_H

// The specialisation constant that holds them, which is set for every pipeline.
#define GPU_CONSTANT_QUIRKS 102

// An unrolled loop of cooperative-matrix operations takes the compiler minutes, so such loops stay rolled.
#define QUIRK_SLOW_UNROLLING 1U
// Each GEMM pipeline takes seconds to compile and none is fast, so matmul is not autotuned.
#define QUIRK_SLOW_GEMM 2U
// On subgroups of 16, the compiler overruns its stack when a shader joins two words into 64 bits.
#define QUIRK_PACKING_CRASH 4U
// A shift of 64 bits is emulated, or takes more instructions and registers than a rotation of 32.
#define QUIRK_SLOW_WIDE_SHIFTS 8U
// Short of registers, the compiler spills sooner than it delays a load. So a kernel must fit as it is
// written.
#define QUIRK_SPILLS_READILY 16U
// With a branch around a cooperative matrix's update, the compiler copies it back and forth. That costs more
// than the branch saves.
#define QUIRK_COPIES_TILES 32U
// A vector load needs its natural alignment, so the compiler cannot merge the loads of neighbouring words.
#define QUIRK_SPLITS_LOADS 64U
// The kernel driver looks up every page of imported host memory again at each submission.
#define QUIRK_SLOW_HOST_IMPORT 128U

#endif
