// Short bursts of work on several threads.
#pragma once

#include "base/support.h"

typedef void parallel_task(void *context, size_t index);

// Calls `task` once for each index below `count`, on up to a thread for each core. The caller is one.
void parallel_for(size_t count, parallel_task *task, void *context);
