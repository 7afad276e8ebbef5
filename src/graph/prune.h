// Drops the steps whose result nothing reads, such as a norm that its products work out for themselves.
#pragma once

#include "graph/fuse.h"
#include "graph/plan.h"

// The steps are still in the graph's order.
void prune_steps(struct plan *plan, const struct fuser *fuser);
