// The all-reduce of llama.cpp's `-sm tensor`, as ggml_backend_comm_init, _allreduce_tensor and _free.
#pragma once

#include "ggml-backend.h"

// NULL unless each backend is Scoria's, on a device of its own.
void *communicator_create(ggml_backend_t *backends, size_t count);
void communicator_destroy(void *communicator);

// Leaves the sum of the tensors, one for each backend, in all of them. Every device adds in the backends'
// order, and so gets the same bits. Returns false, having done nothing, unless they are contiguous f32.
bool communicator_all_reduce(void *communicator, struct ggml_tensor **tensors);
