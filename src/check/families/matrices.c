// Ops that move elements about, and the small linear algebra of the unfused recurrences.
#include "check/families/list.h"

#define COLUMNS {"columns", "32 3 33 257"}
#define ROWS {"rows", "3 1 17"}
#define PLANES {"planes", "1 3"}

static struct input_spec matrices_of(const struct graph_builder *builder) {
    const int64_t planes = given_integer(builder, "planes");
    return (struct input_spec){
        {given_integer(builder, "columns"), given_integer(builder, "rows"), planes, (planes + 1) / 2}};
}

const struct parameter pad_parameters[] = {COLUMNS, ROWS, PLANES, {"before", "0 1"}, {"circular", "0 1"},
                                           LAYOUTS, {0}};

struct ggml_tensor *build_pad(struct graph_builder *builder) {
    struct input_spec spec = matrices_of(builder);
    spec.layout = given_layout(builder);
    const int before = (int)given_integer(builder, "before");
    return (given_choice(builder, "circular") ? ggml_pad_ext_circular : ggml_pad_ext)(
        builder->context, case_input(&builder->seeded, spec), 2 * before, 3, before, 1, before, 0, 0, before);
}

const struct parameter shift_parameters[] = {COLUMNS, ROWS, PLANES, {"shift", "1 0 2"}, {0}};

// Ops of a contiguous source and one small integer.
struct ggml_tensor *build_shift(struct graph_builder *builder) {
    struct ggml_context *context = builder->context;
    const int shift = (int)given_integer(builder, "shift");
    struct ggml_tensor *x = case_input(&builder->seeded, matrices_of(builder));
    switch (builder->test_case->family->op) {
    case OP_PAD_REFLECT_1D: return ggml_pad_reflect_1d(context, x, shift, 2);
    case OP_ROLL: return ggml_roll(context, x, shift, -shift % (int)x->ne[1], shift % (int)x->ne[2], 0);
    default: break;
    }
    // llama.cpp v1.0.0 has dropped the two masks, and their functions.
    struct ggml_tensor *node = ggml_dup(context, x);
    node->op = op_number(builder->test_case->family->op);
    node->op_params[0] = shift;
    return node;
}

const struct parameter repeat_parameters[] = {{"axis", "0 1 2 3"}, COLUMNS, ROWS, PLANES, LAYOUTS, {0}};

struct ggml_tensor *build_repeat(struct graph_builder *builder) {
    struct input_spec spec = matrices_of(builder);
    spec.layout = given_layout(builder);
    struct ggml_tensor *x = case_input(&builder->seeded, spec);
    spec.ne[given_choice(builder, "axis")] *= 3;
    return ggml_repeat_4d(builder->context, x, spec.ne[0], spec.ne[1], spec.ne[2], spec.ne[3]);
}

const struct parameter group_norm_parameters[] = {{"groups", "1 2 3"}, COLUMNS, ROWS, {"channels", "6 9"},
                                                  {"batches", "1 2"},  {0}};

struct ggml_tensor *build_group_norm(struct graph_builder *builder) {
    struct ggml_tensor *x = INPUT(builder,
                                  {given_integer(builder, "columns"), given_integer(builder, "rows"),
                                   given_integer(builder, "channels"), given_integer(builder, "batches")},
                                  .most = 2);
    return ggml_group_norm(builder->context, x, (int)given_integer(builder, "groups"), 1e-6F);
}

// The kinds are in the order of enum ggml_tri_type.
const struct parameter tri_parameters[] = {
    {"kind", "upper_diag upper lower_diag lower"}, COLUMNS, PLANES, {0}};

struct ggml_tensor *build_tri(struct graph_builder *builder) {
    const int64_t size = given_integer(builder, "columns");
    return ggml_tri(builder->context, INPUT(builder, {size, size, given_integer(builder, "planes")}),
                    given_choice(builder, "kind"));
}

const struct parameter diag_parameters[] = {COLUMNS, PLANES, {0}};

struct ggml_tensor *build_diag(struct graph_builder *builder) {
    return ggml_diag(builder->context, INPUT(builder, {given_integer(builder, "columns"), 1,
                                                       given_integer(builder, "planes")}));
}

const struct parameter arange_parameters[] = {COLUMNS, {"start", "0 -3.5"}, {"step", "1 0.25"}, {0}};

struct ggml_tensor *build_arange(struct graph_builder *builder) {
    const float start = given_number(builder, "start"), step = given_number(builder, "step");
    return ggml_arange(builder->context, start, start + step * given_number(builder, "columns"), step);
}

const struct parameter out_prod_parameters[] = {{"type", "f32 q8_0"},         COLUMNS, ROWS, PLANES,
                                                {"right_columns", "16 1 33"}, {0}};

struct ggml_tensor *build_out_prod(struct graph_builder *builder) {
    struct input_spec left = matrices_of(builder), right = left;
    left.type = given_type(builder, "type");
    left.ne[0] = (int64_t)round_up(left.ne[0], ggml_blck_size(left.type));
    right.ne[0] = given_integer(builder, "right_columns");
    struct ggml_tensor *first = case_input(&builder->seeded, left);
    return ggml_out_prod(builder->context, first, case_input(&builder->seeded, right));
}

const struct parameter solve_tri_parameters[] = {{"rows", "16 1 17 64"}, COLUMNS, PLANES, {0}};

struct ggml_tensor *build_solve_tri(struct graph_builder *builder) {
    struct input_spec spec = matrices_of(builder);
    struct ggml_tensor *matrix = INPUT(builder, {spec.ne[1], spec.ne[1], spec.ne[2], spec.ne[3]},
                                       .least = -0.2F, .most = 0.2F, .fill = FILL_LOWER_TRIANGLE);
    return ggml_solve_tri(builder->context, matrix, case_input(&builder->seeded, spec), true, true, false);
}
