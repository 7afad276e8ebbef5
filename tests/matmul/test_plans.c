// What planning alone shows, at sizes that no test could run.
#include "matmul/force.h"

struct layer {
    enum ggml_type type;
    int64_t depth, rows, experts, used;
    bool shares_input;
};

static struct ggml_context *context;

static int open_context(void **state) {
    (void)state;
    context = ggml_init((struct ggml_init_params){.mem_size = MIB, .no_alloc = true});
    return 0;
}

static int close_context(void **state) {
    (void)state;
    ggml_free(context);
    return 0;
}

static struct ggml_tensor *node_of(const struct layer *layer, int64_t tokens) {
    ggml_reset(context);
    struct ggml_tensor *weights =
        ggml_new_tensor_3d(context, layer->type, layer->depth, layer->rows, layer->experts);
    if (!layer->used) {
        return ggml_mul_mat(context, weights,
                            ggml_new_tensor_2d(context, GGML_TYPE_F32, layer->depth, tokens));
    }
    const int64_t slots = layer->shares_input ? 1 : layer->used;
    return ggml_mul_mat_id(context, weights,
                           ggml_new_tensor_3d(context, GGML_TYPE_F32, layer->depth, slots, tokens),
                           ggml_new_tensor_2d(context, GGML_TYPE_I32, layer->used, tokens));
}

// Whose results fit in one allocation.
static uint64_t most_tokens(const struct layer *layer) {
    return gpu_device_caps(scoria_gpu())->limits.allocation_bytes / ggml_nbytes(node_of(layer, 1));
}

// With every method that the device can run, and as many splits as may be chosen.
static void assert_scratch_fits(const struct ggml_tensor *node) {
    uint32_t splits = 1;
    while (node->op == GGML_OP_MUL_MAT && splits < 8 && 2 * ggml_nbytes(node) * splits <= MAX_SPLIT_BYTES) {
        splits *= 2;
    }
    for (int shape = FORCED_MATVEC; shape < method_tile_shape_count(); shape++) {
        struct builder builder;
        struct method method;
        const bool accepted =
            draft_forced(&builder, node, shape, shape == FORCED_MATVEC ? 1 : splits, &method);
        assert_true(accepted || (shape > 0 && !method.is_tiled));
        assert_true(builder.scratch.node_peak <= SCRATCH_NODE_BYTES);
        assert_true(builder.scratch.node_peak > 0 || !method.is_tiled);
    }
}

static void production_shapes_fit_in_scratch(void **state) {
    (void)state;
    static const struct layer layers[] = {{GGML_TYPE_Q4_K, 2048, 512, 256, 8, true},
                                          {GGML_TYPE_Q4_K, 512, 2048, 256, 8},
                                          {GGML_TYPE_IQ3_XXS, 4096, 2048, 256, 6, true},
                                          {GGML_TYPE_IQ3_XXS, 2048, 4096, 256, 6},
                                          {GGML_TYPE_MXFP4, 2880, 2880, 128, 4},
                                          {GGML_TYPE_Q4_K, 512, 2048, 512, 10},
                                          {GGML_TYPE_Q4_K, 4096, 14336, 1},
                                          {GGML_TYPE_Q6_K, 14336, 4096, 1},
                                          {GGML_TYPE_Q4_K, 28672, 8192, 1},
                                          {GGML_TYPE_Q6_K, 4096, 248320, 1},
                                          {GGML_TYPE_F32, 2048, 256, 1},
                                          {GGML_TYPE_BF16, 4096, 1024, 1}};
    static const int64_t micro_batches[] = {512, 8192};
    for (const struct layer *layer = layers; layer < layers + COUNT_OF(layers); layer++) {
        for (size_t i = 0; i < 2 * COUNT_OF(micro_batches); i++) {
            struct ggml_tensor *node =
                node_of(layer, (int64_t)min_u64(micro_batches[i / 2], most_tokens(layer)));
            assert_true(ggml_prec_set_src(node, i % 2 ? GGML_PREC_F32 : GGML_PREC_UNDEFINED, 1));
            assert_scratch_fits(node);
        }
    }
}

static void experts_beyond_one_allocation_are_declined(void **state) {
    (void)state;
    struct layer layer = {GGML_TYPE_F16, 1 << 20, 16, .used = 1};
    const uint64_t most_bytes = gpu_device_caps(scoria_gpu())->limits.allocation_bytes;
    layer.experts = (int64_t)(most_bytes / (ggml_row_size(layer.type, layer.depth) * layer.rows));
    struct builder builder = draft_dry_planner(scoria_gpu());
    assert_true(draft_node(&builder, node_of(&layer, 1)));
    layer.experts++;
    assert_false(draft_node(&builder, node_of(&layer, 1)));
    assert_non_null(strstr(builder.reason.text, "allocates at once"));
}

// llama.cpp reserves logits for a whole micro-batch, and fails to start if they cannot be allocated.
static void results_beyond_one_allocation_are_declined(void **state) {
    (void)state;
    const struct layer layer = {GGML_TYPE_Q6_K, 2048, 248320, 1};
    const int64_t tokens = (int64_t)most_tokens(&layer);
    struct builder builder = draft_dry_planner(scoria_gpu());
    assert_true(draft_node(&builder, node_of(&layer, tokens)));
    struct ggml_tensor *logits = node_of(&layer, tokens + 1);
    assert_false(draft_node(&builder, logits));
    assert_non_null(strstr(builder.reason.text, "allocates at once"));
    assert_false(draft_node(&builder, ggml_argmax(context, logits)));
}

static uint64_t codebook_of(enum ggml_type type, bool keeps_steps) {
    struct builder builder = draft_dry_planner(scoria_gpu());
    builder.keeps_steps = keeps_steps;
    struct format format;
    assert_true(weights_format(&builder, node_of(&(struct layer){type, 256, 1, 1}, 1)->src[0], &format));
    return format.codebook;
}

static void a_codebook_is_uploaded_once_and_only_to_run(void **state) {
    (void)state;
    assert_int_equal(codebook_of(GGML_TYPE_IQ1_S, false), 0);
    const uint64_t address = codebook_of(GGML_TYPE_IQ1_S, true);
    assert_int_not_equal(address, 0);
    assert_int_not_equal(codebook_of(GGML_TYPE_IQ3_S, true), address);
    assert_int_equal(codebook_of(GGML_TYPE_IQ1_M, true), address);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(production_shapes_fit_in_scratch),
                                       cmocka_unit_test(experts_beyond_one_allocation_are_declined),
                                       cmocka_unit_test(results_beyond_one_allocation_are_declined),
                                       cmocka_unit_test(a_codebook_is_uploaded_once_and_only_to_run)};
    return cmocka_run_group_tests(tests, open_context, close_context);
}
