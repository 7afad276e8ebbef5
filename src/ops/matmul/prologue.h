// How a matmul's input is computed on its way in, by the GEMV kernel or by the one that converts it:
//
//   input = tail(GLU(gates, RMS_NORM(head(RMS_NORM(values))) * gain))
//
// Every part may be absent. The head and the tail are the two parts of one chain. The inner norm is for a
// model that normalises a projection's output before it adds the residual, and comes only with the outer one.
// A layer norm counts as two: the inner one then subtracts the mean, and its bias is a step of the tail.
#ifndef SCORIA_MATMUL_PROLOGUE_H
#define SCORIA_MATMUL_PROLOGUE_H

#include "kernel/chain.h"

#define NO_GLU 255

#define PROLOGUE_GLU_CONSTANT 8
#define PROLOGUE_SPAN_CONSTANT 9
#define PROLOGUE_KEPT_CONSTANT 10
#define PROLOGUE_NORMS_CONSTANT 17
#define PROLOGUE_GAIN_CONSTANT 18
// The first of CHAIN_CONSTANTS.
#define PROLOGUE_CHAIN_CONSTANT 29
#define PROLOGUE_CENTRES_CONSTANT 38

// A norm spans a whole column, or at most this many elements of it.
#define PROLOGUE_SHORT_NORM 512

#define PROLOGUE_OPERANDS 3
#define PROLOGUE_PARAMETERS 2

SHARED_STRUCT(prologue_arguments) {
    u64 gain;
    u64 operands[PROLOGUE_OPERANDS];
    f32 parameters[PROLOGUE_PARAMETERS];
    f32 epsilon, inner_epsilon;
    f32 alpha, limit; // of the GLU
};

#ifndef VULKAN
struct prologue {
    struct value values, gates; // shaped like the input
    struct glu glu;
    struct chain chain;
    uint32_t norms; // 0, 1, or 2 with the inner one
    bool centres;   // the inner norm subtracts the mean
    int64_t span;   // of each norm
    float epsilon, inner_epsilon;
    const struct value *gain; // NULL, or as long as the span
};

struct prologue prologue_plain(const struct value *input);
// RMS_NORM(source) * gain. Returns false if a prologue cannot compute it.
bool prologue_of_norm(const struct value *source, float epsilon, const struct value *gain,
                      struct prologue *prologue);
// For a fusion rule: recomputes the norm that the input comes from, or else takes its GLU, each with the
// elementwise nodes around it. Where nothing matches, the prologue is plain.
struct prologue prologue_match(struct builder *builder, const struct value *input);

bool prologue_is_plain(const struct prologue *prologue);
// NULL without a GLU.
const struct value *prologue_gates(const struct prologue *prologue);
// Each thread of the kernel keeps `kept` vec4s of the column.
void prologue_specialise(const struct prologue *prologue, uint64_t kept, struct gpu_kernel *kernel);
// For a dispatch that computes `count` columns from column `first` on. It binds the values and the gates too,
// whose addresses the kernel takes in its own way.
prologue_arguments prologue_bind(struct builder *builder, const struct prologue *prologue, uint64_t first,
                                 uint64_t count);
#endif

#endif
