// A small node with the op, the sources and the parameters of a given one, in one stretch of memory. Its
// tensors are packed, and are f32 wherever the op allows that.
#pragma once

#include "kernel/builder.h"

struct sample {
    struct node node;
    struct ggml_tensor original;             // the node's `tensor`, with the sample's type and op_params
    struct value operands[1 + NODE_SOURCES]; // the result first
    int overwritten;                         // the operand whose bytes the result shares, or 0
};

// Fails, with the reason, if the target declines the sample. Do not copy it: it points into itself.
bool sample_init(struct sample *sample, const struct node *node, const struct target *target,
                 struct error *error);
// From a multiple of 256 on. Returns the bytes in all.
uint64_t sample_place(struct sample *sample, uint64_t address);
