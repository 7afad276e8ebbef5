// Whether an op means in the running ggml what it does in Scoria. A sample of the node is computed by that
// ggml's CPU backend, and by Scoria's float64 reference or, where there is none, by the device.
#pragma once

#include "gpu/device.h"
#include "kernel/node.h"

// `mode` is a hash of all in the node that selects what it computes. The verdict on an op in one mode is
// cached, in the process and in the tuning cache. Any thread may call it.
bool meaning_holds(struct gpu_device *device, const struct node *node, uint64_t mode, struct error *reason);
