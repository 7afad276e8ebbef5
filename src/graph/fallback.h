// The CPU fallback: computes a declined node on copies of its tensors, as if they were in host memory.
#pragma once

#include "cases/cpu.h"
#include "graph/graph.h"

// Whatever the CPU changes goes back to the device. An optimiser step writes its sources too.
bool fallback_compute(struct gpu_device *device, const struct graph *graph, const struct ggml_tensor *node,
                      ggml_backend_t cpu, struct error *error);
