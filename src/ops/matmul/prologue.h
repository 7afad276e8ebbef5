// How a product's activations are computed on their way in:
//   activations = GLU(gates, RMS_NORM(values) * gain), where the norm and the GLU may each be absent.
#ifndef SCORIA_MATMUL_PROLOGUE_H
#define SCORIA_MATMUL_PROLOGUE_H

#include "kernel/activation.h"
#include "kernel/arguments.h"

#define NO_GLU 255

// Specialisation constants of prologue.glsl.
#define PROLOGUE_GLU_CONSTANT 8
#define PROLOGUE_NORM_CONSTANT 9
#define PROLOGUE_KEPT_CONSTANT 10

// A norm spans a whole column, or at most this many elements of it.
#define PROLOGUE_SHORT_NORM 512

SHARED_STRUCT(prologue_parameters) {
    u64 gain;
    f32 epsilon, alpha, limit;
    u32 padding;
};

#ifndef VULKAN
struct prologue {
    struct value values, gates; // shaped like the activations
    struct glu glu;
    const struct value *gain; // NULL without a norm; as long as what the norm spans
    float epsilon;
};

struct prologue prologue_plain(const struct value *input);
// For a fusion rule: recomputes the norm, or takes the GLU, that computes the input. With neither it is
// plain.
struct prologue prologue_match(struct builder *builder, const struct value *input);

bool prologue_is_plain(const struct prologue *prologue);
// NULL without a GLU.
const struct value *prologue_gates(const struct prologue *prologue);
prologue_parameters prologue_parameters_of(const struct prologue *prologue);
// Each thread of the kernel keeps `kept` quads.
void prologue_specialise(const struct prologue *prologue, uint64_t kept, struct gpu_kernel *kernel);
#endif

#endif
