// What a lowering does not read, it must decline: a mode that ggml adds later is never computed as the old
// one.
#include "ops/table.h"
#include "plugin/modes.h"
#include "support/compare.h"

#define BIT(index) (1U << (index))
#define FIRST(count) (BIT(count) - 1)

struct sample {
    struct ggml_tensor *node;
    uint32_t words;            // the op_params that mean something in this mode
    uint32_t optional_sources; // empty in this node, yet part of the op
};

static struct ggml_context *context;
static struct sample samples[128];
static size_t sample_count;

static struct ggml_tensor *tensor_of(enum ggml_type type, int64_t ne0, int64_t ne1, int64_t ne2,
                                     int64_t ne3) {
    return ggml_new_tensor_4d(context, type, ne0, ne1, ne2, ne3);
}

static struct ggml_tensor *floats(int64_t ne0, int64_t ne1, int64_t ne2) {
    return tensor_of(GGML_TYPE_F32, ne0, ne1, ne2, 1);
}

static struct ggml_tensor *integers(int64_t ne0, int64_t ne1) {
    return tensor_of(GGML_TYPE_I32, ne0, ne1, 1, 1);
}

static struct sample *add(struct ggml_tensor *node, uint32_t words) {
    GGML_ASSERT(sample_count < COUNT_OF(samples));
    samples[sample_count] = (struct sample){node, words};
    return &samples[sample_count++];
}

static void add_elementwise_samples(struct ggml_tensor *x) {
    add(ggml_add(context, x, x), 0);
    add(ggml_sub(context, x, x), 0);
    add(ggml_mul(context, x, x), 0);
    add(ggml_div(context, x, x), 0);
    add(ggml_silu(context, x), FIRST(1));
    add(ggml_xielu(context, x, 1, 1, 1, 1), FIRST(5));
    add(ggml_scale(context, x, 2), FIRST(2));
    add(ggml_clamp(context, x, 0, 1), FIRST(2));
    add(ggml_sqr(context, x), 0);
    add(ggml_sqrt(context, x), 0);
    add(ggml_log(context, x), 0);
    add(ggml_sin(context, x), 0);
    add(ggml_cos(context, x), 0);
    add(ggml_leaky_relu(context, x, 0.1F, false), FIRST(1));
    add(ggml_fill(context, x, 1), FIRST(1));
    add(ggml_swiglu(context, x), FIRST(2))->optional_sources = BIT(1);
    add(ggml_swiglu_oai(context, x, x, 1, 7), FIRST(4));
    add(ggml_swiglu_clamp(context, x, x, 7), FIRST(2) | BIT(3));
}

static void add_row_samples(struct ggml_tensor *x) {
    add(ggml_norm(context, x, 1e-5F), FIRST(1));
    add(ggml_rms_norm(context, x, 1e-5F), FIRST(1));
    add(ggml_l2_norm(context, x, 1e-5F), FIRST(1));
    add(ggml_soft_max(context, x), FIRST(2))->optional_sources = BIT(1) | BIT(2);
    add(ggml_sum_rows(context, x), 0);
    add(ggml_mean(context, x), 0);
    add(ggml_cumsum(context, x), 0);
    add(ggml_argmax(context, floats(64, 4, 1)), 0);
    add(ggml_group_norm(context, x, 2, 1e-5F), FIRST(2));
    add(ggml_sum(context, x), 0);
    add(ggml_argsort(context, x, GGML_SORT_ORDER_DESC), FIRST(1));
    add(ggml_top_k(context, x, 2), 0);

    const uint32_t plain = BIT(1) | BIT(2) | (FIRST(11) - FIRST(4)) | BIT(15),
                   sectioned = FIRST(15) - FIRST(11);
    int sections[GGML_MROPE_SECTIONS] = {4, 4, 4};
    struct ggml_tensor *factors = floats(32, 1, 1), *positions = integers(x->ne[2], 1);
    add(ggml_rope(context, x, positions, 64, GGML_ROPE_TYPE_NEOX), plain)->optional_sources = BIT(2);
    add(ggml_rope_ext_back(context, x, positions, factors, 64, 0, 0, 1e4F, 1, 0, 1, 0, 0), plain);
    add(ggml_rope_multi(context, x, integers(4 * x->ne[2], 1), factors, 64, sections, GGML_ROPE_TYPE_IMROPE,
                        0, 1e4F, 1, 0, 1, 0, 0),
        plain | sectioned);
}

static void add_moving_samples(struct ggml_tensor *x) {
    add(ggml_cpy(context, x, ggml_dup_tensor(context, x)), 0);
    add(ggml_cont(context, x), 0);
    add(ggml_dup(context, x), 0);
    add(ggml_repeat(context, floats(1, 1, 1), x), 0);
    add(ggml_concat(context, x, x, 1), FIRST(1));
    add(ggml_set_rows(context, ggml_dup_tensor(context, x), x, integers(x->ne[1], 1)), 0);
    add(ggml_get_rows(context, floats(64, 8, 1), integers(3, 1)), 0);
    add(ggml_add_id(context, x, floats(x->ne[0], 8, 1), integers(x->ne[1], x->ne[2])), 0);
    add(ggml_acc(context, x, floats(4, 1, 1), x->nb[1], x->nb[2], x->nb[3], 0), FIRST(5));
    add(ggml_set(context, x, floats(4, 1, 1), x->nb[1], x->nb[2], x->nb[3], 0), FIRST(5));
}

static void add_model_samples(struct ggml_tensor *x) {
    struct ggml_tensor *cache = tensor_of(GGML_TYPE_F16, 64, 256, x->ne[2], 1);
    struct ggml_tensor *gate = floats(1, x->ne[1], x->ne[2]);
    add(ggml_mul_mat(context, floats(64, 8, 1), x), FIRST(2) | BIT(3));
    add(ggml_mul_mat_id(context, floats(64, 8, 6), x, integers(x->ne[1], x->ne[2])), BIT(0) | BIT(3));
    add(ggml_flash_attn_ext(context, x, cache, cache, NULL, 1, 0, 0), FIRST(5))->optional_sources =
        BIT(3) | BIT(4) | (HOST_HAS_NEWER_MODES ? BIT(5) : 0);
    add(ggml_ssm_conv(context, floats(5, 64, 1), floats(4, 64, 1)), 0);
    add(ggml_gated_delta_net(context, x, x, x, gate, gate, floats(64, 64, x->ne[1]), 1), FIRST(1));
}

static void add_hyper_connection_samples(struct ggml_tensor *x) {
    struct ggml_tensor *gates = floats(x->ne[1], x->ne[2], 1), *update = floats(x->ne[0], x->ne[2], 1);
    add(ggml_dsv4_hc_comb(context, floats(24, 2, 1), floats(3, 1, 1), floats(24, 1, 1), 1e-6F, 20), FIRST(2));
    add(ggml_dsv4_hc_pre(context, x, gates), HOST_HAS_NEWER_MODES ? FIRST(1) : 0);
    add(ggml_dsv4_hc_post(context, update, x, gates, floats(x->ne[1], x->ne[1], x->ne[2])), 0);
    if (HOST_HAS_NEWER_MODES) {
        add(ggml_dsv4_hc_pre_gated(context, x, x, 1), FIRST(2));
        add(ggml_dsv4_hc_post(context, update, x, gates, NULL), 0)->optional_sources = BIT(3);
    }
}

static void add_indexer_samples(struct ggml_tensor *x) {
    struct ggml_tensor *mask = tensor_of(GGML_TYPE_F16, 256, x->ne[2], 1, 1);
    add(ggml_lightning_indexer(context, x, floats(x->ne[0], 1, 256), floats(x->ne[1], x->ne[2], 1), mask), 0);
    if (HOST_HAS_NEWER_MODES) {
        add(ggml_top_k_mask(context, mask, integers(8, x->ne[2]), NULL, NULL, NULL), 0)->optional_sources =
            FIRST(5) - FIRST(2);
    }
}

static void add_recurrent_samples(struct ggml_tensor *x) {
    struct ggml_tensor *state = floats(x->ne[0] * x->ne[0] * x->ne[1], 1, 1), *keys = floats(16, 1, x->ne[2]);
    add(ggml_ssm_scan(context, floats(16, x->ne[0], x->ne[1]), x, floats(x->ne[1], x->ne[2], 1),
                      floats(1, x->ne[1], 1), keys, keys, integers(1, 1), 1),
        FIRST(1));
    add(ggml_gated_linear_attn(context, x, x, x, x, state, 1), FIRST(1));
    add(ggml_rwkv_wkv6(context, x, x, x, floats(x->ne[0], x->ne[1], 1), x, state), 0);
    add(ggml_rwkv_wkv7(context, x, x, x, x, x, x, state), 0);
}

static void add_matrix_samples(struct ggml_tensor *x) {
    struct ggml_tensor *square = floats(x->ne[1], x->ne[1], x->ne[2]);
    add(ggml_pad(context, x, 2, 2, 2, 2), BIT(8)); // other pads would not give this shape
    add(ggml_pad_reflect_1d(context, x, 2, 2), 0);
    add(ggml_roll(context, x, 1, 1, 1, 0), FIRST(4));
    add(ggml_tri(context, square, GGML_TRI_TYPE_LOWER), FIRST(1));
    add(ggml_diag(context, floats(8, 1, 2)), 0);
    add(ggml_diag_mask_inf(context, x, 0), FIRST(1));
    add(ggml_diag_mask_zero(context, x, 0), FIRST(1));
    add(ggml_arange(context, 0, 8, 1), FIRST(3));
    add(ggml_out_prod(context, x, x), 0);
    add(ggml_solve_tri(context, square, x, true, true, false), 0);
}

static void add_image_samples(struct ggml_tensor *x) {
    struct ggml_tensor *kernel = floats(3, 3, 2), *gradient = floats(62, 2, 2);
    add(ggml_im2col(context, kernel, x, 1, 1, 0, 0, 1, 1, true, GGML_TYPE_F16), FIRST(7));
    add(ggml_im2col_back(context, floats(18, 62, 2), kernel, x->ne, 1, 1, 0, 0, 1, 1, true), FIRST(7));
    add(ggml_im2col_3d(context, kernel, x, 1, 1, 1, 1, 0, 0, 0, 1, 1, 1, GGML_TYPE_F16), FIRST(10));
    add(ggml_col2im_1d(context, floats(8, 5, 1), 2, 2, 0), FIRST(3));
    add(ggml_conv_2d_direct(context, kernel, x, 1, 1, 0, 0, 1, 1), FIRST(6));
    add(ggml_conv_2d_dw_direct(context, tensor_of(GGML_TYPE_F16, 3, 3, 1, 2), x, 1, 1, 0, 0, 1, 1), FIRST(6));
    add(ggml_conv_3d_direct(context, kernel, x, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 1, 1), FIRST(12));
    add(ggml_conv_transpose_1d(context, kernel, floats(8, 2, 1), 1, 0, 1), BIT(0) | BIT(2));
    add(ggml_conv_transpose_2d_p0(context, tensor_of(GGML_TYPE_F16, 3, 3, 1, 2), x, 1), FIRST(1));
    add(ggml_pool_1d(context, x, GGML_OP_POOL_MAX, 2, 2, 0), FIRST(4));
    add(ggml_pool_2d(context, x, GGML_OP_POOL_MAX, 2, 2, 2, 2, 0, 0), FIRST(7));
    add(ggml_pool_2d_back(context, gradient, x, GGML_OP_POOL_MAX, 3, 3, 1, 1, 0, 0), FIRST(7));
    add(ggml_upscale(context, x, 2, GGML_SCALE_MODE_NEAREST), FIRST(1));
    add(ggml_timestep_embedding(context, floats(2, 1, 1), 8, 10000), FIRST(2));
}

static void add_training_samples(struct ggml_tensor *x) {
    struct ggml_tensor *scalar = floats(1, 1, 1), *weights = ggml_dup_tensor(context, x);
    ggml_set_param(weights);
    add(ggml_add(context, x, scalar), 0)->node->op = GGML_OP_ADD1;
    add(ggml_silu_back(context, x, x), 0);
    add(ggml_rms_norm_back(context, x, x, 1e-5F), FIRST(1));
    add(ggml_soft_max_ext_back(context, x, x, 1, 0), FIRST(2));
    add(ggml_repeat_back(context, x, scalar), 0);
    add(ggml_get_rows_back(context, floats(64, 3, 1), integers(3, 1), floats(64, 8, 1)), 0);
    add(ggml_cross_entropy_loss(context, x, x), 0);
    add(ggml_cross_entropy_loss_back(context, scalar, x, x), 0);
    add(ggml_count_equal(context, integers(3, 1), integers(3, 1)), 0);
    add(ggml_opt_step_sgd(context, weights, x, floats(2, 1, 1)), 0);
    add(ggml_opt_step_adamw(context, weights, x, x, x, floats(7, 1, 1)), 0);
}

// Each decline is logged with its reason.
static void discard_log(enum ggml_log_level level, const char *text, void *unused) {
    (void)level;
    (void)text;
    (void)unused;
}

static int make_samples(void **state) {
    (void)state;
    ggml_log_set(discard_log, NULL);
    context = ggml_init((struct ggml_init_params){.mem_size = MIB, .no_alloc = true});
    struct ggml_tensor *x = floats(64, 4, 2);
    add_elementwise_samples(x);
    add_row_samples(x);
    add_moving_samples(x);
    add_model_samples(x);
    add_recurrent_samples(x);
    add_matrix_samples(x);
    add_image_samples(x);
    add_training_samples(x);
    add_indexer_samples(x);
    add_hyper_connection_samples(x);
    return 0;
}

static int free_samples(void **state) {
    (void)state;
    ggml_free(context);
    return 0;
}

static bool is_accepted(const struct ggml_tensor *node) {
    return ggml_backend_supports_op(scoria_backend(), node);
}

static bool is_implemented(enum ggml_op op) {
    return table_find_op(op_named(ggml_op_name(op))) != NULL;
}

static void every_op_has_an_accepted_sample(void **state) {
    (void)state;
    for (enum ggml_op op = 0; op < GGML_OP_COUNT; op++) {
        size_t found = 0;
        for (size_t i = 0; i < sample_count; i++) {
            if (samples[i].node->op == op) {
                assert_int_equal(is_accepted(samples[i].node), is_implemented(op));
                found++;
            }
        }
        if (is_implemented(op) && !found) {
            fail_msg("%s is in the table, and needs a sample node in this test", ggml_op_name(op));
        }
    }
}

// Otherwise a node that is declined for its type would fail an RPC server's graph, and not run on the CPU.
static void every_op_and_sample_has_known_modes(void **state) {
    (void)state;
    struct error reason = {0};
    for (enum ggml_op op = 0; op < GGML_OP_COUNT; op++) {
        const struct ggml_tensor node = {.op = op};
        if (!op_is_idle(op_named(ggml_op_name(op))) && !modes_check(&node, &reason)) {
            fail_msg("%s: %s", ggml_op_name(op), reason.text);
        }
    }
    for (const struct sample *sample = samples; sample < samples + sample_count; sample++) {
        if (!modes_check(sample->node, &reason)) {
            fail_msg("%s: %s", ggml_op_desc(sample->node), reason.text);
        }
    }
}

static void an_unused_source_is_declined(void **state) {
    (void)state;
    struct ggml_tensor *strangers[] = {floats(4, 1, 1), integers(256, 1)};
    for (const struct sample *sample = samples; sample < samples + sample_count; sample++) {
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            const bool is_used = sample->node->src[slot] || sample->optional_sources & BIT(slot);
            for (size_t i = 0; !is_used && i < COUNT_OF(strangers); i++) {
                struct ggml_tensor node = *sample->node;
                node.src[slot] = strangers[i];
                if (is_accepted(&node)) {
                    fail_msg("%s accepts a source in slot %d", ggml_op_desc(&node), slot);
                }
            }
        }
    }
}

static bool accepts_word(const struct sample *sample, int word, int32_t value) {
    struct ggml_tensor node = *sample->node;
    node.op_params[word] = value;
    return is_accepted(&node);
}

static void an_unused_word_is_declined(void **state) {
    (void)state;
    for (const struct sample *sample = samples; sample < samples + sample_count; sample++) {
        for (int word = 0; word < NODE_WORDS; word++) {
            if (!(sample->words & BIT(word)) &&
                (accepts_word(sample, word, 1) || accepts_word(sample, word, INT32_MIN))) {
                fail_msg("%s accepts a value in word %d", ggml_op_desc(sample->node), word);
            }
        }
    }
}

static void an_unknown_mode_is_declined(void **state) {
    (void)state;
    static const struct {
        enum ggml_op op;
        int word;
        int32_t unknown;
    } modes[] = {{GGML_OP_UNARY, 0, GGML_UNARY_OP_COUNT},
                 {GGML_OP_GLU, 0, GGML_GLU_OP_COUNT},
                 {GGML_OP_GLU, 1, 2},
                 {GGML_OP_CONCAT, 0, GGML_MAX_DIMS},
                 {GGML_OP_ARGSORT, 0, 2},
                 {GGML_OP_ROPE, 2, 4},
                 {GGML_OP_ROPE, 15, 1},
                 {GGML_OP_ROPE_BACK, 2, 64},
                 {GGML_OP_DSV4_HC_COMB, 1, 0},
                 {GGML_OP_DSV4_HC_PRE, 1, 2},
                 {GGML_OP_SSM_SCAN, 0, 0},
                 {GGML_OP_PAD, 8, 2},
                 {GGML_OP_IM2COL, 6, 2},
                 {GGML_OP_CONV_TRANSPOSE_1D, 2, 2},
                 {GGML_OP_POOL_1D, 0, GGML_OP_POOL_COUNT},
                 {GGML_OP_POOL_2D, 0, GGML_OP_POOL_COUNT},
                 {GGML_OP_UPSCALE, 0, GGML_SCALE_MODE_COUNT},
                 {GGML_OP_UPSCALE, 0, GGML_SCALE_MODE_BICUBIC | GGML_SCALE_FLAG_ANTIALIAS},
                 {GGML_OP_TRI, 0, 4},
                 {GGML_OP_GROUP_NORM, 0, 0}};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        for (const struct sample *sample = samples; sample < samples + sample_count; sample++) {
            if (sample->node->op == modes[i].op) {
                assert_false(accepts_word(sample, modes[i].word, modes[i].unknown));
                assert_false(accepts_word(sample, modes[i].word, -1));
            }
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_has_an_accepted_sample),
        cmocka_unit_test(every_op_and_sample_has_known_modes),
        cmocka_unit_test(an_unused_source_is_declined),
        cmocka_unit_test(an_unused_word_is_declined),
        cmocka_unit_test(an_unknown_mode_is_declined),
    };
    return cmocka_run_group_tests(tests, make_samples, free_samples);
}
