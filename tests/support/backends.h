// The two backends that tests compare. Each is created on first use and lives as long as the process.
#pragma once

#include "ggml-backend.h"
#include "gpu/device.h"

// Scoria0 of the code linked into the test, so its internals are within reach.
ggml_backend_t scoria_backend(void);
struct gpu_device *scoria_gpu(void);
ggml_backend_t cpu_backend(void);
// The first device of an RPC server.
ggml_backend_dev_t rpc_device(const char *endpoint);
