// Seeded inputs and the reference for nodes of a value graph, on copies in host memory of all their storages.
#pragma once

#include "cases/cpu.h"
#include "kernel/node.h"

struct node_case {
    struct range memory;              // on the device; it holds every value of the nodes
    char *before, *expected, *actual; // copies of it
    double tolerance; // the widest so far, since a node inherits the errors of those before it
};

// For the bytes of `memory`. The caller frees `before`. Fails when out of memory.
bool node_case_allocate(struct node_case *c);

// Fills `before`, and starts `expected` as the same. What no node reads as an input is NaN. Fails when out of
// memory.
bool node_case_fill(struct node_case *c, const struct node *nodes, int count, uint64_t seed);

// Whether node_case_compute needs the CPU backend for this node.
bool node_case_needs_cpu(const struct node *node);

// Computes the next node in `expected`. If the device has written its result, sets `fault` unless `actual`
// has it within the tolerance.
bool node_case_compute(struct node_case *c, const struct node *node, bool is_written, ggml_backend_t cpu,
                       struct error *fault, struct error *error);

// A node as ggml has it. Do not copy it: it points into itself.
struct node_tensors {
    struct ggml_tensor result, sources[NODE_SOURCES];
};

// With their bytes in one of the case's copies.
void node_case_tensors(const struct node_case *c, char *copy, const struct node *node,
                       struct node_tensors *tensors);
// The greatest NMSE of anything that the node writes. It is infinite if `expected` has no number to compare,
// and NaN when out of memory.
double node_case_distance(const struct node_tensors *expected, const struct node_tensors *actual);
