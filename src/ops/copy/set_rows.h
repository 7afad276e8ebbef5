// SET_ROWS, for the fusions that end in it.
#pragma once

#include "kernel/builder.h"

struct set_rows {
    const struct value *source, *indices;
    const struct value *target; // the result is a view of it
};

// Reads the whole node and declines unless it stores floats.
bool set_rows_read(struct builder *builder, struct node *node, struct set_rows *set_rows);
