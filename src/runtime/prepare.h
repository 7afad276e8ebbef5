// Gets the kernels of graphs ready before they are run: compiled, self-tested and timed.
#pragma once

#include "runtime/executor.h"

// The kernels of all the graphs compile side by side. A graph that cannot be compiled is passed over, since
// its error belongs to its run. `announce`, unless NULL, is called if there is more to do than to read
// caches.
bool prepare_graphs(struct executor *executor, struct graph *graphs, size_t count,
                    void (*announce)(const struct gpu_caps *), struct error *error);
