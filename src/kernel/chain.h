// A chain is a short program of elementwise steps that a kernel runs on a value in a register, as part of a
// prologue or an epilogue. Each step stands for one node, and rounds as that node would alone.
//
// The kernel sees its values as packed f32 columns of one width. The program is in specialisation constants,
// so it costs no branch; the operands' addresses and the functions' parameters are arguments.
// kernel/glsl/chain.glsl runs it.
#ifndef SCORIA_KERNEL_CHAIN_H
#define SCORIA_KERNEL_CHAIN_H

#include "kernel/activation.h"
#include "kernel/arguments.h"

#define CHAIN_MAX_STEPS 6

// A chain's specialisation constants, counted from its first.
#define CHAIN_LENGTH_CONSTANT 0
#define CHAIN_HEAD_CONSTANT 1
#define CHAIN_ACTIVATES_CONSTANT 2
#define CHAIN_STEPS_CONSTANT 3
#define CHAIN_CONSTANTS (CHAIN_STEPS_CONSTANT + CHAIN_MAX_STEPS)

// What a step does to x.
#define STEP_ACTIVATE 0 // function(x, parameters)
#define STEP_ADD 1
#define STEP_SUB 2
#define STEP_MUL 3
#define STEP_DIV 4
#define STEP_GATE 5      // leaves x, and keeps sigmoid(operand) for the next step
#define STEP_ADD_GATED 6 // x + operand * what the last step kept

// Which element of its operand a step takes.
#define OPERAND_NONE 0
#define OPERAND_SCALAR 1
#define OPERAND_PER_ROW 2     // the same column for all, as of a bias
#define OPERAND_PER_COLUMN 3  // one float for each column
#define OPERAND_PER_ELEMENT 4 // laid out like the values, as a residual is
#define OPERAND_PER_EXPERT 5  // a column for each expert, as of ADD_ID

// The fields of a step's constant. The last two index the arguments' operands and parameters.
#define STEP_CONSTANT(kind, broadcast, function, operand, parameter) \
    ((kind) | (broadcast) << 8 | (function) << 16 | (operand) << 24 | (parameter) << 28)
#define STEP_KIND(step) ((step) & 255)
#define STEP_BROADCAST(step) ((step) >> 8 & 255)
#define STEP_FUNCTION(step) ((step) >> 16 & 255)
#define STEP_OPERAND(step) ((step) >> 24 & 15)
#define STEP_PARAMETER(step) ((step) >> 28)

#ifndef VULKAN
#include "kernel/match.h"

// The ops that can be steps, with the kind of each. ops/fusion_list.h roots rules at all of them.
// clang-format off
#define CHAIN_OPS(X, ...) \
    X(ADD, STEP_ADD, __VA_ARGS__) \
    X(ADD_ID, STEP_ADD, __VA_ARGS__) \
    X(SUB, STEP_SUB, __VA_ARGS__) \
    X(MUL, STEP_MUL, __VA_ARGS__) \
    X(DIV, STEP_DIV, __VA_ARGS__) \
    X(UNARY, STEP_ACTIVATE, __VA_ARGS__) \
    X(SCALE, STEP_ACTIVATE, __VA_ARGS__) \
    X(CLAMP, STEP_ACTIVATE, __VA_ARGS__) \
    X(LEAKY_RELU, STEP_ACTIVATE, __VA_ARGS__) \
    X(SQR, STEP_ACTIVATE, __VA_ARGS__) \
    X(SQRT, STEP_ACTIVATE, __VA_ARGS__)

// The functions that a UNARY step may have, with ggml's builder of each. They are continuous everywhere and grow
// no faster than x. Behind any other, a self-test could not tell a fault from the rounding of a matmul's input.
#define CHAIN_FUNCTIONS(X) \
    X(ABS, ggml_abs) X(NEG, ggml_neg) X(TANH, ggml_tanh) X(ELU, ggml_elu) X(RELU, ggml_relu) \
    X(SIGMOID, ggml_sigmoid) X(SILU, ggml_silu) X(SOFTPLUS, ggml_softplus) \
    X(GELU, ggml_gelu) X(GELU_QUICK, ggml_gelu_quick) X(GELU_ERF, ggml_gelu_erf) \
    X(HARDSWISH, ggml_hardswish) X(HARDSIGMOID, ggml_hardsigmoid)
// clang-format on

struct chain_step {
    uint32_t kind, broadcast;
    const struct value *operand;  // packed f32; NULL for STEP_ACTIVATE
    struct activation activation; // of STEP_ACTIVATE
};

// The zero value is empty. A chain may be cut in two by work of the kernel's own, such as a norm.
struct chain {
    struct chain_step steps[CHAIN_MAX_STEPS];
    int length;
    int tail; // so many steps come after that work, and the head comes before it
};

static inline int chain_head(const struct chain *chain) {
    return chain->length - chain->tail;
}

// Nodes that could be a chain's steps, the last one first.
struct chain_path {
    struct node *nodes[CHAIN_MAX_STEPS];
    int slots[CHAIN_MAX_STEPS]; // in which each has the value that runs through the chain
    int length;
    const struct value *origin; // what the first step reads
};

struct chain_search {
    bool (*is_origin)(const struct value *value);
    bool (*may_follow)(const struct node *step, int slot);
};

// Finds the shortest path, which may be empty, from an origin to `end`. It looks through reshapes, and takes
// no node.
bool chain_find(const struct value *end, const struct chain_search *search, struct chain_path *path);
bool chain_has_step_for(enum op op);
// Whether just one node reads the value's bytes, so that its producer can be taken.
bool value_has_one_reader(const struct value *value);
// The `may_follow` of an epilogue, which elides every value on its path.
bool chain_can_elide(const struct node *step, int slot);

// Where a chain runs.
struct chain_site {
    int64_t width;
    bool recomputes; // its nodes, and does not take them
    // The ids that give each column its expert, and how many experts there are. Without them ADD_ID is no
    // step.
    const struct value *ids;
    int64_t experts;
};

// Joins the path's nodes to the group, and puts their steps in front of the chain's.
bool chain_prepend(struct builder *builder, const struct chain_path *path, const struct chain_site *site,
                   struct chain *chain);
// Whether every operand comes from outside the group. What is computed inside it may never be written.
bool chain_operands_exist(const struct builder *builder, const struct chain *chain);
// Whether arguments with room for so many operands and parameters can hold the chain's.
bool chain_fits(const struct chain *chain, int operands, int parameters);
// Whether four neighbours in a column can be loaded at once from every operand, if the width allows.
bool chain_is_aligned(const struct chain *chain);

// Sets the CHAIN_CONSTANTS constants from `first` on.
void chain_specialise(const struct chain *chain, struct gpu_kernel *kernel, int first);

// The columns that one dispatch runs steps on. The kernel counts them from `first`.
struct chain_columns {
    uint64_t width, first, count;
    bool is_result; // they are the group's result, which may then share the bytes of a residual
};

// Binds the operands, and fills in the two arrays of the arguments.
void chain_bind(struct builder *builder, const struct chain *chain, const struct chain_columns *head,
                const struct chain_columns *tail, u64 *operands, f32 *parameters);
#endif

#endif
