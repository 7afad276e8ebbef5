// What planning alone shows, at sizes that no test could run.
#include "matmul/force.h"
#include "plugin/import.h"

struct layer {
    enum ggml_type type;
    int64_t k, m, experts, used;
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
        ggml_new_tensor_3d(context, layer->type, layer->k, layer->m, layer->experts);
    if (!layer->used) {
        return ggml_mul_mat(context, weights, ggml_new_tensor_2d(context, GGML_TYPE_F32, layer->k, tokens));
    }
    const int64_t slots = layer->shares_input ? 1 : layer->used;
    return ggml_mul_mat_id(context, weights,
                           ggml_new_tensor_3d(context, GGML_TYPE_F32, layer->k, slots, tokens),
                           ggml_new_tensor_2d(context, GGML_TYPE_I32, layer->used, tokens));
}

// Whose results fit in one allocation.
static uint64_t most_tokens(const struct layer *layer) {
    return gpu_device_caps(scoria_gpu())->limits.allocation_bytes / ggml_nbytes(node_of(layer, 1));
}

// With every variant that applies.
static void assert_scratch_fits(const struct ggml_tensor *node) {
    for (size_t i = 0; i < matmul_family.variant_count; i++) {
        const struct variant *variant = &matmul_family.variants[i];
        struct matmul_config config;
        uint64_t bytes = 0;
        if (configure_node(variant, node, &config, &bytes)) {
            assert_true(variant->needs_timing || strstr(variant->name, "coopmat"));
            continue;
        }
        assert_true(bytes <= MAX_SCRATCH_BYTES);
        assert_true(bytes > 0 || !config.is_gemm);
    }
}

// `reason` gets that of a decline.
static bool is_accepted(const struct ggml_tensor *node, struct error *reason) {
    const struct target target = device_dry_target(scoria_gpu());
    struct builder builder = {&target};
    const bool accepted = tensor_is_accepted(&builder, node, NULL);
    *reason = builder.reason;
    return accepted;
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
    layer.experts = (int64_t)(most_bytes / (ggml_row_size(layer.type, layer.k) * layer.m));
    struct error reason;
    assert_true(is_accepted(node_of(&layer, 1), &reason));
    layer.experts++;
    assert_false(is_accepted(node_of(&layer, 1), &reason));
    assert_non_null(strstr(reason.text, "allocates at once"));
}

// llama.cpp reserves logits for a whole micro-batch, and fails to start if they cannot be allocated.
static void results_beyond_one_allocation_are_declined(void **state) {
    (void)state;
    const struct layer layer = {GGML_TYPE_Q6_K, 2048, 248320, 1};
    const int64_t tokens = (int64_t)most_tokens(&layer);
    struct error reason;
    assert_true(is_accepted(node_of(&layer, tokens), &reason));
    struct ggml_tensor *logits = node_of(&layer, tokens + 1);
    assert_false(is_accepted(logits, &reason));
    assert_non_null(strstr(reason.text, "allocates at once"));
    assert_false(is_accepted(ggml_argmax(context, logits), &reason));
}

static uint64_t codebook_of(enum ggml_type type, bool has_device) {
    struct target target = device_dry_target(scoria_gpu());
    target.device = has_device ? scoria_gpu() : NULL;
    const struct value weights = value_packed(type, (int64_t[GGML_MAX_DIMS]){256}, 0);
    struct format format;
    assert_true(weights_format(&(struct builder){&target}, &weights, &format));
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
