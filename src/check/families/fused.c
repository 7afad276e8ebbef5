// Groups of nodes that backends fuse, as llama.cpp's models build them.
#include <math.h>

#include "cases/hyper.h"
#include "check/families/list.h"

#define EPSILON 1e-6F
// The first is a GEMV, the second a small batch, and the others GEMMs.
#define TOKENS {"tokens", "1 3 9 33"}
#define TYPES {"type", "f16 q8_0 q4_K mxfp4"}
#define DEPTHS {"depth", "256 1280"}
#define ROWS {"rows", "64 33 130"}
#define GLUS {"function", "swiglu geglu swiglu_oai"}

static struct ggml_tensor *weights_of(struct graph_builder *builder, int64_t depth, int64_t rows,
                                      int64_t matrices) {
    const float most = 2 / sqrtf((float)depth); // so that results are about as large as their inputs
    return INPUT(builder, {depth, rows, matrices}, given_type(builder, "type"), .least = -most, .most = most);
}

static struct ggml_tensor *activations_of(struct graph_builder *builder) {
    return INPUT(builder, {given_integer(builder, "depth"), given_integer(builder, "tokens")});
}

static struct ggml_tensor *project(struct graph_builder *builder, struct ggml_tensor *x) {
    return ggml_mul_mat(builder->context, weights_of(builder, x->ne[0], given_integer(builder, "rows"), 1),
                        x);
}

static struct ggml_tensor *norm_with_gain(struct graph_builder *builder, struct ggml_tensor *x) {
    return ggml_mul(builder->context, ggml_rms_norm(builder->context, x, EPSILON),
                    INPUT(builder, {x->ne[0]}, .least = 0.5F, .most = 2));
}

static struct ggml_tensor *add_residual(struct graph_builder *builder, struct ggml_tensor *x) {
    return ggml_add(builder->context, x, INPUT(builder, {x->ne[0], x->ne[1]}));
}

static struct ggml_tensor *glu_of(struct graph_builder *builder, struct ggml_tensor *gates,
                                  struct ggml_tensor *ups) {
    enum { SWIGLU, GEGLU, SWIGLU_OAI } function = given_choice(builder, "function");
    return function == SWIGLU_OAI ? ggml_swiglu_oai(builder->context, gates, ups, 1.702F, 0.75F)
           : function == GEGLU    ? ggml_geglu_split(builder->context, gates, ups)
                                  : ggml_swiglu_split(builder->context, gates, ups);
}

const struct parameter norm_matmul_parameters[] = {
    TOKENS, TYPES, DEPTHS, ROWS, {"readers", "1 2"}, {"scale", "1 2e4 1e-2"}, {0}};

struct ggml_tensor *build_norm_matmul(struct graph_builder *builder) {
    const float scale = given_number(builder, "scale");
    struct ggml_tensor *x =
        INPUT(builder, {given_integer(builder, "depth"), given_integer(builder, "tokens")}, .least = -scale,
              .most = scale);
    x = norm_with_gain(builder, x);
    if (given_integer(builder, "readers") > 1) {
        case_output(&builder->seeded, project(builder, x));
    }
    return project(builder, x);
}

const struct parameter glu_matmul_parameters[] = {TOKENS, TYPES, DEPTHS, ROWS, GLUS, {"residual", "0 1"},
                                                  {0}};

struct ggml_tensor *build_glu_matmul(struct graph_builder *builder) {
    struct ggml_tensor *gates = activations_of(builder);
    struct ggml_tensor *x = project(builder, glu_of(builder, gates, activations_of(builder)));
    return given_choice(builder, "residual") ? add_residual(builder, x) : x;
}

const struct parameter matmul_bias_parameters[] = {
    TOKENS, TYPES, DEPTHS, ROWS, {"after", "none scale soft_cap norm"}, {"residual", "0 1"}, {0}};

struct ggml_tensor *build_matmul_bias(struct graph_builder *builder) {
    struct ggml_context *context = builder->context;
    struct ggml_tensor *x = project(builder, activations_of(builder));
    x = ggml_add(context, x, INPUT(builder, {x->ne[0]}));
    enum { NONE, SCALE, SOFT_CAP, NORM } after = given_choice(builder, "after");
    x = after == SCALE || after == SOFT_CAP ? ggml_scale(context, x, 0.75F) : x;
    x = after == SOFT_CAP ? ggml_scale(context, ggml_tanh(context, x), 2) : x;
    x = after == NORM ? norm_with_gain(builder, x) : x;
    return given_choice(builder, "residual") ? add_residual(builder, x) : x;
}

#define ROUTER_PARAMETERS {"gating", "softmax sigmoid biased"}, {"normalised", "0 1"}

// Returns the weights, [1, used, tokens]. The logits are evenly spaced and a bias is 0 or 1, since a near tie
// could fall either way.
static struct ggml_tensor *route(struct graph_builder *builder, struct ggml_tensor **ids) {
    struct ggml_context *context = builder->context;
    const int64_t experts = given_integer(builder, "experts"), used = given_integer(builder, "used");
    const int64_t tokens = given_integer(builder, "tokens");
    enum { SOFTMAX, SIGMOID, BIASED } gating = given_choice(builder, "gating");
    struct ggml_tensor *ranks =
        INPUT(builder, {experts, tokens}, .most = (float)experts - 1, .fill = FILL_DISTINCT);
    struct ggml_tensor *logits = ggml_scale_bias(context, ranks, 6 / (float)experts, -3);
    struct ggml_tensor *scores =
        gating == SOFTMAX ? ggml_soft_max(context, logits) : ggml_sigmoid(context, logits);
    struct ggml_tensor *keys =
        gating == BIASED
            ? ggml_add(context, scores, INPUT(builder, {experts}, .most = 1, .fill = FILL_CYCLE, .step = 1))
            : scores;
    *ids = ggml_argsort_top_k(context, keys, (int)used);
    struct ggml_tensor *weights =
        ggml_get_rows(context, ggml_reshape_3d(context, scores, 1, experts, tokens), *ids);
    if (given_choice(builder, "normalised")) {
        weights = ggml_reshape_2d(context, weights, used, tokens);
        weights = ggml_div(context, weights,
                           ggml_clamp(context, ggml_sum_rows(context, weights), 0x1p-14F, INFINITY));
        weights = ggml_scale(context, ggml_reshape_3d(context, weights, 1, used, tokens), 2.5F);
    }
    ggml_build_forward_expand(builder->seeded.graph, weights);
    return weights;
}

const struct parameter router_parameters[] = {
    TOKENS, {"experts", "8 32 70 256"}, {"used", "2 1 8"}, ROUTER_PARAMETERS, {0}};

struct ggml_tensor *build_router(struct graph_builder *builder) {
    struct ggml_tensor *ids = NULL;
    case_output(&builder->seeded, route(builder, &ids));
    return ggml_cont(builder->context, ids);
}

static struct ggml_tensor *apply_experts(struct graph_builder *builder, struct ggml_tensor *x, int64_t rows,
                                         struct ggml_tensor *ids) {
    const int64_t experts = given_integer(builder, "experts");
    x = ggml_mul_mat_id(builder->context, weights_of(builder, x->ne[0], rows, experts), x, ids);
    return given_choice(builder, "biases")
               ? ggml_add_id(builder->context, x, INPUT(builder, {rows, experts}), ids)
               : x;
}

const struct parameter moe_parameters[] = {TOKENS,
                                           TYPES,
                                           ROWS,
                                           {"experts", "4 17"},
                                           {"used", "2 4"},
                                           ROUTER_PARAMETERS,
                                           GLUS,
                                           {"biases", "0 1"},
                                           {"shared", "none plain gated"},
                                           {"residual", "0 1"},
                                           {0}};

struct ggml_tensor *build_moe(struct graph_builder *builder) {
    enum { DEPTH = 256 };
    struct ggml_context *context = builder->context;
    const int64_t rows = given_integer(builder, "rows"), tokens = given_integer(builder, "tokens");
    struct ggml_tensor *ids = NULL, *weights = route(builder, &ids), *sum = NULL;
    struct ggml_tensor *x = INPUT(builder, {DEPTH, 1, tokens});
    struct ggml_tensor *gates = apply_experts(builder, x, DEPTH, ids);
    x = glu_of(builder, gates, apply_experts(builder, x, DEPTH, ids));
    x = ggml_mul(context, apply_experts(builder, x, rows, ids), weights);
    for (int64_t slot = 0; slot < ids->ne[0]; slot++) {
        struct ggml_tensor *term = ggml_view_2d(context, x, rows, tokens, x->nb[2], slot * x->nb[1]);
        sum = sum ? ggml_add(context, sum, term) : term;
    }
    // What is added is small, or it would hide an error in the experts.
    const struct input_spec addend = {{rows, tokens}, .least = -0.1F, .most = 0.1F};
    enum { NONE, PLAIN, GATED } shared = given_choice(builder, "shared");
    if (shared != NONE) {
        x = case_input(&builder->seeded, addend);
        x = shared == GATED ? ggml_mul(context, x, ggml_sigmoid(context, INPUT(builder, {1, tokens}))) : x;
        sum = ggml_add(context, sum, x);
    }
    return given_choice(builder, "residual") ? ggml_add(context, sum, case_input(&builder->seeded, addend))
                                             : sum;
}

const struct parameter rope_cache_parameters[] = {TOKENS,
                                                  {"type", "f16 f32"},
                                                  {"mode", "0 2"},
                                                  {"head_size", "64 80 256"},
                                                  {"heads", "1 3"},
                                                  {"norm", "1 0", DRAWN_SELDOM},
                                                  {0}};

struct ggml_tensor *build_rope_cache(struct graph_builder *builder) {
    struct ggml_context *context = builder->context;
    const int64_t size = given_integer(builder, "head_size"), heads = given_integer(builder, "heads");
    const int64_t tokens = given_integer(builder, "tokens"), cells = tokens + 5;
    struct ggml_tensor *keys = INPUT(builder, {size, heads, tokens});
    keys = given_integer(builder, "norm") ? norm_with_gain(builder, keys) : keys;
    keys = ggml_rope(context, keys, INPUT(builder, {tokens}, GGML_TYPE_I32, .most = 511), 64,
                     (int)given_integer(builder, "mode"));
    struct ggml_tensor *cache = INPUT(builder, {size * heads, cells}, given_type(builder, "type"));
    return ggml_set_rows(
        context, cache, ggml_view_2d(context, keys, size * heads, tokens, keys->nb[2], 0),
        INPUT(builder, {tokens}, GGML_TYPE_I64, .most = (float)cells - 1, .fill = FILL_DISTINCT));
}

// Joins the history to the fresh samples, and copies the last of them to a cache.
static struct ggml_tensor *convolve(struct graph_builder *builder, int64_t channels, int64_t tokens,
                                    int64_t sequences) {
    enum { KEPT = 3 };
    struct ggml_context *context = builder->context;
    struct ggml_tensor *history = INPUT(builder, {KEPT, channels, sequences});
    struct ggml_tensor *samples = ggml_concat(
        context, history, ggml_transpose(context, INPUT(builder, {channels, tokens, sequences})), 0);
    struct ggml_tensor *last = ggml_view_3d(context, samples, KEPT, channels, sequences, samples->nb[1],
                                            samples->nb[2], tokens * sizeof(float));
    case_output(&builder->seeded, ggml_cpy(context, last, INPUT(builder, {KEPT * channels, sequences})));
    return ggml_silu(context, ggml_ssm_conv(context, samples, INPUT(builder, {KEPT + 1, channels})));
}

static struct ggml_tensor *heads_of(struct graph_builder *builder, struct ggml_tensor *channels,
                                    int64_t first, int64_t count) {
    const int64_t size = given_integer(builder, "head_size");
    return ggml_view_4d(builder->context, channels, size, count, channels->ne[1], channels->ne[2],
                        size * sizeof(float), channels->nb[1], channels->nb[2], first * size * sizeof(float));
}

static struct ggml_tensor *unit_length(struct graph_builder *builder, struct ggml_tensor *x) {
    const float size = (float)x->ne[0];
    return given_choice(builder, "norm")
               ? ggml_l2_norm(builder->context, x, EPSILON)
               : ggml_scale(builder->context, ggml_rms_norm(builder->context, x, EPSILON / size),
                            1 / sqrtf(size));
}

const struct parameter delta_layer_parameters[] = {TOKENS,
                                                   {"head_size", "16 128"},
                                                   {"v_repeat", "1 2"},
                                                   {"sequences", "1 2", DRAWN_SELDOM},
                                                   {"norm", "rms l2", DRAWN_SELDOM},
                                                   {0}};

// The states come from a cache, and go back to its first rows.
struct ggml_tensor *build_delta_layer(struct graph_builder *builder) {
    const int64_t key_heads = 2, heads = key_heads * given_integer(builder, "v_repeat");
    const int64_t size = given_integer(builder, "head_size"), state_size = size * size * heads;
    const int64_t tokens = given_integer(builder, "tokens"), sequences = given_integer(builder, "sequences");
    struct ggml_context *context = builder->context;
    struct ggml_tensor *mixed = convolve(builder, size * (2 * key_heads + heads), tokens, sequences);
    struct ggml_tensor *q = unit_length(builder, heads_of(builder, mixed, 0, key_heads));
    struct ggml_tensor *k = unit_length(builder, heads_of(builder, mixed, key_heads, key_heads));
    struct ggml_tensor *v = heads_of(builder, mixed, 2 * key_heads, heads);

    struct ggml_tensor *gates = INPUT(builder, {heads, tokens, sequences});
    gates = ggml_softplus(context, ggml_add(context, gates, INPUT(builder, {heads})));
    gates = ggml_mul(context, gates, INPUT(builder, {heads}, .least = -0.5F));
    gates = ggml_reshape_4d(context, gates, 1, heads, tokens, sequences);
    struct ggml_tensor *betas = ggml_sigmoid(context, INPUT(builder, {1, heads, tokens, sequences}));

    struct ggml_tensor *cache = INPUT(builder, {state_size, sequences + 1});
    struct ggml_tensor *states = ggml_get_rows(
        context, cache,
        INPUT(builder, {sequences}, GGML_TYPE_I32, .most = (float)sequences, .fill = FILL_DISTINCT));
    states = ggml_reshape_4d(context, states, size, size, heads, sequences);
    struct ggml_tensor *result = ggml_gated_delta_net(context, q, k, v, gates, betas, states, 1);
    const int64_t output_count = ggml_nelements(v);
    const size_t row = cache->nb[1];
    states = ggml_view_3d(context, result, state_size, sequences, 1, row, sequences * row,
                          output_count * sizeof(float));
    case_output(&builder->seeded,
                ggml_cpy(context, states,
                         ggml_view_3d(context, cache, state_size, sequences, 1, row, ggml_nbytes(cache), 0)));
    return ggml_neg(context, ggml_view_1d(context, result, output_count, 0));
}

enum { STREAMS = HYPER_REFERENCE_STREAMS, MIXES = HYPER_REFERENCE_MIXES };

// `which` is 0 for the gates of PRE, and 1 for those of POST.
static struct ggml_tensor *hc_gates(struct ggml_context *context, struct ggml_tensor *mixes,
                                    struct ggml_tensor *scales, struct ggml_tensor *biases, size_t which) {
    const size_t offset = which * STREAMS * sizeof(float);
    struct ggml_tensor *logits = ggml_view_2d(context, mixes, STREAMS, mixes->ne[1], mixes->nb[1], offset);
    logits = ggml_mul(context, logits, ggml_view_1d(context, scales, 1, which * sizeof(float)));
    logits = ggml_add(context, logits, ggml_view_1d(context, biases, STREAMS, offset));
    return ggml_scale_bias(context, ggml_sigmoid(context, logits), which ? 2 : 1, which ? 0 : EPSILON);
}

const struct parameter hc_site_parameters[] = {
    TOKENS, {"type", "f32 f16"}, {"width", "256 768 96"}, {"sites", "1 2"}, {0}};

// The layer between each PRE and POST is a NEG.
struct ggml_tensor *build_hc_site(struct graph_builder *builder) {
    struct ggml_context *context = builder->context;
    const int64_t width = given_integer(builder, "width"), tokens = given_integer(builder, "tokens");
    struct ggml_tensor *streams = INPUT(builder, {width, STREAMS, tokens});
    for (int64_t site = 0; site < given_integer(builder, "sites"); site++) {
        struct ggml_tensor *normed =
            ggml_rms_norm(context, ggml_reshape_2d(context, streams, STREAMS * width, tokens), EPSILON);
        struct ggml_tensor *mixes =
            ggml_mul_mat(context, weights_of(builder, STREAMS * width, MIXES, 1), normed);
        struct ggml_tensor *scales = INPUT(builder, {3}, .least = 0.5F, .most = 1);
        struct ggml_tensor *biases = INPUT(builder, {MIXES});
        struct ggml_tensor *update = ggml_neg(
            context, ggml_dsv4_hc_pre(context, streams, hc_gates(context, mixes, scales, biases, 0)));
        streams = ggml_dsv4_hc_post(context, update, streams, hc_gates(context, mixes, scales, biases, 1),
                                    ggml_dsv4_hc_comb(context, mixes, scales, biases, EPSILON, 20));
    }
    return streams;
}

static struct ggml_tensor *transposed(struct ggml_context *context, struct ggml_tensor *x) {
    return ggml_cont(context, ggml_permute(context, x, 1, 0, 2, 3));
}

// [width, entries, blocks]. With overlap, half of a block's entries are the left of the first rows, and half
// the right of the others.
static struct ggml_tensor *pooled_entries(struct graph_builder *builder, float most) {
    struct ggml_context *context = builder->context;
    const int64_t width = given_integer(builder, "width"), entries = given_integer(builder, "entries");
    const int64_t blocks = given_integer(builder, "blocks"), half_rows = entries / 2 * blocks;
    if (!given_choice(builder, "overlap")) {
        return INPUT(builder, {width, entries, blocks}, .least = -most, .most = most);
    }
    struct ggml_tensor *rows = INPUT(builder, {2 * width, 2 * half_rows}, .least = -most, .most = most),
                       *halves[2];
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        halves[i] = ggml_view_2d(context, rows, width, half_rows, rows->nb[1],
                                 i * (half_rows * rows->nb[1] + width * sizeof(float)));
        halves[i] = ggml_reshape_3d(context, ggml_cont(context, halves[i]), width, entries / 2, blocks);
    }
    return ggml_concat(context, halves[0], halves[1], 1);
}

const struct parameter pooling_parameters[] = {
    {"blocks", "1 7"}, {"width", "64 33 512"}, {"entries", "8 128"}, {"overlap", "0 1"}, {0}};

// DeepSeek-V4's compressor: each channel is a mean over a block's entries, weighted by a softmax.
struct ggml_tensor *build_pooling(struct graph_builder *builder) {
    struct ggml_context *context = builder->context;
    struct ggml_tensor *values = transposed(context, pooled_entries(builder, 1));
    struct ggml_tensor *weights = ggml_soft_max(context, transposed(context, pooled_entries(builder, 4)));
    return transposed(context, ggml_sum_rows(context, ggml_mul(context, values, weights)));
}
