// The float64 references of what comes between a projection and the KV cache.
#pragma once

#include "cases/float64.h"

// ROPE in any mode but the vision one, and SET_ROWS into a matrix.
float64_reference rope_reference, set_rows_reference;
