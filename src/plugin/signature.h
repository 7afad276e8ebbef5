// Tells a graph that was seen before from a new one.
#pragma once

#include "ggml-impl.h"
#include "runtime/replay.h"

struct signature signature_of(const struct ggml_cgraph *graph);
