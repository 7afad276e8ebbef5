// Chooses among each family's kernel variants on one device.
#pragma once

#include "kernel/builder.h"

// NULL when out of memory.
struct selector *selector_create(struct gpu_device *device);
void selector_destroy(struct selector *selector);

// Compiles, self-tests and times what the lowerings since the last call have left open, side by side. Sets
// `has_changed` if lowering the same graph again would give other dispatches. While it leaves that unset, a
// lowering makes the same choices again.
bool selector_settle(struct selector *selector, bool *has_changed, struct error *error);
