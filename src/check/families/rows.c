// Ops on elements and rows. They get only the layouts that the CPU backend honours.
#include "abi/names.h"
#include "check/families/list.h"

#define COLUMNS {"columns", "32 3 33 255 1025 4097"}
#define ROWS {"rows", "1 3 17"}
#define PLANES {"planes", "1 3"}

static struct input_spec rows_of(const struct graph_builder *builder, enum case_layout layout, float scale) {
    const int64_t planes = given_integer(builder, "planes");
    return (struct input_spec){
        {given_integer(builder, "columns"), given_integer(builder, "rows"), planes, (planes + 1) / 2},
        GGML_TYPE_F32,
        layout,
        -scale,
        scale};
}

const struct parameter binary_parameters[] = {COLUMNS, ROWS,   PLANES, {"broadcast", "0 1"},
                                              LAYOUTS, SCALES, {0}};

struct ggml_tensor *build_binary(struct graph_builder *builder) {
    struct input_spec spec = rows_of(builder, given_layout(builder), given_number(builder, "scale"));
    struct ggml_tensor *left = case_input(&builder->seeded, spec);
    spec.ne[1] = given_choice(builder, "broadcast") ? 1 : spec.ne[1];
    spec.least = spec.most / 2;
    struct ggml_tensor *node = ggml_add(builder->context, left, case_input(&builder->seeded, spec));
    node->op = op_number(builder->test_case->family->op);
    return node;
}

const struct parameter unary_parameters[] = {{"function", "neg relu sigmoid silu softplus tanh exp gelu_erf"},
                                             COLUMNS,
                                             ROWS,
                                             PLANES,
                                             UNPERMUTED_LAYOUTS,
                                             {"scale", "1 30"},
                                             {0}};

struct ggml_tensor *build_unary(struct graph_builder *builder) {
    static const char *const names[] = {"NEG",      "RELU", "SIGMOID", "SILU",
                                        "SOFTPLUS", "TANH", "EXP",     "GELU_ERF"};
    const enum ggml_unary_op function =
        names_find(NAMES_OF_UNARY_OPS, names[given_choice(builder, "function")]);
    struct input_spec spec = rows_of(builder, given_layout(builder), given_number(builder, "scale"));
    spec.least = -2; // or a short row could be nothing but rounding
    if (spec.layout != LAYOUT_CONTIGUOUS && spec.ne[2] > 1) {
        return NULL;
    }
    return ggml_unary(builder->context, case_input(&builder->seeded, spec), function);
}

const struct parameter glu_parameters[] = {{"function", "reglu swiglu geglu_erf"}, COLUMNS, ROWS, PLANES,
                                           {"halves", "apart joined swapped"},     {0}};

struct ggml_tensor *build_glu(struct graph_builder *builder) {
    static const char *const names[] = {"REGLU", "SWIGLU", "GEGLU_ERF"};
    const enum ggml_glu_op function = names_find(NAMES_OF_GLU_OPS, names[given_choice(builder, "function")]);
    enum { APART, JOINED, SWAPPED } halves = given_choice(builder, "halves");
    struct input_spec spec = rows_of(builder, LAYOUT_CONTIGUOUS, 2);
    spec.ne[0] *= halves == APART ? 1 : 2;
    struct ggml_tensor *gates = case_input(&builder->seeded, spec);
    return halves == APART
               ? ggml_glu_split(builder->context, gates, case_input(&builder->seeded, spec), function)
               : ggml_glu(builder->context, gates, function, halves == SWAPPED);
}

const struct parameter rows_parameters[] = {COLUMNS, ROWS, PLANES, LAYOUTS, SCALES, {0}};

struct ggml_tensor *build_rows(struct graph_builder *builder) {
    const enum op op = builder->test_case->family->op;
    struct input_spec spec = rows_of(builder, given_layout(builder), given_number(builder, "scale"));
    spec.least /= 2; // so that sums do not cancel
    if (spec.layout != LAYOUT_CONTIGUOUS && (op == OP_SCALE || op == OP_ARGSORT)) {
        return NULL;
    }
    struct ggml_tensor *rows = case_input(&builder->seeded, spec);
    switch (op) {
    case OP_SCALE: return ggml_scale_bias(builder->context, rows, 3, spec.most);
    case OP_NORM: return ggml_norm(builder->context, rows, 1e-6F);
    case OP_RMS_NORM: return ggml_rms_norm(builder->context, rows, 1e-6F);
    case OP_L2_NORM: return ggml_l2_norm(builder->context, rows, 1e-6F);
    case OP_SUM_ROWS: return ggml_sum_rows(builder->context, rows);
    case OP_MEAN: return ggml_mean(builder->context, rows);
    case OP_SUM: return ggml_sum(builder->context, rows);
    case OP_CUMSUM: return ggml_cumsum(builder->context, rows);
    default: return ggml_argsort(builder->context, rows, GGML_SORT_ORDER_DESC);
    }
}

const struct parameter top_k_parameters[] = {{"columns", "32 3 255 1025 4097 16385 40000 262144"},
                                             {"kept", "1 2 8 512 2048"},
                                             {"rows", "1 3"},
                                             {"ties", "0 1"},
                                             {0}};

struct ggml_tensor *build_top_k(struct graph_builder *builder) {
    const int64_t columns = given_integer(builder, "columns"), kept = given_integer(builder, "kept");
    if (kept > columns) {
        return NULL;
    }
    // Next to 2^24, floats are whole numbers.
    const float most = given_choice(builder, "ties") ? 0x1p24F : 1, least = most > 1 ? most - 16 : -1;
    return ggml_top_k(builder->context,
                      INPUT(builder, {columns, given_integer(builder, "rows")}, .least = least, .most = most),
                      (int)kept);
}

const struct parameter copy_parameters[] = {
    {"type", "f32 f16 bf16 q8_0 q4_0 iq4_nl"}, {"columns", "32 256 1056"}, ROWS, PLANES, LAYOUTS, {0}};

struct ggml_tensor *build_copy(struct graph_builder *builder) {
    struct input_spec spec = rows_of(builder, given_layout(builder), 1);
    struct ggml_tensor *source = case_input(&builder->seeded, spec);
    spec.type = given_type(builder, "type");
    spec.layout = ggml_is_quantized(spec.type) ? LAYOUT_CONTIGUOUS : spec.layout;
    return ggml_cpy(builder->context, source, case_input(&builder->seeded, spec));
}

struct ggml_tensor *build_set_rows(struct graph_builder *builder) {
    struct input_spec spec = rows_of(builder, given_layout(builder), 1);
    struct ggml_tensor *source = case_input(&builder->seeded, spec);
    spec.type = given_type(builder, "type");
    spec.ne[1] += 5;
    struct ggml_tensor *cache = case_input(&builder->seeded, spec);
    return ggml_set_rows(builder->context, cache, source,
                         INPUT(builder, {source->ne[1]}, GGML_TYPE_I64, .most = (float)cache->ne[1] - 1,
                               .fill = FILL_DISTINCT));
}

const struct parameter concat_parameters[] = {{"axis", "0 1 2 3"}, COLUMNS, ROWS, PLANES, LAYOUTS, {0}};

struct ggml_tensor *build_concat(struct graph_builder *builder) {
    const int axis = given_choice(builder, "axis");
    struct input_spec spec = rows_of(builder, given_layout(builder), 1);
    struct ggml_tensor *first = case_input(&builder->seeded, spec);
    spec.ne[axis] = 3;
    return ggml_concat(builder->context, first, case_input(&builder->seeded, spec), axis);
}

const struct parameter function_parameters[] = {COLUMNS, ROWS, PLANES, {"scale", "1 30"}, {0}};

// Functions of one element that are ops of their own.
struct ggml_tensor *build_function(struct graph_builder *builder) {
    struct ggml_context *context = builder->context;
    const enum op op = builder->test_case->family->op;
    struct input_spec spec = rows_of(builder, LAYOUT_CONTIGUOUS, given_number(builder, "scale"));
    spec.least = op == OP_SQRT || op == OP_LOG ? 1e-3F : spec.least;
    struct ggml_tensor *x = case_input(&builder->seeded, spec);
    switch (op) {
    case OP_SQR: return ggml_sqr(context, x);
    case OP_SQRT: return ggml_sqrt(context, x);
    case OP_LOG: return ggml_log(context, x);
    case OP_SIN: return ggml_sin(context, x);
    case OP_COS: return ggml_cos(context, x);
    case OP_CLAMP: return ggml_clamp(context, x, -0.25F, 0.5F);
    case OP_LEAKY_RELU: return ggml_leaky_relu(context, x, 0.1F, false);
    default: return ggml_fill(context, x, spec.most);
    }
}

const struct parameter argmax_parameters[] = {COLUMNS, ROWS, {0}};

// The values are distinct, since a tie may fall either way.
struct ggml_tensor *build_argmax(struct graph_builder *builder) {
    const int64_t columns = given_integer(builder, "columns");
    return ggml_argmax(builder->context, INPUT(builder, {columns, given_integer(builder, "rows")},
                                               .most = (float)columns - 1, .fill = FILL_DISTINCT));
}

const struct parameter cont_parameters[] = {{"type", "f32 f16"},   COLUMNS, ROWS, PLANES,
                                            {"transposed", "0 1"}, LAYOUTS, {0}};

struct ggml_tensor *build_cont(struct graph_builder *builder) {
    struct input_spec spec = rows_of(builder, given_layout(builder), 1);
    spec.type = given_type(builder, "type");
    struct ggml_tensor *x = case_input(&builder->seeded, spec);
    x = given_choice(builder, "transposed") ? ggml_transpose(builder->context, x) : x;
    return (builder->test_case->family->op == OP_DUP ? ggml_dup : ggml_cont)(builder->context, x);
}

const struct parameter add_id_parameters[] = {
    COLUMNS, {"tokens", "1 3 17"}, {"experts", "4 33"}, {"used", "1 4"}, {0}};

struct ggml_tensor *build_add_id(struct graph_builder *builder) {
    const int64_t columns = given_integer(builder, "columns"), tokens = given_integer(builder, "tokens");
    struct ggml_tensor *rows = INPUT(builder, {columns, given_integer(builder, "used"), tokens});
    struct ggml_tensor *biases = INPUT(builder, {columns, given_integer(builder, "experts")});
    return ggml_add_id(builder->context, rows, biases, given_expert_ids(builder));
}
