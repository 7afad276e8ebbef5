#include "support/values.h"

#include <string.h>

#include "cases/elements.h"
#include "ggml-backend.h"
#include "support/test.h"

static struct ggml_tensor host_copy_of(const struct ggml_tensor *tensor) {
    struct ggml_tensor copy = *tensor;
    copy.data = malloc(ggml_nbytes(tensor) + 1);
    assert_non_null(copy.data);
    return copy;
}

void values_write(struct ggml_tensor *tensor, const float *values) {
    const struct ggml_tensor copy = host_copy_of(tensor);
    memset(copy.data, 0xff, ggml_nbytes(tensor));
    for (int64_t row = 0; row < ggml_nrows(tensor); row++) {
        elements_write_row(&copy, row, values + row * tensor->ne[0]);
    }
    ggml_backend_tensor_set(tensor, copy.data, 0, ggml_nbytes(tensor));
    free(copy.data);
}

float *values_read(const struct ggml_tensor *tensor) {
    const struct ggml_tensor copy = host_copy_of(tensor);
    ggml_backend_tensor_get(tensor, copy.data, 0, ggml_nbytes(tensor));
    float *values = elements_read(&copy);
    assert_non_null(values);
    free(copy.data);
    return values;
}
