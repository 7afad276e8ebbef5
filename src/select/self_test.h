// A driver may fail to compile a kernel, or compile it to wrong code. So before its first use on a driver, a
// kernel computes a small node with seeded operands, and the result is compared with float64.
//
// A builder carries on as if the kernel were sound. The graph layer then takes all the tests of a graph
// together, so that they compile side by side, and plans again if one fails. Passes are cached.
#pragma once

#include "kernel/builder.h"

#define SELF_TEST_SOURCES 6

// Packed. An extent left at 0 counts as 1, but the first marks an absent operand.
struct self_test_operand {
    enum ggml_type type;
    int64_t ne[GGML_MAX_DIMS];
    float least, most;     // of floats; both 0 for -1 to 1
    int32_t step, modulus; // of integers: (step * column + row) % modulus
    int32_t masking_step;  // of f16 values: if not 0, one in so many is minus infinity
};

struct self_test {
    struct gpu_kernel kernel;
    enum op op;
    union {
        int32_t integer;
        float real;
    } first_word;
    struct self_test_operand sources[SELF_TEST_SOURCES], result;
    // Emits the node with this very kernel.
    void (*emit)(struct builder *builder, struct node *node, const void *context);
    // Optional. Changes the host's copy of the sources, for a kernel that does more than the op.
    void (*adjust)(struct ggml_tensor *const sources[], const void *context);
    const void *context; // used only during builder_trusts
};

// False if the kernel has failed on this device. A builder that has no other may emit it all the same, which
// fails the graph.
bool builder_trusts(struct builder *builder, const struct self_test *test);
