// The CPU fallback: computes a declined node on copies of its tensors, as if they were in host memory.
#pragma once

#include "cases/cpu.h"
#include "gpu/queue.h"

#define FALLBACK_OPERANDS (GGML_MAX_SRC + 1) // the sources, then the result

// `spans` says where each operand starts. Whatever the CPU changes goes back to the device: an optimiser step
// writes its sources too.
bool fallback_compute(struct gpu_device *device, const struct ggml_tensor *node,
                      const struct gpu_span spans[FALLBACK_OPERANDS], ggml_backend_t cpu,
                      struct error *error);

// A tensor of the same layout and op, with its bytes at `data` and in no buffer.
struct ggml_tensor tensor_detach(const struct ggml_tensor *tensor, void *data);
