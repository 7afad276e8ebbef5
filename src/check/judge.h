// Runs a job on a device, and says what is wrong with its outputs.
#pragma once

#include "check/device_graph.h"
#include "check/job.h"

// The device's part, which may crash or hang. Returns whether it has filled `outputs`, which start as zeros.
// A fault that only matters if the values are right, such as other bits on a second run, comes with them.
bool judge_run(const struct job *job, ggml_backend_t device, struct outputs *outputs,
               struct outcome *outcome);
// The reference's part. It computes the job's graph, so it comes last.
void judge_outputs(const struct job *job, const struct outputs *outputs, ggml_backend_t cpu,
                   struct outcome *outcome);
