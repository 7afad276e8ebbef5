// Runs graphs on a device for one context, and replays those that it has seen. One thread at a time.
#pragma once

#include "graph/graph.h"

struct executor;

// The device is open. NULL when out of memory.
struct executor *executor_create(struct gpu_device *device);
void executor_destroy(struct executor *executor);

// Queues the graph's work and returns without waiting for it. The CPU computes the nodes that are declined,
// except those with an unknown mode, which fail the graph.
bool executor_run(struct executor *executor, const struct graph *graph, struct error *error);
