#include "hyper/doubles.h"

#include "cases/compare.h"
#include "support/test.h"
#include "support/values.h"

double *doubles_read(const struct ggml_tensor *tensor) {
    if (!tensor) {
        return NULL;
    }
    float *values = values_read(tensor);
    double *doubles = calloc(ggml_nelements(tensor), sizeof *doubles);
    assert_non_null(doubles);
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        doubles[i] = values[i];
    }
    free(values);
    return doubles;
}

void assert_near_reference(const struct ggml_tensor *tensor, double *reference, double bound) {
    float *values = values_read(tensor);
    const double error = compare_nmse(values, reference, ggml_nelements(tensor));
    free(values);
    free(reference);
    if (!(error <= bound)) {
        fail_msg("%s [%lld, %lld, %lld] has NMSE %g, above %g", ggml_op_desc(tensor),
                 (long long)tensor->ne[0], (long long)tensor->ne[1], (long long)tensor->ne[2], error, bound);
    }
}
