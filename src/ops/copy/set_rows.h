// SET_ROWS, for the fusions that end in it.
#pragma once

#include "ops/planner.h"

struct set_rows {
    const struct ggml_tensor *source, *indices;
    const struct ggml_tensor *target; // the result is a view of it
};

// Reads the whole node and declines unless it stores floats.
bool set_rows_read(struct planner *planner, struct node *node, struct set_rows *set_rows);
