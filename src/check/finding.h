// The failures of one op that seem to have one cause, the smallest case that fails so, and what they have in
// common.
#pragma once

#include "check/run.h"

struct finding {
    struct record example;
    size_t count;
    char shared[CASE_MAX_PARAMETERS][160]; // sentences, up to an empty one
};

struct findings {
    struct finding *items; // the caller frees them
    size_t count, capacity;
};

// Runs more cases, to shrink each example.
bool findings_make(struct findings *findings, struct check_run *run, struct error *error);
