// The ops that can be timed. Adding one is a function and a line in cases.c.
#pragma once

#include "cases/case.h"
#include "cases/spec.h"

enum input_role {
    INPUT_ACTIVATION, // a copy for each repetition
    INPUT_ROUTING,    // the same for a ranking of experts, which are renumbered in each
    INPUT_RESIDENT,   // weights or a cache: as many copies as fill the working set
};

// A seeded case of one computed node, with what it costs.
struct op_case {
    struct seeded_case seeded;
    struct spec spec;
    enum input_role roles[CASE_MAX_INPUTS];
    double flops;
    double unread_bytes; // of the inputs
};

// From text such as "mul_mat:type=q4_K,m=4096,k=4096,n=512". A bad one ends the program with the cause.
void op_case_build(struct op_case *op, const char *text);
