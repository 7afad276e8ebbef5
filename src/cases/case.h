// A seeded case: a small ggml graph, with a description of what each of its inputs holds. Self-tests,
// autotuning, the checker, the tests and the benchmark all describe their work this way.
//
//     static void build(struct seeded_case *c, const void *parameters) {
//         struct ggml_tensor *weights = CASE_INPUT(c, {256, 36}, GGML_TYPE_Q4_K, .fill = FILL_RANDOM_BLOCKS);
//         struct ggml_tensor *rows = ggml_rms_norm(c->context, CASE_INPUT(c, {256, 2}), 1e-6F);
//         case_output(c, ggml_mul_mat(c->context, weights, rows));
//     }
//
// 1. case_build runs the builder. No tensor has memory, so a case that is only timed may be of any size.
// 2. The caller gives memory to each tensor of `graph` that has no view_src, as it sees fit. It may set the
//    tensors' `data` and `buffer`, which nothing here reads. Filling that memory with 0xff, which is NaN,
//    makes an unwritten result show.
// 3. For each input, the caller uploads case_input_bytes to the input's `storage`.
// 4. It runs the graph and downloads each output.
// 5. case_compute_reference and case_judge say whether the outputs are right. They need no backend.
//
// Different cases may be used from different threads.
#pragma once

#include "base/error.h"
#include "cases/fill.h"

#define CASE_MAX_INPUTS 64 // and as many outputs
#define CASE_MAX_NODES 1024
// A self-test fails only if each of so many seeds gives a wrong result. By chance a sum may cancel, or a
// value fall on a tie or at a step, and that is no fault of the kernel's.
#define SELF_TEST_SEEDS 3

// All but the first are views with a random offset and random gaps into a larger tensor. The gaps hold NaN.
enum case_layout {
    LAYOUT_CONTIGUOUS,
    LAYOUT_SPACED_ROWS,   // gaps between rows, with one stride from each row to the next
    LAYOUT_PACKED_ROWS,   // dimensions 1 to 3 have gaps and any order
    LAYOUT_ANY,           // so does dimension 0
    LAYOUT_SPACED_PLANES, // dimensions 1 to 3 have gaps of any alignment, and keep their order
    LAYOUT_PERMUTED,      // the same, but never in their own order
    LAYOUT_MISALIGNED,    // no gaps, and an offset of one element or block
};

struct input_spec {
    int64_t ne[GGML_MAX_DIMS]; // a 0 counts as 1
    enum ggml_type type;       // f32 unless given
    enum case_layout layout;
    // What it holds. These are the fields of `struct contents`. If `least` and `most` are both 0, floats that
    // are uniform or a FILL_MASK get -1 to 1, and random blocks get 0.25 to 1.
    float least, most;
    enum fill fill;
    int32_t step;
    const float *values;
};

struct case_input {
    struct ggml_tensor *tensor;
    struct ggml_tensor *storage; // the contiguous tensor that it views, or else the same tensor
    struct contents contents;
};

struct seeded_case {
    struct ggml_context *context; // builders make their nodes in it, with ggml's own functions
    struct ggml_cgraph *graph;
    uint64_t seed;
    int input_count, output_count;
    struct case_input inputs[CASE_MAX_INPUTS];
    struct ggml_tensor *outputs[CASE_MAX_INPUTS];

    void *context_memory;
    struct graph_copy *reference;
};

typedef void case_builder(struct seeded_case *c, const void *parameters);

// Both fail only when out of memory. Call case_finish in either case. case_init leaves the case empty, for a
// caller that adds the inputs and outputs itself.
bool case_build(struct seeded_case *c, case_builder *build, const void *parameters, uint64_t seed,
                struct error *error);
bool case_init(struct seeded_case *c, uint64_t seed, struct error *error);
void case_finish(struct seeded_case *c);

// An input's strides and values depend only on its spec, the seed and its place among the inputs.
struct ggml_tensor *case_input(struct seeded_case *c, struct input_spec spec);
#define CASE_INPUT(c, ...) case_input(c, (struct input_spec){__VA_ARGS__})
// Adds the node, and all that it is computed from, to the graph, and flags it as an output.
void case_output(struct seeded_case *c, struct ggml_tensor *tensor);

// All ggml_nbytes of the input's `storage`, for the caller to free. NULL when out of memory.
void *case_input_bytes(const struct seeded_case *c, int input);

// Copies the graph to host memory with its inputs filled, as cases/graph_copy.h describes. NULL on failure.
struct graph_copy *case_copy_graph(const struct seeded_case *c, struct error *error);

// Computes every node in float64, and rounds its result to f32. Fails when out of memory, and for a node that
// cases/float64.h does not cover.
bool case_compute_reference(struct seeded_case *c, struct error *error);
void case_drop_reference(struct seeded_case *c);

enum case_verdict { VERDICT_RIGHT, VERDICT_WRONG, VERDICT_NO_MEMORY };

// `actual` is the ggml_nbytes of the output, from its own first byte. Its NMSE must be within the widest
// compare_tolerance of the nodes behind it. One wrong value hardly moves that mean, so no single squared
// error may exceed 200 times the mean that is allowed. Sets `cause` unless the output is right.
enum case_verdict case_judge(const struct seeded_case *c, int output, const void *actual,
                             struct error *cause);
