// The recurrences: the gated delta net, its convolution and the windows of its unfused form; Mamba; RWKV.
#include "check/families/list.h"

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

struct ggml_tensor *build_delta_net(struct graph_builder *builder) {
    const bool is_raw = given_choice(builder, "raw_gates"), is_kda = given_choice(builder, "kda");
    if (is_raw && is_kda) {
        return NULL;
    }
    const int64_t size = given_integer(builder, "head_size"), tokens = given_integer(builder, "tokens");
    const int64_t key_heads = given_integer(builder, "key_heads"),
                  sequences = given_integer(builder, "sequences");
    const int64_t heads = key_heads * given_integer(builder, "v_repeat");
    const float scale = given_number(builder, "scale"), least_gate = given_number(builder, "least_gate");
    // Longer keys would make the recurrence grow without bound.
    const struct input_spec key = {
        {size, key_heads, tokens, sequences}, .layout = given_layout(builder), .fill = FILL_UNIT_ROWS};
    struct ggml_tensor *q = case_input(&builder->seeded, key);
    struct ggml_tensor *k = case_input(&builder->seeded, key);
    struct ggml_tensor *v =
        INPUT(builder, {size, heads, tokens, sequences}, GGML_TYPE_F32, key.layout, -scale, scale);
    struct ggml_tensor *g =
        INPUT(builder, {is_kda ? size : 1, heads, tokens, sequences}, .least = is_raw ? 0 : least_gate);
    struct ggml_tensor *beta =
        INPUT(builder, {1, heads, tokens, sequences}, .least = is_raw ? -1 : 0, .most = 1);
    struct ggml_tensor *state =
        INPUT(builder, {size, size, heads, sequences}, .least = -scale, .most = scale);
    struct ggml_tensor *node =
        ggml_gated_delta_net(builder->context, q, k, v, g, beta, state, given_integer(builder, "snapshots"));
    if (given_choice(builder, "rows_mode")) {
        const int64_t rows = sequences + 3;
        node->src[5] = INPUT(builder, {size * size * heads, rows}, .least = -scale, .most = scale);
        node->src[6] = INPUT(builder, {sequences}, GGML_TYPE_I32, .least = 1, .most = (float)rows - 1);
    }
    if (is_raw) {
        node->op_params[1] = 1;
        node->src[7] = INPUT(builder, {heads});
        node->src[8] = INPUT(builder, {heads}, .least = least_gate);
    }
    return node;
}

const struct parameter convolution_parameters[] = {
    {"tokens", "1 8 9 33"}, {"channels", "128 3 257"}, {"width", "4 3 9"}, {"sequences", "1 2"}, {0}};

struct ggml_tensor *build_convolution(struct graph_builder *builder) {
    const int64_t width = given_integer(builder, "width"), channels = given_integer(builder, "channels");
    struct ggml_tensor *samples = INPUT(builder, {width - 1 + given_integer(builder, "tokens"), channels,
                                                  given_integer(builder, "sequences")});
    return ggml_ssm_conv(builder->context, samples, INPUT(builder, {width, channels}));
}

const struct parameter window_parameters[] = {
    {"ne3", "1 3"},      {"ne2", "1 2"},      {"ne1", "1 17"}, {"ne0", "4 3 257"},
    {"offset", "0 1 7"}, {"in_place", "0 1"}, LAYOUTS,         {0}};

struct ggml_tensor *build_window(struct graph_builder *builder) {
    const struct input_spec shape = {{given_integer(builder, "ne0"), given_integer(builder, "ne1"),
                                      given_integer(builder, "ne2"), given_integer(builder, "ne3")},
                                     .layout = given_layout(builder)};
    struct ggml_tensor *part = case_input(&builder->seeded, shape);
    struct ggml_tensor *whole =
        INPUT(builder, {shape.ne[0] + 8, shape.ne[1] + 1, shape.ne[2] + 1, shape.ne[3]});
    const bool in_place = given_choice(builder, "in_place");
    return (builder->test_case->family->op == OP_ACC ? in_place ? ggml_acc_inplace : ggml_acc
            : in_place ? ggml_set_inplace
                       : ggml_set)(builder->context, whole, part, whole->nb[1], whole->nb[2], whole->nb[3],
                                   sizeof(float) * given_integer(builder, "offset"));
}

const struct parameter ssm_scan_parameters[] = {{"tokens", "1 2 9 65"}, {"state_size", "16 128"},
                                                {"head_size", "64 1"},  {"groups", "1 2"},
                                                {"sequences", "1 2"},   {0}};

// With heads of 1 this is Mamba-1, which has a decay rate for each element of the state.
struct ggml_tensor *build_ssm_scan(struct graph_builder *builder) {
    const int64_t size = given_integer(builder, "state_size"), width = given_integer(builder, "head_size");
    const int64_t tokens = given_integer(builder, "tokens"), sequences = given_integer(builder, "sequences");
    const int64_t groups = given_integer(builder, "groups"), heads = width == 1 ? 128 : 4;
    struct ggml_tensor *states = INPUT(builder, {size, width, heads, sequences + 1});
    struct ggml_tensor *x = INPUT(builder, {width, heads, tokens, sequences});
    struct ggml_tensor *steps = INPUT(builder, {heads, tokens, sequences}, .least = -4, .most = 2);
    struct ggml_tensor *rates = INPUT(builder, {width == 1 ? size : 1, heads}, .least = -1, .most = -0.01F);
    struct ggml_tensor *b = INPUT(builder, {size, groups, tokens, sequences});
    struct ggml_tensor *c = INPUT(builder, {size, groups, tokens, sequences});
    return ggml_ssm_scan(
        builder->context, states, x, steps, rates, b, c,
        INPUT(builder, {sequences}, GGML_TYPE_I32, .most = (float)sequences, .fill = FILL_DISTINCT), 1);
}

const struct parameter linear_attention_parameters[] = {
    {"tokens", "1 2 9 65"}, {"heads", "1 3"}, {"sequences", "1 2"}, {0}};

// GATED_LINEAR_ATTN and the RWKV ops. Heads are of 64, since the CPU's vector code overruns other sizes.
struct ggml_tensor *build_linear_attention(struct graph_builder *builder) {
    const int64_t size = 64, heads = given_integer(builder, "heads"),
                  sequences = given_integer(builder, "sequences");
    const int64_t tokens = given_integer(builder, "tokens") * sequences;
    struct ggml_tensor *keys = INPUT(builder, {size, heads, tokens});
    struct ggml_tensor *values = INPUT(builder, {size, heads, tokens});
    struct ggml_tensor *queries = INPUT(builder, {size, heads, tokens});
    struct ggml_tensor *decays = INPUT(builder, {size, heads, tokens}, .least = 0.9F, .most = 1);
    struct ggml_tensor *states = INPUT(builder, {size * size * heads, sequences});
    switch (builder->test_case->family->op) {
    case OP_GATED_LINEAR_ATTN:
        return ggml_gated_linear_attn(builder->context, keys, values, queries, decays, states, 0.125F);
    case OP_RWKV_WKV6:
        return ggml_rwkv_wkv6(builder->context, keys, values, queries, INPUT(builder, {size, heads}), decays,
                              states);
    default: break;
    }
    const struct input_spec small = {{size, heads, tokens}, .least = -0.1F, .most = 0.1F};
    struct ggml_tensor *a = case_input(&builder->seeded, small);
    return ggml_rwkv_wkv7(builder->context, queries, decays, keys, values, a,
                          case_input(&builder->seeded, small), states);
}
