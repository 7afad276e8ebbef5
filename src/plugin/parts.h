// A prompt's graph is new at nearly every turn of a conversation. It is planned and queued in parts, so that
// the device works on one while the next is planned. A small batch stays whole: it is replayed, and would
// feel every cut.
#pragma once

#include "ggml.h"

// The node after the part that starts at `first`. It depends on the topology and on whether the batch is
// small, and on nothing else.
int part_end(const struct ggml_cgraph *graph, int first);
