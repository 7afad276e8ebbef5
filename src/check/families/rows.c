// Ops on elements and rows, for which the CPU backend is the reference. They get only the layouts that it
// honours.
#include "check/families/list.h"

#define COLUMNS {"columns", "32 3 33 255 1025 4097"}
#define ROWS {"rows", "1 3 17"}
#define PLANES {"planes", "1 3"}

static struct operand rows_of(const struct builder *builder, enum spacing spacing, float scale) {
    const int64_t planes = given_integer(builder, "planes");
    return (struct operand){
        {given_integer(builder, "columns"), given_integer(builder, "rows"), planes, (planes + 1) / 2},
        GGML_TYPE_F32,
        spacing,
        -scale,
        scale};
}

const struct parameter binary_parameters[] = {COLUMNS, ROWS,   PLANES, {"broadcast", "0 1"},
                                              LAYOUTS, SCALES, {0}};

struct ggml_tensor *build_binary(struct builder *builder) {
    struct operand operand = rows_of(builder, given_spacing(builder), given_number(builder, "scale"));
    struct ggml_tensor *left = builder_operand(builder, operand);
    operand.ne[1] = given_choice(builder, "broadcast") ? 1 : operand.ne[1];
    operand.least = operand.most / 2;
    struct ggml_tensor *node = ggml_add(builder->context, left, builder_operand(builder, operand));
    node->op = builder->test_case->family->op;
    return node;
}

const struct parameter unary_parameters[] = {{"function", "neg relu sigmoid silu softplus tanh exp gelu_erf"},
                                             COLUMNS,
                                             ROWS,
                                             PLANES,
                                             UNPERMUTED_LAYOUTS,
                                             {"scale", "1 30"},
                                             {0}};

struct ggml_tensor *build_unary(struct builder *builder) {
    static const enum ggml_unary_op functions[] = {
        GGML_UNARY_OP_NEG,      GGML_UNARY_OP_RELU, GGML_UNARY_OP_SIGMOID, GGML_UNARY_OP_SILU,
        GGML_UNARY_OP_SOFTPLUS, GGML_UNARY_OP_TANH, GGML_UNARY_OP_EXP,     GGML_UNARY_OP_GELU_ERF};
    const enum ggml_unary_op function = functions[given_choice(builder, "function")];
    struct operand operand = rows_of(builder, given_spacing(builder), given_number(builder, "scale"));
    operand.least = -2; // or a short row could be nothing but rounding
    if (operand.spacing != SPACING_PACKED && operand.ne[2] > 1) {
        return NULL;
    }
    return ggml_unary(builder->context, builder_operand(builder, operand), function);
}

const struct parameter glu_parameters[] = {{"function", "reglu swiglu geglu_erf"}, COLUMNS, ROWS, PLANES,
                                           {"halves", "apart joined swapped"},     {0}};

struct ggml_tensor *build_glu(struct builder *builder) {
    static const enum ggml_glu_op functions[] = {GGML_GLU_OP_REGLU, GGML_GLU_OP_SWIGLU,
                                                 GGML_GLU_OP_GEGLU_ERF};
    const enum ggml_glu_op function = functions[given_choice(builder, "function")];
    enum { APART, JOINED, SWAPPED } halves = given_choice(builder, "halves");
    struct operand operand = rows_of(builder, SPACING_PACKED, 2);
    operand.ne[0] *= halves == APART ? 1 : 2;
    struct ggml_tensor *gates = builder_operand(builder, operand);
    return halves == APART
               ? ggml_glu_split(builder->context, gates, builder_operand(builder, operand), function)
               : ggml_glu(builder->context, gates, function, halves == SWAPPED);
}

const struct parameter rows_parameters[] = {COLUMNS, ROWS, PLANES, LAYOUTS, SCALES, {0}};

struct ggml_tensor *build_rows(struct builder *builder) {
    const enum ggml_op op = builder->test_case->family->op;
    struct operand operand = rows_of(builder, given_spacing(builder), given_number(builder, "scale"));
    operand.least /= 2; // so that sums do not cancel
    if (operand.spacing != SPACING_PACKED && (op == GGML_OP_SCALE || op == GGML_OP_ARGSORT)) {
        return NULL;
    }
    struct ggml_tensor *rows = builder_operand(builder, operand);
    switch (op) {
    case GGML_OP_SCALE: return ggml_scale_bias(builder->context, rows, 3, operand.most);
    case GGML_OP_NORM: return ggml_norm(builder->context, rows, 1e-6F);
    case GGML_OP_RMS_NORM: return ggml_rms_norm(builder->context, rows, 1e-6F);
    case GGML_OP_L2_NORM: return ggml_l2_norm(builder->context, rows, 1e-6F);
    case GGML_OP_SUM_ROWS: return ggml_sum_rows(builder->context, rows);
    case GGML_OP_CUMSUM: return ggml_cumsum(builder->context, rows);
    default: return ggml_argsort(builder->context, rows, GGML_SORT_ORDER_DESC);
    }
}

const struct parameter top_k_parameters[] = {{"columns", "32 3 255 1025 4097 16385 40000 262144"},
                                             {"kept", "1 2 8 512 2048"},
                                             {"rows", "1 3"},
                                             {"ties", "0 1"},
                                             {0}};

struct ggml_tensor *build_top_k(struct builder *builder) {
    const int64_t columns = given_integer(builder, "columns"), kept = given_integer(builder, "kept");
    if (kept > columns) {
        return NULL;
    }
    // Next to 2^24, floats are whole numbers.
    const float most = given_choice(builder, "ties") ? 0x1p24F : 1, least = most > 1 ? most - 16 : -1;
    return ggml_top_k(
        builder->context,
        OPERAND(builder, {columns, given_integer(builder, "rows")}, .least = least, .most = most), (int)kept);
}

const struct parameter copy_parameters[] = {
    {"type", "f32 f16 bf16 q8_0 q4_0 iq4_nl"}, {"columns", "32 256 1056"}, ROWS, PLANES, LAYOUTS, {0}};

struct ggml_tensor *build_copy(struct builder *builder) {
    struct operand operand = rows_of(builder, given_spacing(builder), 1);
    struct ggml_tensor *source = builder_operand(builder, operand);
    operand.type = given_type(builder, "type");
    operand.spacing = ggml_is_quantized(operand.type) ? SPACING_PACKED : operand.spacing;
    return ggml_cpy(builder->context, source, builder_operand(builder, operand));
}

struct ggml_tensor *build_set_rows(struct builder *builder) {
    struct operand operand = rows_of(builder, given_spacing(builder), 1);
    struct ggml_tensor *source = builder_operand(builder, operand);
    operand.type = given_type(builder, "type");
    operand.ne[1] += 5;
    struct ggml_tensor *cache = builder_operand(builder, operand);
    return ggml_set_rows(
        builder->context, cache, source,
        OPERAND(builder, {source->ne[1]}, GGML_TYPE_I64, .most = (float)cache->ne[1], .is_distinct = true));
}

const struct parameter concat_parameters[] = {{"axis", "0 1 2 3"}, COLUMNS, ROWS, PLANES, LAYOUTS, {0}};

struct ggml_tensor *build_concat(struct builder *builder) {
    const int axis = given_choice(builder, "axis");
    struct operand operand = rows_of(builder, given_spacing(builder), 1);
    struct ggml_tensor *first = builder_operand(builder, operand);
    operand.ne[axis] = 3;
    return ggml_concat(builder->context, first, builder_operand(builder, operand), axis);
}
