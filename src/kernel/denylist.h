// The kernels that have failed their self-tests in this process. A lowering that emits one is declined, so
// its nodes go to another variant, another rule or the CPU. Any thread may call these.
#pragma once

#include "gpu/program.h"

// The list as it stood at one moment, which never changes. NULL is the empty one.
struct denylist;

const struct denylist *denylist_now(void);
// For every device of these capabilities' identity. Fails when out of memory.
bool denylist_add(const struct gpu_caps *caps, const struct gpu_kernel *kernel);
bool denylist_holds(const struct denylist *list, const struct gpu_caps *caps,
                    const struct gpu_kernel *kernel);
