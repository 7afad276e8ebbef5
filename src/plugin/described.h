// A ggml device that exists only as a description. It accepts the nodes that the real one would, and compiles
// each graph into the plan that the real one would run before any tuning. It has addresses but no memory, and
// computes nothing, so the plug-in never offers it.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "debug/kernel_list.h"
#include "ggml-backend.h"
#include "gpu/device.h"

struct executor;

// NULL on failure.
ggml_backend_dev_t described_device_create(const struct gpu_caps *caps, struct error *error);
// Later plans are printed to whichever of the two is not NULL.
void described_device_print_to(ggml_backend_dev_t device, FILE *output, struct json *json);
// The kernels of later plans go into `list`, unless that is NULL.
void described_device_list_into(ggml_backend_dev_t device, struct kernel_list *list);
// The kernels of later graphs are made ready on the real device of `executor`.
void described_device_prepare_for(ggml_backend_dev_t device, struct executor *executor);
void described_device_destroy(ggml_backend_dev_t device);
