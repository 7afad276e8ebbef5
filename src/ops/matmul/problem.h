// A matrix product as its planners describe it, and the steps from there to dispatches.
#pragma once

#include "kernel/weights.h"
#include "ops/matmul/product.h"
#include "ops/moe/slot_sum.h"

// The narrowest form that the node lets activations take.
enum narrowing { NARROW_NEVER, NARROW_TO_HALVES, NARROW_TO_BYTES };

struct problem {
    struct format format;
    const struct value *weights; // [depth, rows, ...]
    const struct value *ids;     // [used, tokens]; NULL unless routed
    const struct value *result;  // packed columns of `rows` floats
    const struct value *addend;  // NULL, one column, or shaped like the result
    const struct value *input;   // [depth, ...]; kernels get its values through the feed
    const struct value *logits;  // that the ids rank, if a note says so
    struct slot_sum slots;       // if it has weights, the result is this sum of a routed product's
    bool input_is_elided;
    bool is_hadamard; // the weights, by the node's hint
    struct feed feed;
    enum narrowing narrowing;
};

// mul_mat.c: reads a MUL_MAT or MUL_MAT_ID node.
bool problem_read(struct builder *builder, struct node *node, struct problem *problem);
// For a fusion: takes over the GLU that computes the input.
bool problem_absorb_gate(struct builder *builder, struct problem *problem);

// How many neighbouring columns share a matrix; if routed, the tokens.
uint64_t problem_tokens(const struct problem *problem);

// Grouping by expert pays only where experts have tokens to share their tiles.
static inline bool grouping_can_pay(uint64_t tokens, uint64_t used, uint64_t experts) {
    return 2 * tokens * used > experts;
}

// The forms of prepare.h.
enum column_form { COLUMNS_OF_FLOATS, COLUMNS_OF_BYTES, COLUMNS_OF_HALVES };

// A kernel, and how a product is cut up for it.
struct method {
    struct gpu_kernel kernel;
    enum column_form form;
    bool is_tiled;
    bool reads_feed;                   // and not prepared columns
    bool picks_experts;                // from the logits, and does not read the ids
    uint32_t block_rows, block_tokens; // of results, for each workgroup
    uint32_t splits;                   // of the depth
};

// hadamard.c: false if the fast transform does not fit, which leaves the plain product.
bool hadamard_emit(struct builder *builder, const struct problem *problem);

// matvec.c
struct method method_matvec(const struct builder *builder, const struct problem *problem);
// Whether it takes this routed problem also with `slots`. No other method does.
bool matvec_can_sum_slots(const struct builder *builder, const struct problem *problem);

// tiles.c
int method_tile_shape_count(void);
// Fails if the device cannot run this shape. Shape 0 runs everywhere.
bool method_tiled(const struct builder *builder, const struct problem *problem, int shape,
                  struct method *method);

// trust.c: see select/self_test.h.
bool method_is_trusted(struct builder *builder, const struct problem *problem, const struct method *method);

// choose.c
struct method method_choose(struct builder *builder, const struct problem *problem);

// emit.c
void problem_emit(struct builder *builder, const struct problem *problem, const struct method *method);
// The most that the parts of a split depth may take.
#define MAX_SPLIT_BYTES (24 * MIB)

// columns.c
uint64_t column_padded_depth(const struct problem *problem);
uint64_t column_bytes(const struct problem *problem, enum column_form form);
// The stride between the feed's columns if a matrix-vector kernel can read them where they are, else 0.
uint64_t columns_even_stride(const struct feed *feed);
void columns_prepare(struct builder *builder, const struct problem *problem, enum column_form form,
                     uint64_t first, uint64_t count, struct range target);
