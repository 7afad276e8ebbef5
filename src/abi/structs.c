#include "abi/structs.h"

#include "abi/names.h"
#include "base/support.h"
#include "ggml.h"

// The header that a context puts before each tensor.
#define OBJECT_BYTES 32

// Kernels and cases take these by number. Weight formats go by their names.
static bool plain_types_match(void) {
    static const char *const names[] = {
        [GGML_TYPE_F32] = "f32", [GGML_TYPE_F16] = "f16", [GGML_TYPE_BF16] = "bf16", [GGML_TYPE_I8] = "i8",
        [GGML_TYPE_I16] = "i16", [GGML_TYPE_I32] = "i32", [GGML_TYPE_I64] = "i64"};
    bool all_match = true;
    for (int type = 0; type < (int)COUNT_OF(names); type++) {
        all_match &= !names[type] || names_find(NAMES_OF_TYPES, names[type]) == type;
    }
    return all_match;
}

static bool type_traits_match(void) {
    const struct ggml_type_traits *half = ggml_get_type_traits(GGML_TYPE_F16);
    return half == ggml_get_type_traits(GGML_TYPE_F32) + 1 &&
           half->type_name == ggml_type_name(GGML_TYPE_F16) && half->blck_size == 1 && half->type_size == 2 &&
           half->to_float && half->from_float_ref;
}

static bool tensors_match(struct ggml_context *context) {
    struct ggml_tensor *whole = ggml_new_tensor_2d(context, GGML_TYPE_F16, 8, 3);
    struct ggml_tensor *part = ggml_view_1d(context, whole, 5, 4);
    struct ggml_tensor *scaled = ggml_scale(context, ggml_new_tensor_1d(context, GGML_TYPE_F32, 1), 2);
    struct ggml_tensor *sum = ggml_add(context, part, scaled);
    ggml_set_input(whole);
    ggml_set_output(sum);
    ggml_build_forward_expand(ggml_new_graph_custom(context, 8, false), sum);
    float factor = 0;
    memcpy(&factor, scaled->op_params, sizeof factor);
    return whole->type == GGML_TYPE_F16 && !whole->buffer && whole->ne[1] == 3 && whole->ne[3] == 1 &&
           whole->nb[1] == 16 && whole->nb[3] == 48 && (int)sum->op == names_find(NAMES_OF_OPS, "ADD") &&
           factor == 2 && whole->flags == GGML_TENSOR_FLAG_INPUT &&
           sum->flags == (GGML_TENSOR_FLAG_OUTPUT | GGML_TENSOR_FLAG_COMPUTE) && sum->src[0] == part &&
           sum->src[1] == scaled && part->view_src == whole && part->view_offs == 4 &&
           part->data == ggml_get_data(part) && part->name == ggml_get_name(part);
}

const char *structs_find_change(void) {
    if (!type_traits_match()) {
        return "struct ggml_type_traits";
    }
    if (!plain_types_match()) {
        return "the numbers of its types";
    }
    _Alignas(GGML_MEM_ALIGN) char memory[8 * KIB];
    struct ggml_context *context = ggml_init((struct ggml_init_params){sizeof memory, memory});
    const bool matches =
        ggml_tensor_overhead() == OBJECT_BYTES + sizeof(struct ggml_tensor) && tensors_match(context);
    ggml_free(context);
    return matches ? NULL : "struct ggml_tensor";
}
