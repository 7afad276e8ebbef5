// The gated delta net, the convolution before it, and the windows of its unfused form.
#include <math.h>

#include "cases/elements.h"
#include "check/families/list.h"

// Longer keys would make the recurrence grow without bound.
static struct ggml_tensor *unit_rows(struct builder *builder, struct operand operand) {
    struct ggml_tensor *tensor = builder_operand(builder, operand);
    for (int64_t row = 0; row < ggml_nrows(tensor); row++) {
        float *values = (float *)((char *)tensor->data + elements_row_offset(tensor, row));
        float length = 0;
        for (int64_t i = 0; i < tensor->ne[0]; i++) {
            length = hypotf(length, values[i]);
        }
        for (int64_t i = 0; i < tensor->ne[0]; i++) {
            values[i] /= length;
        }
    }
    return tensor;
}

// The last two are encoded as the PrismML fork of llama.cpp encodes them.
const struct parameter delta_net_parameters[] = {{"head_size", "16 32 64 128 256"},
                                                 {"tokens", "1 2 8 9 15 16 17 65 200"},
                                                 {"key_heads", "1 3"},
                                                 {"v_repeat", "1 2"},
                                                 {"sequences", "1 2"},
                                                 {"snapshots", "1 2 5", DRAWN_SELDOM},
                                                 {"kda", "0 1", DRAWN_SELDOM},
                                                 {"least_gate", "-1 -1e-3 -100"},
                                                 LAYOUTS,
                                                 SCALES,
                                                 {"raw_gates", "0 1", DRAWN_SELDOM, true},
                                                 {"rows_mode", "0 1", DRAWN_SELDOM, true},
                                                 {0}};

struct ggml_tensor *build_delta_net(struct builder *builder) {
    const bool is_raw = given_choice(builder, "raw_gates"), is_kda = given_choice(builder, "kda");
    if (is_raw && is_kda) {
        return NULL;
    }
    const int64_t size = given_integer(builder, "head_size"), tokens = given_integer(builder, "tokens");
    const int64_t key_heads = given_integer(builder, "key_heads"),
                  sequences = given_integer(builder, "sequences");
    const int64_t heads = key_heads * given_integer(builder, "v_repeat");
    const float scale = given_number(builder, "scale"), least_gate = given_number(builder, "least_gate");
    const struct operand key = {{size, key_heads, tokens, sequences}, .spacing = given_spacing(builder)};
    struct ggml_tensor *q = unit_rows(builder, key);
    struct ggml_tensor *k = unit_rows(builder, key);
    struct ggml_tensor *v =
        OPERAND(builder, {size, heads, tokens, sequences}, GGML_TYPE_F32, key.spacing, -scale, scale);
    struct ggml_tensor *g =
        OPERAND(builder, {is_kda ? size : 1, heads, tokens, sequences}, .least = is_raw ? 0 : least_gate);
    struct ggml_tensor *beta =
        OPERAND(builder, {1, heads, tokens, sequences}, .least = is_raw ? -1 : 0, .most = 1);
    struct ggml_tensor *state =
        OPERAND(builder, {size, size, heads, sequences}, .least = -scale, .most = scale);
    struct ggml_tensor *node =
        ggml_gated_delta_net(builder->context, q, k, v, g, beta, state, given_integer(builder, "snapshots"));
    if (given_choice(builder, "rows_mode")) {
        const int64_t rows = sequences + 3;
        node->src[5] = OPERAND(builder, {size * size * heads, rows}, .least = -scale, .most = scale);
        node->src[6] = OPERAND(builder, {sequences}, GGML_TYPE_I32, .least = 1, .most = (float)rows - 1);
    }
    if (is_raw) {
        node->op_params[1] = 1;
        node->src[7] = OPERAND(builder, {heads});
        node->src[8] = OPERAND(builder, {heads}, .least = least_gate);
    }
    return node;
}

const struct parameter convolution_parameters[] = {
    {"tokens", "1 8 9 33"}, {"channels", "128 3 257"}, {"width", "4 3 9"}, {"sequences", "1 2"}, {0}};

struct ggml_tensor *build_convolution(struct builder *builder) {
    const int64_t width = given_integer(builder, "width"), channels = given_integer(builder, "channels");
    struct ggml_tensor *samples = OPERAND(builder, {width - 1 + given_integer(builder, "tokens"), channels,
                                                    given_integer(builder, "sequences")});
    return ggml_ssm_conv(builder->context, samples, OPERAND(builder, {width, channels}));
}

const struct parameter window_parameters[] = {
    {"ne3", "1 3"},      {"ne2", "1 2"},      {"ne1", "1 17"}, {"ne0", "4 3 257"},
    {"offset", "0 1 7"}, {"in_place", "0 1"}, LAYOUTS,         {0}};

struct ggml_tensor *build_window(struct builder *builder) {
    const struct operand shape = {{given_integer(builder, "ne0"), given_integer(builder, "ne1"),
                                   given_integer(builder, "ne2"), given_integer(builder, "ne3")},
                                  .spacing = given_spacing(builder)};
    struct ggml_tensor *part = builder_operand(builder, shape);
    struct ggml_tensor *whole =
        OPERAND(builder, {shape.ne[0] + 8, shape.ne[1] + 1, shape.ne[2] + 1, shape.ne[3]});
    const bool in_place = given_choice(builder, "in_place");
    return (builder->test_case->family->op == GGML_OP_ACC ? in_place ? ggml_acc_inplace : ggml_acc
            : in_place ? ggml_set_inplace
                       : ggml_set)(builder->context, whole, part, whole->nb[1], whole->nb[2], whole->nb[3],
                                   sizeof(float) * given_integer(builder, "offset"));
}
