// The element types that kernel/glsl/element.glsl loads and stores. Their numbers are ggml's, so a tensor's
// type goes into a specialisation constant as it is.
#ifndef SCORIA_OPS_ELEMENT_H
#define SCORIA_OPS_ELEMENT_H

#define ELEMENT_F32 0
#define ELEMENT_F16 1
#define ELEMENT_I8 24  // moved as bits only
#define ELEMENT_I16 25 // moved as bits only
#define ELEMENT_I32 26
#define ELEMENT_BF16 30

#ifndef VULKAN
#include "kernel/builder.h"

static inline bool element_is_float(enum ggml_type type) {
    return type == GGML_TYPE_F32 || type == GGML_TYPE_F16 || type == GGML_TYPE_BF16;
}

// Declines unless the value is present and is f32, f16 or bf16. `role` names it in the reason.
bool builder_require_float(struct builder *builder, const struct value *value, const char *role);
#endif

#endif
