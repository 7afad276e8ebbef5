// Tells a graph that was seen before from a new one.
#pragma once

#include "graph/graph.h"

// Everything that a plan depends on, hashed twice over.
struct signature {
    uint64_t halves[2];
};

struct signature signature_of(const struct graph *graph);
