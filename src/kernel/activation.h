// The functions of kernel/glsl/activation.glsl, as specialisation constants, and how to read one from a node.
#ifndef SCORIA_OPS_ACTIVATION_H
#define SCORIA_OPS_ACTIVATION_H

#define ACTIVATION_IDENTITY 0
#define ACTIVATION_ABS 1
#define ACTIVATION_SGN 2
#define ACTIVATION_NEG 3
#define ACTIVATION_STEP 4
#define ACTIVATION_TANH 5
#define ACTIVATION_ELU 6
#define ACTIVATION_RELU 7
#define ACTIVATION_SIGMOID 8
#define ACTIVATION_GELU 9
#define ACTIVATION_GELU_QUICK 10
#define ACTIVATION_SILU 11
#define ACTIVATION_HARDSWISH 12
#define ACTIVATION_HARDSIGMOID 13
#define ACTIVATION_EXP 14
#define ACTIVATION_EXPM1 15
#define ACTIVATION_SOFTPLUS 16
#define ACTIVATION_GELU_ERF 17
#define ACTIVATION_XIELU 18 // negative slope, positive slope, beta, epsilon
#define ACTIVATION_FLOOR 19
#define ACTIVATION_CEIL 20
#define ACTIVATION_ROUND 21
#define ACTIVATION_TRUNC 22
#define ACTIVATION_SQR 23
#define ACTIVATION_SQRT 24
#define ACTIVATION_LOG 25
#define ACTIVATION_SIN 26
#define ACTIVATION_COS 27
#define ACTIVATION_SCALE 28      // factor, bias
#define ACTIVATION_CLAMP 29      // least, greatest
#define ACTIVATION_LEAKY_RELU 30 // negative slope
#define ACTIVATION_FILL 31       // value

#define GLU_REGLU 0
#define GLU_GEGLU 1
#define GLU_SWIGLU 2
#define GLU_SWIGLU_OAI 3 // uses alpha and limit
#define GLU_GEGLU_ERF 4
#define GLU_GEGLU_QUICK 5
#define GLU_SWIGLU_CLAMP 6 // uses limit
#define GLU_SIGMOID 7      // no GLU node has it: sigmoid(gate) * up

#ifndef VULKAN
#include "kernel/builder.h"

struct activation {
    uint32_t function;
    float parameters[4];
};

struct glu {
    uint32_t variant;
    float alpha, limit;
    bool swapped; // with one source, whether the gate is the second half of a row
};

// Both read the node's op_params and none of its sources. The first declines an op that is no function of one
// element.
bool activation_read(struct builder *builder, struct node *node, struct activation *activation);
struct glu glu_read(struct node *node);

// An optional part of a fusion. If a parameterless f32 UNARY node computes *value and can be taken, this
// replaces *value by its source and sets *function. Otherwise it returns false and changes neither.
bool activation_take(struct builder *builder, const struct value **value, uint32_t *function);
#endif

#endif
