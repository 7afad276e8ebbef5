// A seeded case whose tensors a kernel variant is run on directly, to self-test it or to time it.
#pragma once

#include "cases/case.h"
#include "kernel/builder.h"

#define VARIANT_CASE_VALUES 64

struct variant_case {
    struct seeded_case seeded; // the family builds its nodes here, and they give the reference
    struct builder builder;    // a dry one, for weights_format and the like
    struct storage memory;     // of all the values; its address is virtual until the case is run
    bool is_for_helpers;       // the main kernel has a case of its own, so this one may have very few results
    bool is_cold;              // each candidate is timed after the device's caches have been emptied
    int value_count;
    const struct ggml_tensor *tensors[VARIANT_CASE_VALUES];
    struct value values[VARIANT_CASE_VALUES];
};

// The tensor as an operand of the variant, with its place in the case's memory. NULL for NULL.
const struct value *case_value(struct variant_case *c, const struct ggml_tensor *tensor);
