// An RMS norm that a kernel computes on its input, as part of a fusion.
#pragma once

#include "kernel/builder.h"

// RMS_NORM(source) * gain, in f32.
struct rms_norm {
    struct value source;      // has the shape of the value that the norm stands for
    const struct value *gain; // a packed vector as long as a row; NULL if there is none
    float epsilon;            // norm_can_prescale holds for it
};

// An optional part of a fusion. If `value` is such a norm, or a reshape of one that keeps its rows, this
// takes its nodes and fills in `norm`. Otherwise it returns false and changes nothing.
bool rms_norm_take(struct builder *builder, const struct value *value, struct rms_norm *norm);
