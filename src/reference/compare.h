// How far a node's result is from a reference, and how far it may be.
#pragma once

#include "base/support.h"
#include "ggml.h"

// Whether its result is columns of its source, for which more than one answer can be right.
bool compare_is_sort(const struct ggml_tensor *node);

// The NMSE of `actual` from the node's own data; infinite if it is not finite where that is. Both have the
// node's layout, and so does `before`, which is what the bytes held until then. Rows that both left alone and
// NaN in the reference do not count. Sorted columns go by their values, since ties may fall either way.
// NaN when out of memory.
double compare_error(const struct ggml_tensor *node, const void *actual, const void *before);
// The two parts of that NMSE: writes each row's squared error, and returns the sum of the reference's
// squares.
double compare_rows(const struct ggml_tensor *node, const void *actual, const void *before, double *errors);

// Of the NMSE. These are test-backend-ops' bounds, and wider only for results that are rounded to few bits.
double compare_tolerance(const struct ggml_tensor *node);
