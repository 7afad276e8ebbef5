// How far results are from a reference.
#pragma once

#include <math.h>
#include <stddef.h>

// The squared error over the squared reference (test-backend-ops' NMSE); infinite if a value is not finite.
static inline double relative_squared_error(const float *values, const double *reference, size_t count) {
    double error = 0;
    double energy = 0;
    for (size_t i = 0; i < count; i++) {
        error += (values[i] - reference[i]) * (values[i] - reference[i]);
        energy += reference[i] * reference[i];
    }
    return !isfinite(error) ? INFINITY : error == 0 ? 0 : error / energy;
}
