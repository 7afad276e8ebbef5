// Makes one of Scoria's calls to Vulkan or to the C allocator fail.
#pragma once

#include <stdbool.h>

enum victim { VICTIM_ALLOCATOR, VICTIM_VULKAN };

// Lets `spared` calls of this kind through, and fails the next.
void saboteur_arm(enum victim victim, long spared);
// Returns whether a call was made to fail.
bool saboteur_disarm(void);

// Blocks from the allocator that have not been freed.
long saboteur_live_blocks(void);
