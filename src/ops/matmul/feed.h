// How a product's activations are computed on their way in:
//   activations = GLU(gates, RMS_NORM(values) * gain), where the norm and the GLU may each be absent.
#ifndef SCORIA_OPS_FEED_H
#define SCORIA_OPS_FEED_H

#include "kernel/activation.h"
#include "kernel/arguments.h"

#define NO_GLU 255

// Specialisation constants of feed.glsl.
#define FEED_GLU_CONSTANT 8
#define FEED_NORM_CONSTANT 9
#define FEED_KEPT_CONSTANT 10

// A norm spans a whole column, or at most this many elements of it.
#define FEED_SHORT_NORM 512

SHARED_STRUCT(feed_parameters) {
    u64 gain;
    f32 epsilon, alpha, limit;
    u32 padding;
};

#ifndef VULKAN
struct feed {
    struct value values, gates; // shaped like the activations
    struct glu glu;
    const struct value *gain; // NULL without a norm; as long as what the norm spans
    float epsilon;
};

struct feed feed_plain(const struct value *input);
// The plain feed or, if the input comes from a norm that can be worked out again, that.
struct feed feed_from_notes(const struct builder *builder, const struct value *input);
// For a fusion: takes over the GLU or the MUL by a SIGMOID that computes the input.
bool feed_absorb_gate(struct builder *builder, const struct value *input, struct feed *feed);

// The operands of a recomputed norm may be dead to the allocator, and lie under the matmul's result.
bool feed_reads(const struct feed *feed, struct range bytes);
bool feed_is_plain(const struct feed *feed);
// NULL without a GLU.
const struct value *feed_gates(const struct feed *feed);
feed_parameters feed_parameters_of(const struct feed *feed);
// Each thread of the kernel keeps `kept` quads.
void feed_specialise(const struct feed *feed, uint64_t kept, struct gpu_kernel *kernel);
#endif

#endif
