// SCORIA_TEST=audit. Neither drivers nor validation layers notice a range that a dispatch failed to declare,
// so this runs each wave backwards, one step at a time: a missing read then gives a wrong result, and a
// missing write fails here. It copies every buffer of the graph after each step, so it suits small graphs
// only.
#pragma once

#include "graph/plan.h"

// The plan has been ordered into waves.
bool audit_run(const struct plan *plan, struct gpu_device *device, const struct graph *graph,
               const struct scratch *scratch, struct error *error);
