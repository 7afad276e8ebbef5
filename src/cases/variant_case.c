#include "cases/variant_case.h"

const struct value *case_value(struct variant_case *c,
                               const struct ggml_tensor *tensor) { // NOLINT(misc-no-recursion)
    if (!tensor) {
        return NULL;
    }
    for (int i = 0; i < c->value_count; i++) {
        if (c->tensors[i] == tensor) {
            return &c->values[i];
        }
    }
    struct value value = {.type = tensor->type, .storage = &c->memory, .offset = c->memory.bytes};
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        value.ne[dim] = tensor->ne[dim];
        value.nb[dim] = tensor->nb[dim];
    }
    if (tensor->view_src) {
        value.offset = case_value(c, tensor->view_src)->offset + tensor->view_offs;
    } else {
        c->memory.bytes += round_up(value_bytes(&value), GPU_BUFFER_ALIGNMENT);
    }
    GGML_ASSERT(c->value_count < VARIANT_CASE_VALUES);
    c->tensors[c->value_count] = tensor;
    c->values[c->value_count] = value;
    return &c->values[c->value_count++];
}
