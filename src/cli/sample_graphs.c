#include "cli/sample_graphs.h"

#include "kernel/op.h"

#define WIDTH 2048
#define HIDDEN 512
#define EXPERTS 32
#define USED_EXPERTS 8
#define HEADS 16
#define HEAD_SIZE 64
#define CELLS 8192
#define VOCABULARY 50000
#define STREAMS 4
#define SPARSE_CELLS_WORD 4

static struct ggml_tensor *floats(struct ggml_context *context, int64_t ne0, int64_t ne1, int64_t ne2) {
    return ggml_new_tensor_3d(context, GGML_TYPE_F32, ne0, ne1, ne2);
}

static struct ggml_tensor *integers(struct ggml_context *context, int64_t ne0, int64_t ne1) {
    return ggml_new_tensor_2d(context, GGML_TYPE_I32, ne0, ne1);
}

// Dense without ids.
static struct ggml_tensor *project(struct ggml_context *context, enum ggml_type type,
                                   struct ggml_tensor *input, int64_t rows, struct ggml_tensor *ids) {
    struct ggml_tensor *weights = ggml_new_tensor_3d(context, type, input->ne[0], rows, ids ? EXPERTS : 1);
    return ids ? ggml_mul_mat_id(context, weights, input, ids) : ggml_mul_mat(context, weights, input);
}

struct ggml_tensor *graph_matmul(struct ggml_context *context, struct sample_matmul matmul) {
    struct ggml_tensor *result =
        matmul.is_routed
            ? project(context, matmul.type, floats(context, WIDTH, 1, matmul.tokens), HIDDEN,
                      integers(context, USED_EXPERTS, matmul.tokens))
            : project(context, matmul.type, floats(context, WIDTH, matmul.tokens, 1), HIDDEN, NULL);
    if (matmul.is_exact) {
        result->op_params[3] = PRECISION_F32; // as ggml_prec_set_src, which llama.cpp v0.4.0 lacks
    }
    return result;
}

static struct ggml_tensor *normalise(struct ggml_context *context, struct ggml_tensor *input) {
    return ggml_mul(context, ggml_rms_norm(context, input, 1e-6F), floats(context, input->ne[0], 1, 1));
}

static struct ggml_tensor *gated_block(struct ggml_context *context, enum ggml_type type,
                                       struct ggml_tensor *input, struct ggml_tensor *ids) {
    struct ggml_tensor *gates = project(context, type, input, HIDDEN, ids);
    struct ggml_tensor *hidden =
        ggml_swiglu_split(context, gates, project(context, type, input, HIDDEN, ids));
    return project(context, type, hidden, WIDTH, ids);
}

struct ggml_tensor *graph_feed_forward(struct ggml_context *context, enum ggml_type type, int64_t tokens) {
    struct ggml_tensor *input = floats(context, WIDTH, tokens, 1);
    return ggml_add(context, gated_block(context, type, normalise(context, input), NULL), input);
}

struct ggml_tensor *graph_experts(struct ggml_context *context, enum ggml_type type, int64_t tokens) {
    struct ggml_tensor *scores = ggml_soft_max(context, floats(context, EXPERTS, tokens, 1));
    struct ggml_tensor *ids = ggml_argsort_top_k(context, scores, USED_EXPERTS);
    struct ggml_tensor *weights =
        ggml_get_rows(context, ggml_reshape_3d(context, scores, 1, EXPERTS, tokens), ids);
    struct ggml_tensor *outputs =
        ggml_mul(context, gated_block(context, type, floats(context, WIDTH, 1, tokens), ids), weights);
    struct ggml_tensor *sum = NULL;
    for (int64_t slot = 0; slot < USED_EXPERTS; slot++) {
        struct ggml_tensor *term =
            ggml_view_2d(context, outputs, WIDTH, tokens, outputs->nb[2], slot * outputs->nb[1]);
        sum = sum ? ggml_add(context, sum, term) : term;
    }
    return ggml_add(context, sum, floats(context, WIDTH, tokens, 1));
}

struct ggml_tensor *graph_gated_projection(struct ggml_context *context, enum ggml_type type,
                                           int64_t tokens) {
    struct ggml_tensor *gated =
        ggml_mul(context, floats(context, WIDTH, tokens, 1), floats(context, WIDTH, tokens, 1));
    return project(context, type, ggml_sqr(context, ggml_relu(context, gated)), WIDTH, NULL);
}

struct ggml_tensor *graph_attention(struct ggml_context *context, struct sample_attention attention) {
    const struct sample_attention *a = &attention;
    struct ggml_tensor *result =
        ggml_flash_attn_ext(context, floats(context, a->key_width, a->tokens, a->heads),
                            ggml_new_tensor_3d(context, a->type, a->key_width, a->cells, a->key_heads),
                            ggml_new_tensor_3d(context, a->type, a->value_width, a->cells, a->key_heads),
                            ggml_new_tensor_2d(context, GGML_TYPE_F16, a->cells, a->tokens), 1, 0, 0);
    result->op_params[SPARSE_CELLS_WORD] = a->sparse_cells;
    return result;
}

struct ggml_tensor *graph_delta_net(struct ggml_context *context, int64_t head_size, bool per_channel,
                                    int64_t tokens) {
    struct ggml_tensor *vectors = floats(context, head_size, HEADS, tokens);
    struct ggml_tensor *gates = floats(context, per_channel ? head_size : 1, HEADS, tokens);
    return ggml_gated_delta_net(context, vectors, vectors, vectors, gates, floats(context, 1, HEADS, tokens),
                                floats(context, head_size, head_size, HEADS), 1);
}

struct ggml_tensor *graph_indexer(struct ggml_context *context, enum ggml_type type, int64_t tokens) {
    const int64_t depth = 128;
    return ggml_lightning_indexer(
        context, floats(context, depth, 64, tokens), ggml_new_tensor_3d(context, type, depth, 1, CELLS),
        floats(context, 64, tokens, 1), ggml_new_tensor_2d(context, GGML_TYPE_F16, CELLS, tokens));
}

struct ggml_tensor *graph_keys_into_cache(struct ggml_context *context, enum ggml_type type, int64_t tokens) {
    struct ggml_tensor *keys = normalise(context, floats(context, HEAD_SIZE, HEADS, tokens));
    keys = ggml_rope(context, keys, integers(context, tokens, 1), HEAD_SIZE, GGML_ROPE_TYPE_NEOX);
    keys = ggml_reshape_2d(context, keys, keys->ne[0] * HEADS, tokens);
    return ggml_set_rows(context, ggml_new_tensor_2d(context, type, keys->ne[0], CELLS), keys,
                         ggml_new_tensor_1d(context, GGML_TYPE_I64, tokens));
}

struct ggml_tensor *graph_embeddings(struct ggml_context *context, enum ggml_type type, int64_t tokens) {
    return ggml_get_rows(context, ggml_new_tensor_2d(context, type, WIDTH, VOCABULARY),
                         integers(context, tokens, 1));
}

static struct ggml_tensor *layer_norm(struct ggml_context *context, int64_t tokens) {
    return ggml_gelu(context, ggml_norm(context, floats(context, WIDTH, tokens, 1), 1e-6F));
}

static struct ggml_tensor *hadamard(struct ggml_context *context, int64_t tokens) {
    struct ggml_tensor *result =
        project(context, GGML_TYPE_F32, floats(context, HEAD_SIZE, HEADS * tokens, 1), HEAD_SIZE, NULL);
    ggml_mul_mat_set_hint(result, GGML_HINT_SRC0_IS_HADAMARD);
    return result;
}

static struct ggml_tensor *experts_of_f16(struct ggml_context *context, int64_t tokens) {
    return graph_experts(context, GGML_TYPE_F16, tokens);
}

static struct ggml_tensor *masked_soft_max(struct ggml_context *context, int64_t tokens) {
    struct ggml_tensor *scores =
        ggml_soft_max_ext(context, floats(context, CELLS, tokens, 2),
                          ggml_new_tensor_2d(context, GGML_TYPE_F16, CELLS, tokens), 1, 0);
    return ggml_sum_rows(context, ggml_cont(context, ggml_transpose(context, scores)));
}

static struct ggml_tensor *greedy_sampler(struct ggml_context *context, int64_t tokens) {
    return ggml_argmax(context, ggml_cumsum(context, floats(context, VOCABULARY, tokens, 1)));
}

static struct ggml_tensor *sort(struct ggml_context *context, int64_t tokens) {
    return ggml_argsort(context, floats(context, VOCABULARY, tokens, 1), GGML_SORT_ORDER_DESC);
}

static struct ggml_tensor *top_k(struct ggml_context *context, int64_t tokens) {
    return ggml_top_k(context, floats(context, VOCABULARY, tokens, 1), 40);
}

static struct ggml_tensor *convolution(struct ggml_context *context, int64_t tokens) {
    return ggml_silu(
        context, ggml_ssm_conv(context, floats(context, 3 + tokens, WIDTH, 1), floats(context, 4, WIDTH, 1)));
}

static struct ggml_tensor *mamba(struct ggml_context *context, int64_t tokens) {
    struct ggml_tensor *keys = floats(context, 128, 1, tokens);
    return ggml_ssm_scan(context, floats(context, 128, HEAD_SIZE, HEADS),
                         floats(context, HEAD_SIZE, HEADS, tokens), floats(context, HEADS, tokens, 1),
                         floats(context, 1, HEADS, 1), keys, keys, integers(context, 1, 1), 1);
}

// A token for each of two sequences, whose states stay in their cache.
static struct ggml_tensor *mamba_step(struct ggml_context *context, int64_t tokens) {
    (void)tokens;
    const int64_t sequences = 2, state = 128;
    struct ggml_tensor *cache =
        ggml_new_tensor_4d(context, GGML_TYPE_F32, state, HEAD_SIZE, HEADS, sequences);
    struct ggml_tensor *values = ggml_new_tensor_4d(context, GGML_TYPE_F32, HEAD_SIZE, HEADS, 1, sequences);
    struct ggml_tensor *keys = ggml_new_tensor_4d(context, GGML_TYPE_F32, state, 1, 1, sequences);
    struct ggml_tensor *steps =
        ggml_add(context, floats(context, HEADS, 1, sequences), floats(context, HEADS, 1, 1));
    struct ggml_tensor *scan = ggml_ssm_scan(context, cache, values, steps, floats(context, 1, HEADS, 1),
                                             keys, keys, integers(context, sequences, 1), 1);
    struct ggml_tensor *outputs =
        ggml_reshape(context, ggml_view_1d(context, scan, ggml_nelements(values), 0), values);
    struct ggml_tensor *kept =
        ggml_cpy(context, ggml_view_1d(context, scan, ggml_nelements(cache), ggml_nbytes(values)), cache);
    outputs = ggml_add(context, outputs, ggml_mul(context, values, floats(context, 1, HEADS, 1)));
    return ggml_add(context, ggml_sum(context, outputs), ggml_sum(context, kept));
}

static struct ggml_tensor *gather(struct ggml_context *context, int64_t tokens) {
    return ggml_get_rows(
        context, ggml_concat(context, floats(context, WIDTH, 8, 1), floats(context, WIDTH, tokens, 1), 1),
        integers(context, tokens, 1));
}

static struct ggml_tensor *rwkv(struct ggml_context *context, int64_t tokens) {
    struct ggml_tensor *x = floats(context, HEAD_SIZE, HEADS, tokens);
    return ggml_rwkv_wkv7(context, x, x, x, x, x, x, floats(context, x->ne[0] * HEAD_SIZE * HEADS, 1, 1));
}

static struct ggml_tensor *hyper_connection(struct ggml_context *context, int64_t tokens) {
    struct ggml_tensor *streams = floats(context, WIDTH, STREAMS, tokens);
    struct ggml_tensor *gates = floats(context, STREAMS, tokens, 1);
    struct ggml_tensor *mixes =
        ggml_dsv4_hc_comb(context, floats(context, 24, tokens, 1), floats(context, 3, 1, 1),
                          floats(context, 24, 1, 1), 1e-6F, 20);
    return ggml_dsv4_hc_post(context, ggml_dsv4_hc_pre(context, streams, gates), streams, gates, mixes);
}

static struct ggml_tensor *triangular_solve(struct ggml_context *context, int64_t tokens) {
    struct ggml_tensor *x = floats(context, HEAD_SIZE, HEAD_SIZE, tokens);
    struct ggml_tensor *lower = ggml_tri(context, ggml_out_prod(context, x, x), GGML_TRI_TYPE_LOWER_DIAG);
    return ggml_solve_tri(context, lower, x, true, true, false);
}

// A small batch converts its input to int8, and a prompt to f16.
static struct ggml_tensor *gated_batch(struct ggml_context *context, int64_t tokens) {
    return graph_gated_projection(context, GGML_TYPE_Q8_0, 4 * tokens);
}

static struct ggml_tensor *encoder_block(struct ggml_context *context, int64_t tokens) {
    struct ggml_tensor *x = floats(context, WIDTH, tokens, 1), *row = floats(context, WIDTH, 1, 1);
    struct ggml_tensor *normed = ggml_add(context, ggml_mul(context, ggml_norm(context, x, 1e-5F), row), row);
    struct ggml_tensor *up = ggml_add(context, project(context, GGML_TYPE_F16, normed, WIDTH, NULL), row);
    up = project(context, GGML_TYPE_F16, ggml_gelu_erf(context, up), WIDTH, NULL);
    return ggml_add(context, ggml_add(context, up, row), x);
}

static struct ggml_tensor *depthwise(struct ggml_context *context, int64_t side) {
    struct ggml_tensor *x = floats(context, side, side, HEAD_SIZE);
    for (int taps = 3; taps <= 7; taps += 4) {
        struct ggml_tensor *kernel = ggml_new_tensor_4d(context, GGML_TYPE_F16, taps, taps, 1, HEAD_SIZE);
        x = ggml_conv_2d_dw_direct(context, kernel, x, 2, 2, taps / 2, taps / 2, 1, 1);
    }
    return x;
}

static struct ggml_tensor *narrow_quantisation(struct ggml_context *context, int64_t tokens) {
    return ggml_cast(context, floats(context, WIDTH, tokens, 1), GGML_TYPE_Q1_0);
}

struct ggml_tensor *graph_image_convolution(struct ggml_context *context, enum ggml_type type, int channels,
                                            int padding) {
    struct ggml_tensor *kernel = ggml_new_tensor_4d(context, type, 3, 3, channels, HIDDEN);
    struct ggml_tensor *sums =
        ggml_conv_2d_direct(context, kernel, floats(context, 64, 64, channels), 1, 1, padding, padding, 1, 1);
    return ggml_gelu(context, ggml_add(context, sums, floats(context, 1, 1, HIDDEN)));
}

const struct sample_graph sample_graphs[] = {{"layer norm", layer_norm},
                                             {"encoder block", encoder_block},
                                             {"depthwise convolution", depthwise},
                                             {"quantisation to one bit", narrow_quantisation},
                                             {"Hadamard transform", hadamard},
                                             {"gated projection", gated_batch},
                                             {"mixture of experts", experts_of_f16},
                                             {"masked softmax", masked_soft_max},
                                             {"greedy sampler", greedy_sampler},
                                             {"sort", sort},
                                             {"top k", top_k},
                                             {"convolution", convolution},
                                             {"Mamba", mamba},
                                             {"Mamba step", mamba_step},
                                             {"RWKV", rwkv},
                                             {"gather", gather},
                                             {"hyper-connection", hyper_connection},
                                             {"triangular solve", triangular_solve},
                                             {0}};
