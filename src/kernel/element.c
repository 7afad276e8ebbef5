#include "kernel/element.h"

_Static_assert(ELEMENT_F32 == GGML_TYPE_F32 && ELEMENT_F16 == GGML_TYPE_F16 && ELEMENT_BF16 == GGML_TYPE_BF16,
               "ggml has renumbered its float types");
_Static_assert(ELEMENT_I8 == GGML_TYPE_I8 && ELEMENT_I16 == GGML_TYPE_I16 && ELEMENT_I32 == GGML_TYPE_I32,
               "ggml has renumbered its integer types");

bool builder_require_float(struct builder *builder, const struct value *value, const char *role) {
    if (!value) {
        return builder_decline(builder, "%s is missing", role);
    }
    return element_is_float(value->type) ||
           builder_decline(builder, "%s is %s, not f32, f16 or bf16", role, ggml_type_name(value->type));
}
