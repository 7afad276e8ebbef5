// How far a device's logits are from the CPU's, and how far they may be.
#pragma once

#include "report/worker.h"

// A row's distance is the norm of its difference from the CPU's, over the norm of the CPU's about its mean.
// These are medians, since rounding can make one token pick another expert. They are infinite if any logit is
// not finite where the CPU's is.
struct distances {
    double prompt, decode;
    size_t same_choices; // the rows whose likeliest token is the CPU's
};

// Both have REPORT_ROWS rows.
struct distances logits_compare(const float *logits, const float *reference, size_t vocabulary);

// From the distances that rounding alone gives the CPU's own logits.
double logits_tolerance(struct distances noise);
// A model may amplify rounding until the tolerance would pass unrelated logits.
bool logits_can_tell(double tolerance);
