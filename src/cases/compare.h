// How far a result is from its reference, and how far it may be. The measure is the NMSE, as in
// test-backend-ops: the sum of the squared errors over the sum of the reference's squares.
#pragma once

#include "base/support.h"
#include "ggml.h"

struct deviation {
    double error, energy; // the NMSE's two sums
    double worst;         // the largest squared error of one value
    int64_t count;
};

// Infinite if a value is not finite where the reference is.
double deviation_nmse(const struct deviation *deviation);
// Of two arrays. A NaN in either makes it infinite.
double compare_nmse(const float *values, const double *reference, size_t count);

// Whether its result is columns of its source, for which more than one answer can be right.
bool compare_is_sort(const struct ggml_tensor *node);
// Ties, and the order of TOP_K, are open. So the nodes after a sort must read the columns that the device
// chose.
void compare_adopt_columns(const struct ggml_tensor *sort, const int32_t *chosen);

// Measures `actual` against the node's own data. Both have the node's layout, and so does `before`, which is
// what the bytes held until then, or NULL. Rows that both left alone and NaN in the reference do not count.
// Sorted columns go by their values, since ties may fall either way. `row_errors`, unless it is NULL, gets
// each row's squared error. Fails when out of memory.
bool compare_rows(const struct ggml_tensor *node, const void *actual, const void *before, double *row_errors,
                  struct deviation *deviation);
// The same as an NMSE, which is NaN when out of memory.
double compare_error(const struct ggml_tensor *node, const void *actual, const void *before);

// Of the NMSE. These are test-backend-ops' bounds, and wider only for results that are rounded to few bits.
double compare_tolerance(const struct ggml_tensor *node);
