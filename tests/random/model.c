// The blocks. Each maps hidden states [WIDTH, tokens] to others of about the same size. All widths are alike,
// so that a software driver has few pipelines to compile.
#include <math.h>

#include "random/builder.h"

#define WIDTH 256
#define EPSILON 1e-2F // large enough that a norm does not magnify the rounding of a small row
#define F32 GGML_TYPE_F32

#define HEAD_SIZE 64
#define HEADS (WIDTH / HEAD_SIZE)
#define CELLS 256 // of the KV cache, and so the most tokens

#define EXPERTS 8
#define USED_EXPERTS 3

#define STATE_SIZE 16
#define STATE_HEADS (WIDTH / STATE_SIZE)
#define STATE_SLOTS 3
#define HISTORY 3 // samples that a convolution keeps

#define STREAMS 4
#define MIXES (2 * STREAMS + STREAMS * STREAMS)

typedef struct ggml_tensor *block(struct builder *b, struct ggml_tensor *x);

// One of `count` choices. The first `rare` of them come up only in a varied model.
static int choice_from(struct builder *b, int rare, int count) {
    return b->model->is_varied ? choice(b, count) : rare + choice(b, count - rare);
}

static struct ggml_tensor *typed_matrix(struct builder *b, enum ggml_type type, int64_t k, int64_t m,
                                        int64_t experts) {
    const float bound = sqrtf(3.0F / (float)k);
    const int number = choice(b, 3);
    return store_get(b->model->weights,
                     (struct description){type, {k, m, experts}, -bound, bound, .number = number});
}

static struct ggml_tensor *fixed(struct builder *b, int64_t ne0, int64_t ne1, float least, float most) {
    return store_get(b->model->weights, (struct description){F32, {ne0, ne1}, least, most});
}

// Some gains and biases lie among the caches, where a disturbance may overwrite them.
static struct ggml_tensor *vector(struct builder *b, int64_t length, float least, float most) {
    struct store *store = one_in(b, 4) ? b->model->caches : b->model->weights;
    const int number = choice(b, 2);
    return store_get(store, (struct description){F32, {length}, least, most, .number = number});
}

// Blocks may draw the same cache, and then follow each other's writes.
static struct ggml_tensor *cache(struct builder *b, enum ggml_type type, int64_t length, int64_t rows) {
    const int number = choice(b, 3);
    return store_get(b->model->caches, (struct description){type, {length, rows}, -1, 1, .number = number});
}

// [count, rows] indices below `limit`, all different within a row.
static struct ggml_tensor *indices(struct builder *b, enum ggml_type type, int64_t count, int64_t rows,
                                   int limit) {
    return new_input(b, (struct description){type, {count, rows}, 0, (float)(limit - 1), limit});
}

static struct ggml_tensor *with_gain(struct builder *b, struct ggml_tensor *x) {
    return step(b, ggml_mul(b->context, x, vector(b, x->ne[0], 0.5F, 1.5F)));
}

static struct ggml_tensor *with_bias(struct builder *b, struct ggml_tensor *x) {
    return step(b, ggml_add(b->context, x, vector(b, x->ne[0], -0.5F, 0.5F)));
}

static struct ggml_tensor *sum(struct builder *b, struct ggml_tensor *left, struct ggml_tensor *right) {
    return step(b, one_in(b, 4) ? ggml_add(b->context, right, left) : ggml_add(b->context, left, right));
}

static struct ggml_tensor *gated(struct builder *b, struct ggml_tensor *x, struct ggml_tensor *gate) {
    gate = step(b, choice_from(b, 1, 2) == 0 ? ggml_sigmoid(b->context, gate) : ggml_silu(b->context, gate));
    return step(b, ggml_mul(b->context, x, gate));
}

static struct ggml_tensor *rms_norm(struct builder *b, struct ggml_tensor *x) {
    return step(b, ggml_rms_norm(b->context, x, EPSILON));
}

static struct ggml_tensor *norm(struct builder *b, struct ggml_tensor *x) {
    switch (choice_from(b, 1, 12)) {
    case 0: return rms_norm(b, x);
    case 1: return with_bias(b, with_gain(b, step(b, ggml_norm(b->context, x, EPSILON))));
    default: return with_gain(b, rms_norm(b, x));
    }
}

// `like` has the shape of `x`.
static struct ggml_tensor *elementwise(struct builder *b, struct ggml_tensor *x, struct ggml_tensor *like) {
    struct ggml_context *context = b->context;
    switch (choice(b, 10)) {
    case 0: return with_gain(b, x);
    case 1: return with_bias(b, x);
    case 2: return step(b, one_in(b, 2) ? ggml_sub(context, x, like) : ggml_sub(context, like, x));
    case 3: return step(b, ggml_div(context, x, fixed(b, x->ne[0], 1, 1, 2)));
    case 4:
        return step(b, ggml_mul(context, x, new_input(b, (struct description){F32, {1, x->ne[1]}, -1, 1})));
    case 5: return step(b, ggml_scale_bias(context, x, 0.75F, 0.25F));
    case 6: return step(b, ggml_leaky_relu(context, x, 0.5F, false));
    case 7: return step(b, ggml_sqr(context, step(b, ggml_tanh(context, x))));
    case 8: return step(b, ggml_clamp(context, step(b, ggml_neg(context, x)), -1, 1));
    default: return step(b, ggml_gelu(context, x));
    }
}

// Sometimes a few steps that a matmul may take as its prologue or epilogue.
static struct ggml_tensor *chain(struct builder *b, struct ggml_tensor *x, struct ggml_tensor *like) {
    for (int steps = b->model->is_varied && one_in(b, 6) ? 1 + choice(b, 3) : 0; steps > 0; steps--) {
        x = elementwise(b, x, like);
    }
    return x;
}

static struct ggml_tensor *project(struct builder *b, struct ggml_tensor *x, int64_t m) {
    return step(b, ggml_mul_mat(b->context, typed_matrix(b, b->model->weight_type, x->ne[0], m, 1), x));
}

static struct ggml_tensor *project_f32(struct builder *b, struct ggml_tensor *x, int64_t m) {
    return step(b, ggml_mul_mat(b->context, typed_matrix(b, F32, x->ne[0], m, 1), x));
}

static struct ggml_tensor *linear(struct builder *b, struct ggml_tensor *x) {
    x = chain(b, project(b, chain(b, x, x), WIDTH), x);
    switch (choice_from(b, 2, 12)) {
    case 0: return with_bias(b, step(b, ggml_mul(b->context, x, vector(b, 1, 0.5F, 1)))); // a tensor's scale
    case 1: return step(b, ggml_scale(b->context, x, 0.75F));
    case 2: return with_bias(b, x);
    default: return x;
    }
}

// The residual, after a second norm as in Gemma.
static struct ggml_tensor *join(struct builder *b, struct ggml_tensor *update, struct ggml_tensor *x) {
    return sum(b, one_in(b, 5) ? with_gain(b, rms_norm(b, update)) : update, x);
}

static struct ggml_tensor *activate(struct builder *b, struct ggml_tensor *gate, struct ggml_tensor *up) {
    switch (choice_from(b, 3, 10)) {
    case 0: return step(b, ggml_geglu_split(b->context, gate, up));
    case 1: return step(b, ggml_swiglu_oai(b->context, gate, up, 1.702F, 2));
    case 2: return step(b, ggml_sqr(b->context, step(b, ggml_relu(b->context, up))));
    case 3: return gated(b, up, gate);
    default: return step(b, ggml_swiglu_split(b->context, gate, up));
    }
}

static struct ggml_tensor *dense_layers(struct builder *b, struct ggml_tensor *x) {
    if (choice_from(b, 1, 6) == 0) {
        return linear(b, step(b, ggml_swiglu(b->context, project(b, x, 2 * (int64_t)WIDTH))));
    }
    struct ggml_tensor *gate = linear(b, x);
    struct ggml_tensor *up = linear(b, x);
    return linear(b, activate(b, gate, up));
}

static struct ggml_tensor *feed_forward(struct builder *b, struct ggml_tensor *x) {
    return join(b, dense_layers(b, norm(b, x)), x);
}

static struct ggml_tensor *rotated_heads(struct builder *b, struct ggml_tensor *x,
                                         struct ggml_tensor *positions, int norm_parts) {
    x = ggml_reshape_3d(b->context, linear(b, x), HEAD_SIZE, HEADS, b->tokens);
    x = norm_parts > 0 ? rms_norm(b, x) : x;
    x = norm_parts > 1 ? with_gain(b, x) : x;
    return step(b, ggml_rope(b->context, x, positions, HEAD_SIZE, GGML_ROPE_TYPE_NEOX));
}

static struct ggml_tensor *cached_heads(struct builder *b, struct ggml_tensor *rows) {
    return ggml_permute(b->context, ggml_reshape_3d(b->context, rows, HEAD_SIZE, HEADS, CELLS), 0, 2, 1, 3);
}

// The caches are written before attention reads them, or only afterwards.
static struct ggml_tensor *attention(struct builder *b, struct ggml_tensor *x) {
    struct ggml_context *context = b->context;
    struct ggml_tensor *normed = norm(b, x), *positions = indices(b, GGML_TYPE_I32, b->tokens, 1, CELLS);
    const int norm_parts = choice(b, 4);
    struct ggml_tensor *queries = rotated_heads(b, normed, positions, norm_parts);
    queries = one_in(b, 3) ? step(b, ggml_scale(context, queries, 0.75F)) : queries;
    struct ggml_tensor *keys = rotated_heads(b, normed, positions, norm_parts);
    keys = ggml_view_2d(context, keys, WIDTH, b->tokens, keys->nb[2], 0);
    struct ggml_tensor *values = linear(b, normed);

    struct ggml_tensor *key_cache = cache(b, GGML_TYPE_F16, WIDTH, CELLS);
    struct ggml_tensor *value_cache = cache(b, GGML_TYPE_F16, WIDTH, CELLS);
    struct ggml_tensor *cells = indices(b, GGML_TYPE_I64, b->tokens, 1, CELLS);
    struct ggml_tensor *writes[] = {ggml_set_rows(context, key_cache, keys, cells),
                                    ggml_set_rows(context, value_cache, values, cells)};
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        if (!one_in(b, 4)) {
            expand(b, writes[i]);
        }
    }
    struct ggml_tensor *mask = new_input(b, (struct description){GGML_TYPE_F16, {CELLS, b->tokens}, -4, 0});
    struct ggml_tensor *mixed =
        ggml_flash_attn_ext(context, ggml_permute(context, queries, 0, 2, 1, 3), cached_heads(b, key_cache),
                            cached_heads(b, value_cache), mask, 0.125F, 0, 0);
    if (one_in(b, 3)) {
        mixed = ggml_rope_ext_back(context, step(b, mixed), positions, NULL, HEAD_SIZE, GGML_ROPE_TYPE_NORMAL,
                                   0, 1e4F, 1, 0, 1, 0, 0);
    }
    mixed = ggml_reshape_2d(context, step(b, mixed), WIDTH, b->tokens);
    expand(b, writes[0]);
    expand(b, writes[1]);
    mixed = one_in(b, 4) ? gated(b, mixed, linear(b, normed)) : mixed;
    return join(b, linear(b, mixed), x);
}

struct routing {
    struct ggml_tensor *ids;     // [USED_EXPERTS, tokens]
    struct ggml_tensor *weights; // [1, USED_EXPERTS, tokens]
};

enum scoring { BY_SOFT_MAX, BY_SIGMOID, BY_ROOT_OF_SOFTPLUS, BY_LOGITS };

static struct ggml_tensor *score(struct builder *b, struct ggml_tensor *logits, enum scoring scoring) {
    switch (scoring) {
    case BY_SOFT_MAX: return step(b, ggml_soft_max(b->context, logits));
    case BY_SIGMOID: return step(b, ggml_sigmoid(b->context, logits));
    case BY_ROOT_OF_SOFTPLUS:
        return step(b, ggml_sqrt(b->context, step(b, ggml_softplus(b->context, logits))));
    default: return logits;
    }
}

// Rounding must not change the ranking. So an input with well spaced values outweighs the router's matrix,
// and a selection bias outweighs the scores.
static struct routing route(struct builder *b, struct ggml_tensor *x) {
    struct ggml_context *context = b->context;
    b->is_ranked = true;
    struct ggml_tensor *logits = step(b, ggml_mul_mat(context, fixed(b, WIDTH, EXPERTS, -2e-3F, 2e-3F), x));
    struct ggml_tensor *lead = new_input(b, (struct description){F32, {EXPERTS, b->tokens}, -2, 2, EXPERTS});
    const enum scoring scoring = choice(b, BY_LOGITS + 1);
    struct ggml_tensor *scores = score(b, step(b, ggml_add(context, logits, lead)), scoring),
                       *ranked = scores;
    struct routing routing;
    if (one_in(b, 5)) { // DeepSeek-V4's first layers look their experts up
        routing.ids = indices(b, GGML_TYPE_I32, USED_EXPERTS, b->tokens, EXPERTS);
    } else {
        if (scoring != BY_LOGITS && one_in(b, 3)) {
            const struct description biases = {F32, {EXPERTS}, 0, 2 * EXPERTS, EXPERTS};
            ranked = step(b, ggml_add(context, scores, store_get(b->model->weights, biases)));
        }
        routing.ids = ggml_argsort_top_k(context, ranked, USED_EXPERTS);
    }
    struct ggml_tensor *weights =
        step(b, ggml_get_rows(context, ggml_reshape_3d(context, scores, 1, EXPERTS, b->tokens), routing.ids));
    if (scoring == BY_LOGITS || !one_in(b, 3)) {
        weights = ggml_reshape_2d(context, weights, USED_EXPERTS, b->tokens);
        if (scoring == BY_LOGITS) {
            weights = step(b, ggml_soft_max(context, weights));
        } else {
            struct ggml_tensor *total = step(b, ggml_sum_rows(context, weights));
            total = one_in(b, 4) ? total : step(b, ggml_clamp(context, total, 6.1e-5F, INFINITY));
            weights = step(b, ggml_div(context, weights, total));
        }
        weights = ggml_reshape_3d(context, weights, 1, USED_EXPERTS, b->tokens);
    }
    routing.weights = one_in(b, 3) ? step(b, ggml_scale(context, weights, 1.5F)) : expand(b, weights);
    b->is_ranked = false;
    return routing;
}

static struct ggml_tensor *project_by_expert(struct builder *b, struct ggml_tensor *x,
                                             struct ggml_tensor *ids, bool has_biases) {
    struct ggml_tensor *matrices = typed_matrix(b, b->model->weight_type, WIDTH, WIDTH, EXPERTS);
    x = step(b, ggml_mul_mat_id(b->context, matrices, x, ids));
    return has_biases ? step(b, ggml_add_id(b->context, x, fixed(b, WIDTH, EXPERTS, -0.5F, 0.5F), ids)) : x;
}

static struct ggml_tensor *mixture_of_experts(struct builder *b, struct ggml_tensor *x) {
    struct ggml_context *context = b->context;
    struct ggml_tensor *normed = norm(b, x);
    const struct routing routing = route(b, normed);
    const bool has_biases = one_in(b, 4);
    struct ggml_tensor *rows = ggml_reshape_3d(context, normed, WIDTH, 1, b->tokens);
    struct ggml_tensor *gate = project_by_expert(b, rows, routing.ids, has_biases);
    struct ggml_tensor *up = project_by_expert(b, rows, routing.ids, has_biases);
    struct ggml_tensor *outputs = project_by_expert(b, activate(b, gate, up), routing.ids, has_biases);
    outputs = step(b, ggml_mul(context, outputs, routing.weights));

    struct ggml_tensor *terms[USED_EXPERTS];
    for (size_t i = 0; i < USED_EXPERTS; i++) {
        const size_t slot = one_in(b, 40) ? 0 : i; // a near miss takes one expert twice
        terms[i] = expand(
            b, ggml_view_2d(context, outputs, WIDTH, b->tokens, outputs->nb[2], slot * outputs->nb[1]));
    }
    struct ggml_tensor *total = terms[0];
    for (size_t i = 1; i < USED_EXPERTS; i++) {
        total = step(b, ggml_add(context, total, terms[i]));
    }
    if (one_in(b, 2)) {
        struct ggml_tensor *shared = dense_layers(b, normed);
        if (one_in(b, 2)) {
            struct ggml_tensor *shared_gate = step(b, ggml_sigmoid(context, project_f32(b, normed, 1)));
            shared = step(b, ggml_mul(context, shared, shared_gate));
        }
        total = sum(b, total, shared);
    }
    total = chain(b, total, x);
    return one_in(b, 5) ? total : join(b, total, x);
}

// A recurrent layer's sequences. Their states are gathered from any slots of a cache, and go to the first.
struct sequences {
    int64_t count, tokens;
    struct ggml_tensor *slots;
};

static struct ggml_tensor *convolve(struct builder *b, struct ggml_tensor *x,
                                    const struct sequences *sequences, bool is_mostly_biased) {
    struct ggml_context *context = b->context;
    const int64_t channels = x->ne[0];
    struct ggml_tensor *histories = cache(b, F32, HISTORY * channels, STATE_SLOTS);
    struct ggml_tensor *history = step(b, ggml_get_rows(context, histories, sequences->slots));
    history = ggml_reshape_3d(context, history, HISTORY, channels, sequences->count);
    x = ggml_transpose(context, ggml_reshape_3d(context, x, channels, sequences->tokens, sequences->count));
    struct ggml_tensor *samples = step(b, ggml_concat(context, history, x, 0));

    const int64_t first_kept = one_in(b, 8) ? sequences->tokens - 1 : sequences->tokens; // or a near miss
    struct ggml_tensor *kept = ggml_view_3d(context, samples, HISTORY, channels, sequences->count,
                                            samples->nb[1], samples->nb[2], first_kept * sizeof(float));
    struct ggml_tensor *write =
        ggml_cpy(context, kept,
                 ggml_view_2d(context, histories, histories->ne[0], sequences->count, histories->nb[1], 0));
    if (!one_in(b, 4)) {
        expand(b, write);
    }
    x = step(b, ggml_ssm_conv(context, samples, fixed(b, HISTORY + 1, channels, -1, 1)));
    x = step(b, ggml_silu(context, is_mostly_biased != one_in(b, 4) ? with_bias(b, x) : x));
    expand(b, write);
    return x;
}

// Queries, keys or values, from channels [3 * WIDTH, tokens, sequences].
static struct ggml_tensor *state_heads(struct builder *b, struct ggml_tensor *channels, size_t part) {
    return ggml_view_4d(b->context, channels, STATE_SIZE, STATE_HEADS, channels->ne[1], channels->ne[2],
                        STATE_SIZE * sizeof(float), channels->nb[1], channels->nb[2],
                        part * WIDTH * sizeof(float));
}

static struct ggml_tensor *unit_heads(struct builder *b, struct ggml_tensor *heads, bool by_l2_norm) {
    return by_l2_norm ? step(b, ggml_l2_norm(b->context, heads, 1e-6F))
                      : step(b, ggml_scale(b->context, rms_norm(b, heads), 1 / sqrtf(STATE_SIZE)));
}

static struct ggml_tensor *delta_net(struct builder *b, struct ggml_tensor *x) {
    struct ggml_context *context = b->context;
    const int64_t count = one_in(b, 4) && b->tokens % 2 == 0 ? 2 : 1;
    const struct sequences sequences = {count, b->tokens / count,
                                        indices(b, GGML_TYPE_I32, count, 1, STATE_SLOTS)};
    struct ggml_tensor *normed = norm(b, x);
    struct ggml_tensor *channels = convolve(b, project(b, normed, 3 * (int64_t)WIDTH), &sequences, false);
    const bool by_l2_norm = one_in(b, 4);
    struct ggml_tensor *queries = unit_heads(b, state_heads(b, channels, 0), by_l2_norm);
    struct ggml_tensor *keys = unit_heads(b, state_heads(b, channels, 1), by_l2_norm);
    struct ggml_tensor *values = state_heads(b, channels, 2);

    struct ggml_tensor *decays = project(b, normed, STATE_HEADS);
    decays = step(b, ggml_softplus(context, one_in(b, 6) ? decays : with_bias(b, decays)));
    decays = step(b, ggml_mul(context, decays, vector(b, STATE_HEADS, -0.5F, -0.1F)));
    decays = ggml_reshape_4d(context, decays, 1, STATE_HEADS, sequences.tokens, count);
    struct ggml_tensor *betas = ggml_reshape(context, project(b, normed, STATE_HEADS), decays);
    betas = step(b, ggml_sigmoid(context, betas));

    struct ggml_tensor *states = cache(b, F32, (int64_t)STATE_SIZE * WIDTH, STATE_SLOTS);
    struct ggml_tensor *state = step(b, ggml_get_rows(context, states, sequences.slots));
    state = ggml_reshape_4d(context, state, STATE_SIZE, STATE_SIZE, STATE_HEADS, count);
    struct ggml_tensor *result =
        step(b, ggml_gated_delta_net(context, queries, keys, values, decays, betas, state, 1));
    if (!one_in(b, 6)) {
        const size_t row = states->nb[1], output_bytes = ggml_nelements(values) * sizeof(float);
        expand(b, ggml_cpy(context, ggml_view_2d(context, result, states->ne[0], count, row, output_bytes),
                           ggml_view_2d(context, states, states->ne[0], count, row, 0)));
    }
    struct ggml_tensor *outputs = ggml_view_3d(context, result, STATE_SIZE, STATE_HEADS, b->tokens,
                                               STATE_SIZE * sizeof(float), WIDTH * sizeof(float), 0);
    struct ggml_tensor *gate = ggml_reshape(context, project(b, normed, WIDTH), outputs);
    outputs = gated(b, with_gain(b, rms_norm(b, outputs)), gate);
    return join(b, linear(b, ggml_reshape_2d(context, outputs, WIDTH, b->tokens)), x);
}

static struct ggml_tensor *mamba2(struct builder *b, struct ggml_tensor *x) {
    struct ggml_context *context = b->context;
    const int64_t count = one_in(b, 4) && b->tokens % 2 == 0 ? 2 : 1, floats = (int64_t)STATE_SIZE * WIDTH;
    const struct sequences sequences = {count, b->tokens / count,
                                        indices(b, GGML_TYPE_I32, count, 1, STATE_SLOTS)};
    struct ggml_tensor *normed = norm(b, x);
    struct ggml_tensor *channels = convolve(b, project(b, normed, 3 * (int64_t)WIDTH), &sequences, true);
    struct ggml_tensor *values = state_heads(b, channels, 0), *states = cache(b, F32, floats, STATE_SLOTS);
    struct ggml_tensor *steps =
        ggml_reshape_3d(context, project(b, normed, STATE_HEADS), STATE_HEADS, sequences.tokens, count);
    steps = with_bias(b, step(b, ggml_cont(context, steps)));
    struct ggml_tensor *result = step(
        b, ggml_ssm_scan(context,
                         ggml_reshape_4d(context, states, STATE_SIZE, STATE_SIZE, STATE_HEADS, STATE_SLOTS),
                         values, steps, fixed(b, 1, STATE_HEADS, -1, -0.1F), state_heads(b, channels, 1),
                         state_heads(b, channels, 2), sequences.slots, 1));
    expand(b, ggml_cpy(context,
                       ggml_view_2d(context, result, floats, count, states->nb[1],
                                    ggml_nelements(values) * sizeof(float)),
                       ggml_view_2d(context, states, floats, count, states->nb[1], 0)));
    struct ggml_tensor *y = ggml_reshape_4d(context, ggml_view_1d(context, result, ggml_nelements(values), 0),
                                            STATE_SIZE, STATE_HEADS, sequences.tokens, count);
    y = step(b, ggml_add(context, y, step(b, ggml_mul(context, values, fixed(b, 1, STATE_HEADS, -1, 1)))));
    struct ggml_tensor *gate =
        step(b, ggml_cont(context, ggml_reshape(context, project(b, normed, WIDTH), y)));
    y = one_in(b, 4) ? y : step(b, ggml_swiglu_split(context, gate, y));
    return join(b, linear(b, norm(b, ggml_reshape_2d(context, y, WIDTH, b->tokens))), x);
}

// The gates of a hyper-connection site: part 0 of its mixes for PRE, and part 1 for POST.
static struct ggml_tensor *stream_gates(struct builder *b, struct ggml_tensor *mixes, size_t part) {
    struct ggml_context *context = b->context;
    const size_t offset = part * STREAMS * sizeof(float);
    struct ggml_tensor *scale = ggml_view_1d(context, fixed(b, 3, 1, 0.5F, 1), 1, part * sizeof(float));
    struct ggml_tensor *biases = ggml_view_1d(context, fixed(b, MIXES, 1, -1, 1), STREAMS, offset);
    struct ggml_tensor *logits = ggml_view_2d(context, mixes, STREAMS, b->tokens, mixes->nb[1], offset);
    logits = step(b, ggml_add(context, step(b, ggml_mul(context, logits, scale)), biases));
    return step(b, ggml_scale_bias(context, step(b, ggml_sigmoid(context, logits)), part ? 2 : 1, 1e-6F));
}

// DeepSeek-V4's head, whose PRE is spelt out.
static struct ggml_tensor *hyper_head(struct builder *b, struct ggml_tensor *streams) {
    struct ggml_context *context = b->context;
    struct ggml_tensor *rows = ggml_reshape_2d(context, streams, (int64_t)STREAMS * WIDTH, b->tokens);
    struct ggml_tensor *weights =
        step(b, ggml_mul(context, project_f32(b, rms_norm(b, rows), STREAMS), fixed(b, 1, 1, 0.5F, 1)));
    weights =
        step(b, ggml_sigmoid(context, step(b, ggml_add(context, weights, fixed(b, STREAMS, 1, -1, 1)))));
    weights = step(b, ggml_scale_bias(context, weights, 1, 1e-6F));
    struct ggml_tensor *sum = NULL;
    for (size_t i = 0; i < STREAMS; i++) {
        struct ggml_tensor *stream =
            ggml_view_2d(context, streams, WIDTH, b->tokens, streams->nb[2], i * streams->nb[1]);
        struct ggml_tensor *weight =
            ggml_view_2d(context, weights, 1, b->tokens, weights->nb[1], i * sizeof(float));
        struct ggml_tensor *term = step(b, ggml_mul(context, stream, weight));
        sum = sum ? step(b, ggml_add(context, sum, term)) : term;
    }
    return sum;
}

static struct ggml_tensor *hyper_connections(struct builder *b, struct ggml_tensor *x) {
    struct ggml_context *context = b->context;
    struct ggml_tensor *streams = ggml_reshape_3d(context, x, WIDTH, 1, b->tokens);
    streams = step(b, ggml_repeat_4d(context, streams, WIDTH, STREAMS, b->tokens, 1));
    for (int sites = 1 + choice(b, 2); sites > 0; sites--) {
        struct ggml_tensor *rows = ggml_reshape_2d(context, streams, (int64_t)STREAMS * WIDTH, b->tokens);
        struct ggml_tensor *mixes = project_f32(b, rms_norm(b, rows), MIXES);
        struct ggml_tensor *collapsed =
            step(b, ggml_dsv4_hc_pre(context, streams, stream_gates(b, mixes, 0)));
        struct ggml_tensor *update = linear(b, norm(b, collapsed));
        struct ggml_tensor *gates = stream_gates(b, mixes, 1);
        struct ggml_tensor *scales = fixed(b, 3, 1, 0.5F, 1), *biases = fixed(b, MIXES, 1, -1, 1);
        struct ggml_tensor *mixing = step(b, ggml_dsv4_hc_comb(context, mixes, scales, biases, 1e-6F, 4));
        streams = step(b, ggml_dsv4_hc_post(context, update, streams, gates, mixing));
    }
    if (!one_in(b, 4)) {
        return hyper_head(b, streams);
    }
    const size_t offset = choice(b, STREAMS) * streams->nb[1];
    return step(b,
                ggml_cont(context, ggml_view_2d(context, streams, WIDTH, b->tokens, streams->nb[2], offset)));
}

// The entries [entries, channels, tokens] that DeepSeek-V4's compressor pools: a token's row in quarters, or
// the same from the two halves of rows that are twice as wide.
static struct ggml_tensor *pooled_entries(struct builder *b, struct ggml_tensor *x, bool from_halves) {
    struct ggml_context *context = b->context;
    const int64_t channels = WIDTH / 4;
    struct ggml_tensor *entries = ggml_reshape_3d(context, x, channels, 4, b->tokens), *halves[2];
    if (from_halves) {
        for (size_t i = 0; i < COUNT_OF(halves); i++) {
            const size_t bytes = channels * sizeof(float);
            halves[i] = step(b, ggml_cont(context, ggml_view_2d(context, x, channels, 2 * b->tokens,
                                                                2 * bytes, i * bytes)));
            halves[i] = ggml_reshape_3d(context, halves[i], channels, 2, b->tokens);
        }
        entries = step(b, ggml_concat(context, halves[0], halves[1], 1));
    }
    return step(b, ggml_cont(context, ggml_permute(context, entries, 1, 0, 2, 3)));
}

// As many rows as there are tokens, from among a cache's, the tokens' own and perhaps one of zeros.
static struct ggml_tensor *gathered(struct builder *b, struct ggml_tensor *x) {
    struct ggml_context *context = b->context;
    struct ggml_tensor *table = step(b, ggml_concat(context, cache(b, F32, WIDTH, STATE_SLOTS), x, 1));
    if (one_in(b, 2)) {
        struct ggml_tensor *zeros = step(b, ggml_scale(context, ggml_view_1d(context, table, WIDTH, 0), 0));
        table = step(b, ggml_concat(context, table, zeros, 1));
    }
    return step(b, ggml_get_rows(context, table, indices(b, GGML_TYPE_I32, b->tokens, 1, (int)table->ne[1])));
}

static struct ggml_tensor *compressor(struct builder *b, struct ggml_tensor *x) {
    struct ggml_context *context = b->context;
    const bool from_halves = one_in(b, 2);
    struct ggml_tensor *normed = norm(b, x);
    struct ggml_tensor *values = pooled_entries(b, gathered(b, linear(b, normed)), from_halves);
    struct ggml_tensor *scores = pooled_entries(b, linear(b, normed), from_halves);
    struct ggml_tensor *pooled = step(b, ggml_mul(context, values, step(b, ggml_soft_max(context, scores))));
    pooled = ggml_permute(context, step(b, ggml_sum_rows(context, pooled)), 1, 0, 2, 3);
    pooled = step(b, ggml_cont(context, pooled));
    return step(b, ggml_add(context, x, ggml_reshape_2d(context, pooled, WIDTH / 4, b->tokens)));
}

// A CONT after a permutation that keeps the bytes in order, or after one that does so only for one token.
static struct ggml_tensor *permuted_projection(struct builder *b, struct ggml_tensor *x) {
    const int64_t parts = 1 + choice(b, 2);
    struct ggml_tensor *y =
        ggml_reshape_3d(b->context, project(b, norm(b, x), WIDTH), WIDTH / parts, parts, b->tokens);
    y = step(b, ggml_cont_2d(b->context, ggml_permute(b->context, y, 0, 2, 1, 3), WIDTH, b->tokens));
    return sum(b, y, x);
}

// The tokens are the places of a line, and the hidden states its channels. The convolution is an op, or
// spelled out.
static struct ggml_tensor *line_convolution(struct builder *b, struct ggml_tensor *x) {
    struct ggml_context *context = b->context;
    struct ggml_tensor *line = step(b, ggml_cont(context, ggml_transpose(context, norm(b, x))));
    struct ggml_tensor *filters = typed_matrix(b, F32, 3LL * WIDTH, WIDTH, 1), *sums = NULL;
    struct ggml_tensor *kernel = ggml_reshape_4d(context, filters, 3, 1, WIDTH, WIDTH);
    line = ggml_reshape_3d(context, line, b->tokens, 1, WIDTH);
    if (one_in(b, 2)) {
        sums = step(b, ggml_conv_2d_direct(context, kernel, line, 1, 1, 1, 0, 1, 1));
    } else {
        struct ggml_tensor *patches =
            step(b, ggml_im2col(context, kernel, line, 1, 1, 1, 0, 1, 1, true, F32));
        sums = step(b, ggml_cont(context, step(b, ggml_mul_mat(context, patches, filters))));
    }
    sums = ggml_reshape_2d(context, sums, b->tokens, WIDTH);
    if (!one_in(b, 3)) {
        sums = step(b, ggml_gelu(context, step(b, ggml_add(context, sums, fixed(b, 1, WIDTH, -0.5F, 0.5F)))));
    }
    return sum(b, step(b, ggml_cont(context, ggml_transpose(context, sums))), x);
}

static struct ggml_tensor *half_of(struct builder *b, struct ggml_tensor *x) {
    const size_t column = choice(b, WIDTH / 2 + 1);
    return ggml_view_2d(b->context, x, WIDTH / 2, b->tokens, x->nb[1], column * sizeof(float));
}

// `target` and `source` lie apart.
static struct ggml_tensor *tangle_once(struct builder *b, struct ggml_tensor *target,
                                       struct ggml_tensor *source) {
    struct ggml_context *context = b->context;
    struct ggml_tensor *left = half_of(b, target);
    struct ggml_tensor *right = half_of(b, source);
    switch (choice(b, 9)) {
    case 0: return step(b, ggml_add_inplace(context, target, source));
    case 1: return step(b, ggml_rms_norm_inplace(context, target, EPSILON));
    case 2: // A gate without a bound would multiply the rounding errors of one step by those of the next.
        return step(b, ggml_mul(context, target, step(b, ggml_sigmoid(context, source))));
    case 3: return step(b, ggml_concat(context, left, right, 0));
    case 4: return step(b, ggml_cont_2d(context, ggml_transpose(context, source), WIDTH, b->tokens));
    case 5: expand(b, ggml_cpy(context, right, left)); return target;
    case 6: return norm(b, source);
    default: return project(b, source, WIDTH);
    }
}

// No model's block: three tensors that random nodes read, replace and overwrite in any order.
static struct ggml_tensor *tangle(struct builder *b, struct ggml_tensor *x) {
    struct ggml_tensor *pool[3];
    for (size_t i = 0; i < COUNT_OF(pool); i++) {
        pool[i] = norm(b, x);
    }
    for (int steps = 0; steps < 12; steps++) {
        const int target = choice(b, 3);
        pool[target] = tangle_once(b, pool[target], pool[(target + 1 + choice(b, 2)) % 3]);
    }
    return sum(b, sum(b, pool[0], pool[1]), pool[2]);
}

static struct ggml_tensor *visit_cpu(struct builder *b, struct ggml_tensor *x) {
    return sum(b, linear(b, expand(b, copy_on_cpu(b, norm(b, x)))), x);
}

void model_build(const struct model *model, int64_t tokens, struct model_graph *graph) {
    static block *const blocks[] = {feed_forward,       feed_forward,       attention, attention,
                                    mixture_of_experts, mixture_of_experts, delta_net, delta_net,
                                    hyper_connections,  compressor,         tangle,    permuted_projection,
                                    visit_cpu,          line_convolution,   mamba2,    mamba2};
    static const int disturbed_percents[] = {0, 3, 10, 25};
    const size_t bytes =
        2 * ggml_tensor_overhead() * MODEL_MOST_NODES + ggml_graph_overhead_custom(MODEL_MOST_NODES, false);
    *graph = (struct model_graph){.context = ggml_init((struct ggml_init_params){bytes, NULL, true})};
    graph->graph = ggml_new_graph_custom(graph->context, MODEL_MOST_NODES, false);
    struct builder b = {model, graph, graph->context, tokens, .random = hash_mix(model->seed, 1)};
    b.disturbed_percent = RANDOM_ITEM(&b.random, disturbed_percents);

    struct ggml_tensor *x = with_gain(&b, new_input(&b, (struct description){F32, {WIDTH, tokens}, -2, 2}));
    for (int count = 2 + choice(&b, 3); count > 0; count--) {
        x = RANDOM_ITEM(&b.random, blocks)(&b, x);
        if (one_in(&b, 2)) {
            add_late_readers(&b);
        }
    }
    add_output(&b, one_in(&b, 2) ? project(&b, norm(&b, x), WIDTH) : x);
    add_late_readers(&b);
    for (int i = 0; i < ggml_graph_n_nodes(graph->graph); i++) {
        ggml_format_name(ggml_graph_node(graph->graph, i), "%d", i);
    }
}
