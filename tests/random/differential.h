// Runs a random model through ggml's scheduler on Scoria and the CPU, and on the CPU alone, and compares.
#pragma once

#include "base/error.h"
#include "ggml.h"

struct trial {
    uint64_t seed;
    enum ggml_type weight_type;
    bool is_varied;              // as in struct model
    const int64_t *token_counts; // that its runs draw from
    size_t token_count_count;
};

// The runs share one scheduler and one set of caches. Each takes new inputs, and either the last run's graph
// or a new one, and some have an evaluation callback that reads nodes and their sources. Outputs, caches and
// what the callback reads are compared. `difference` names the first element that is off.
bool trial_agrees(const struct trial *trial, struct error *difference);
