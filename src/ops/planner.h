// What an op's planner works with. A planner either emits dispatches and returns true, or declines.
// supports_op is the same function run with nothing kept, so a decline must not depend on an address.
// Before it runs: the result is not empty, every extent and row count of the result and its sources is
// below 2^31, and every offset and stride of a float or integer tensor is a multiple of its element size.
#pragma once

#include "gpu/program.h"
#include "ops/node.h"
#include "ops/tensor.h"

#define DISPATCH_MAX_READS 12
#define DISPATCH_MAX_WRITES 4
// The most scratch that one node may hold. Larger work is done in pieces that reuse it.
#define SCRATCH_NODE_BYTES (96 * MIB)
// Up to this many tokens the arithmetic is fixed, so that a token gets the same bits alone and in a batch.
#define MAX_FIXED_TOKENS 8

struct planner;

typedef bool op_planner(struct planner *planner, struct node *node);

struct dispatch {
    struct gpu_kernel kernel;
    uint32_t grid[3]; // in workgroups; an axis left at 0 counts as 1
    const void *arguments;
    size_t argument_bytes;
    // Barriers follow from these alone. Bytes that are read and then written belong in both.
    struct range reads[DISPATCH_MAX_READS];
    struct range writes[DISPATCH_MAX_WRITES];
    uint64_t bytes; // moved; leave 0 when that is the sum of the ranges
    uint64_t flops;
};

// In a dispatch's initialiser.
#define WITH_ARGUMENTS(value) .arguments = &(value), .argument_bytes = sizeof(value)
// The first three constants of a shader that includes ops/coopmat.glsl.
#define MATRIX_SHAPE_CONSTANTS(traits) (traits)->matrix.m, (traits)->matrix.n, (traits)->matrix.k

struct gpu_device *planner_device(const struct planner *planner);
const struct gpu_traits *planner_traits(const struct planner *planner);
// `wanted`, a power of two, brought between one subgroup and the device's largest workgroup.
uint32_t planner_threads(const struct planner *planner, uint64_t wanted);

// For the argument that a kernel passes to report_index (ops/index_report.glsl).
uint64_t planner_index_report(const struct planner *planner);

// Returns false.
bool planner_decline(struct planner *planner, const char *format, ...) PRINTF_LIKE(2);
// For a value of a word that this op does not know. Such a node is not left to the CPU either, which may
// ignore it.
bool planner_decline_mode(struct planner *planner, const char *mode, int32_t value);
// Declines unless the tensor is present and has this type. `role` names it in the reason.
bool planner_require_type(struct planner *planner, const struct ggml_tensor *tensor, enum ggml_type type,
                          const char *role);

void planner_emit(struct planner *planner, const struct dispatch *dispatch);

// Uninitialised memory for this node's dispatches, aligned to 256 bytes.
struct range planner_scratch(struct planner *planner, uint64_t bytes);

// A packed tensor in scratch. An extent of 0 counts as 1.
struct ggml_tensor planner_stand_in(struct planner *planner, enum ggml_type type,
                                    const int64_t ne[GGML_MAX_DIMS]);

// Scratch that holds something computed from `source` alone, such as its rows narrowed to f16. Later nodes
// share it for as long as the source is unchanged. `recipe` (the shader that fills it) and `variant` must
// tell apart everything else that decides its contents.
struct derived {
    struct range range;
    bool filled; // false: emit the dispatches that fill it
};
struct derived planner_derive(struct planner *planner, const struct ggml_tensor *source, const void *recipe,
                              uint64_t variant, uint64_t bytes);
