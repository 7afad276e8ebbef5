// Runs a specimen on a device, and says what is wrong with the result.
#pragma once

#include "check/stage.h"

// The device's part, which may crash or hang. Returns as stage_run does. A fault that only matters for a
// right result comes with one.
void *judge_run(const struct specimen *specimen, ggml_backend_t device, struct outcome *outcome);
// The reference's part.
void judge_result(const struct specimen *specimen, const void *result, ggml_backend_t cpu,
                  struct outcome *outcome);
