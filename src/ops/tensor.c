#include "ops/tensor.h"

#include <inttypes.h>
#include <stdio.h>

const char *tensor_text(const struct ggml_tensor *tensor, char text[TENSOR_TEXT_BYTES]) {
    int used = snprintf(text, TENSOR_TEXT_BYTES, "%s ", ggml_type_name(tensor->type));
    for (int dim = 0; dim < ggml_n_dims(tensor); dim++) {
        used +=
            snprintf(text + used, TENSOR_TEXT_BYTES - used, "%s%" PRId64, dim ? "x" : "", tensor->ne[dim]);
    }
    return text;
}

const char *tensor_sources_text(const struct ggml_tensor *node, char text[SOURCES_TEXT_BYTES]) {
    text[0] = '\0';
    for (int slot = 0, used = 0; slot < 2 && node->src[slot]; slot++) {
        char shape[TENSOR_TEXT_BYTES];
        used += snprintf(text + used, SOURCES_TEXT_BYTES - used, "%s%s", slot ? ", " : "",
                         tensor_text(node->src[slot], shape));
    }
    return text;
}
