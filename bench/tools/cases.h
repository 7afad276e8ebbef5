// The ops that can be timed. Adding one is a function and a line in cases.c.
#pragma once

#include "trial.h"

struct op_case {
    const char *name;
    case_fn *build;
    double tolerance; // NMSE against the CPU backend, as in test-backend-ops
};

// Ends the program if there is no such op.
const struct op_case *case_find(const char *name);
