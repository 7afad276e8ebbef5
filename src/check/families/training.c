// The ops of a backward pass and of an optimiser.
#include "check/families/list.h"

const struct parameter training_parameters[] = {
    {"columns", "32 3 33 1025 4097"}, {"rows", "3 1 17"}, {"planes", "1 3"}, {0}};

static struct ggml_tensor *rows_between(struct graph_builder *builder, enum ggml_type type, float least,
                                        float most) {
    return INPUT(
        builder,
        {given_integer(builder, "columns"), given_integer(builder, "rows"), given_integer(builder, "planes")},
        type, .least = least, .most = most);
}

struct ggml_tensor *build_backward(struct graph_builder *builder) {
    struct ggml_context *context = builder->context;
    const enum op op = builder->test_case->family->op;
    const enum ggml_type type = op == OP_COUNT_EQUAL ? GGML_TYPE_I32 : GGML_TYPE_F32;
    struct ggml_tensor *first = rows_between(builder, type, -2, 4);
    switch (op) {
    case OP_SILU_BACK: return ggml_silu_back(context, first, rows_between(builder, type, -8, 8));
    case OP_RMS_NORM_BACK:
        return ggml_rms_norm_back(context, first, rows_between(builder, type, -1, 1), 1e-6F);
    case OP_SOFT_MAX_BACK:
        return ggml_soft_max_ext_back(context, first, rows_between(builder, type, 0, 2 / (float)first->ne[0]),
                                      0.5F, 0);
    case OP_COUNT_EQUAL: return ggml_count_equal(context, first, rows_between(builder, type, 0, 2));
    case OP_CROSS_ENTROPY_LOSS:
        return ggml_cross_entropy_loss(context, first, rows_between(builder, type, 0, 1));
    case OP_ADD1: { // only the gradients of SUM and MEAN still have it
        struct ggml_tensor *node = ggml_add(context, first, INPUT(builder, {1}));
        node->op = op_number(op);
        return node;
    }
    case OP_REPEAT_BACK:
        return ggml_repeat_back(
            context, first,
            ggml_new_tensor_1d(context, type, first->ne[0] % 3 ? first->ne[0] : first->ne[0] / 3));
    default: {
        struct ggml_tensor *labels = rows_between(builder, type, 0, 2 / (float)first->ne[0]);
        return ggml_cross_entropy_loss_back(context, INPUT(builder, {1}, .least = 1, .most = 2), first,
                                            labels);
    }
    }
}

const struct parameter get_rows_back_parameters[] = {
    {"type", "f32 f16"}, {"columns", "32 3 1025"}, {"rows", "3 1 70"}, {"table_rows", "8 1 300"}, {0}};

struct ggml_tensor *build_get_rows_back(struct graph_builder *builder) {
    const int64_t columns = given_integer(builder, "columns"), rows = given_integer(builder, "rows");
    struct ggml_tensor *table =
        ggml_new_tensor_2d(builder->context, GGML_TYPE_F32, columns, given_integer(builder, "table_rows"));
    struct ggml_tensor *gradient = INPUT(builder, {columns, rows}, given_type(builder, "type"));
    struct ggml_tensor *indices = INPUT(builder, {rows}, GGML_TYPE_I32, .most = (float)table->ne[1] - 1);
    return ggml_get_rows_back(builder->context, gradient, indices, table);
}

struct ggml_tensor *build_optimiser_step(struct graph_builder *builder) {
    struct ggml_tensor *weights = rows_between(builder, GGML_TYPE_F32, -1, 1);
    struct ggml_tensor *gradient = rows_between(builder, GGML_TYPE_F32, -1, 1);
    ggml_set_param(weights);
    if (builder->test_case->family->op == OP_OPT_STEP_SGD) {
        return ggml_opt_step_sgd(builder->context, weights, gradient,
                                 INPUT(builder, {2}, .least = 0.1F, .most = 0.9F));
    }
    struct ggml_tensor *mean = rows_between(builder, GGML_TYPE_F32, -1, 1);
    struct ggml_tensor *square = rows_between(builder, GGML_TYPE_F32, 0, 1);
    return ggml_opt_step_adamw(builder->context, weights, gradient, mean, square,
                               INPUT(builder, {7}, .least = 0.1F, .most = 0.9F));
}
