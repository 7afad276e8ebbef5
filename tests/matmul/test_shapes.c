// Routing, range and repeatability. Shapes are alike wherever they can be, so that tests share pipelines.
#include <math.h>

#include "matmul/spec.h"
#include "ops/matmul/arguments.h"
#include "support/values.h"

#define MANY_TOKENS 70

// One for the GEMV kernel and one for the tiles.
static const int64_t token_counts[] = {2, MANY_TOKENS};
static const float scales[] = {1e-8F, 1e-6F, 1e-4F, 1e-2F, 1, 1e2F, 1e4F, 1e6F, 0};

static struct matmul_spec dense(enum ggml_type type, int64_t tokens) {
    return (struct matmul_spec){type, ggml_blck_size(type) > 1 ? 256 : 64, .m = 18, .tokens = tokens};
}

static struct matmul_spec routed(enum ggml_type type, int64_t tokens) {
    struct matmul_spec spec = dense(type, tokens);
    spec.matrices = 5;
    spec.used = 3;
    return spec;
}

static void every_expert_used(void **state) {
    (void)state;
    for (int shared = 0; shared < 2; shared++) {
        assert_matmul(&(struct matmul_spec){GGML_TYPE_F16, 64, .m = 50, .tokens = 200, .matrices = 16,
                                            .used = 16, .shares_input = shared});
    }
}

// The ids take these values in turn.
static void assert_ids(const float *pattern, size_t count) {
    float ids[3 * MANY_TOKENS];
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        ids[i] = pattern[i % count];
    }
    for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
        struct matmul_spec spec = routed(GGML_TYPE_Q4_0, token_counts[i]);
        spec.ids = ids;
        assert_matmul(&spec);
    }
}

static void id_minus_one_gives_a_zero_row(void **state) {
    (void)state;
    assert_ids((const float[]){4, -1, 0, 2, -1}, 5);
    assert_ids((const float[]){-1}, 1);
}

static void all_tokens_on_one_expert(void **state) {
    (void)state;
    assert_ids((const float[]){0}, 1);
    assert_ids((const float[]){4}, 1);
}

static void strided_operands(void **state) {
    (void)state;
    bool slots_were_apart = false;
    for (size_t i = 0; i < 8; i++) {
        struct matmul_spec spec = routed(GGML_TYPE_Q4_0, token_counts[i % 2]);
        spec.seed = i / 2;
        spec.id_layout = spec.seed == 0 ? LAYOUT_SPACED_ROWS : LAYOUT_ANY;
        spec.input_layout = LAYOUT_PACKED_ROWS;
        spec.weight_layout = LAYOUT_SPACED_ROWS;
        struct scene *scene = matmul_scene(&spec, scoria_backend());
        slots_were_apart |= matmul_node(scene)->src[2]->nb[0] > sizeof(int32_t);
        assert_scene_matmul(scene);
        scene_destroy(scene);
    }
    assert_true(slots_were_apart);
}

static void any_number_of_experts(void **state) {
    (void)state;
    static const int64_t counts[] = {1, 1031};
    for (size_t i = 0; i < 2 * COUNT_OF(counts); i++) {
        struct matmul_spec spec = routed(GGML_TYPE_Q4_0, token_counts[i % 2]);
        spec.matrices = counts[i / 2];
        spec.used = (int64_t)min_u64(spec.used, spec.matrices);
        spec.shares_input = true;
        assert_matmul(&spec);
    }
}

static void inputs_of_any_scale(void **state) {
    (void)state;
    for (const float *scale = scales; *scale != 0; scale++) {
        for (size_t i = 0; i < 2 * COUNT_OF(token_counts); i++) {
            struct matmul_spec spec = routed(i / 2 ? GGML_TYPE_Q4_0 : GGML_TYPE_F16, token_counts[i % 2]);
            spec.input_scale = *scale;
            assert_matmul(&spec);
        }
    }
}

// The GEMM kernels dequantise weights to f16, and start again with a factor for each row when one is out of
// range.
static void weights_of_any_scale(void **state) {
    (void)state;
    static const enum ggml_type types[] = {GGML_TYPE_F32, GGML_TYPE_BF16, GGML_TYPE_MXFP4};
    for (size_t i = 0; i < 2 * COUNT_OF(types); i++) {
        struct matmul_spec spec = routed(types[i / 2], token_counts[i % 2]);
        spec.input_precision = i % 2 ? GGML_PREC_F16 : GGML_PREC_UNDEFINED;
        spec.row_scales = scales;
        assert_matmul(&spec);
        for (const float *scale = scales; *scale != 0; scale++) {
            const float alone[] = {*scale, 0};
            spec.row_scales = alone;
            assert_matmul(&spec);
        }
    }
}

// The reference has NaN in that column and nowhere else.
static void nan_reaches_its_own_column(void **state) {
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(token_counts); i++) {
        const struct matmul_spec spec = routed(i / 2 ? GGML_TYPE_Q4_0 : GGML_TYPE_F16, token_counts[i % 2]);
        struct scene *scene = matmul_scene(&spec, scoria_backend());
        struct ggml_tensor *input = matmul_node(scene)->src[1];
        ggml_backend_tensor_set(input, &(float){NAN}, 4 * input->nb[1] + 37 * input->nb[0], sizeof(float));
        assert_scene_matmul(scene);
        scene_destroy(scene);
    }
}

// A smaller batch draws the first tokens of a larger one.
static void assert_batches_agree(struct matmul_spec spec) {
    float *largest = NULL;
    for (spec.tokens = MAX_FIXED_TOKENS; spec.tokens > 0; spec.tokens--) {
        struct scene *scene = matmul_scene(&spec, scoria_backend());
        assert_scene_matmul(scene);
        float *results = values_read(scene->outputs[0]);
        if (largest) {
            assert_memory_equal(results, largest, ggml_nbytes(scene->outputs[0]));
            free(results);
        } else {
            largest = results;
        }
        scene_destroy(scene);
    }
    free(largest);
}

static void a_token_has_the_same_bits_in_any_small_batch(void **state) {
    (void)state;
    assert_batches_agree(dense(GGML_TYPE_Q4_0, 0));
    assert_batches_agree(routed(GGML_TYPE_Q4_0, 0));
    assert_batches_agree(routed(GGML_TYPE_F16, 0));
    static const enum ggml_type types[] = {GGML_TYPE_F32, GGML_TYPE_Q4_K, GGML_TYPE_Q6_K, GGML_TYPE_IQ3_XXS};
    for (size_t i = 0; is_full_run() && i < COUNT_OF(types); i++) {
        assert_batches_agree((struct matmul_spec){types[i], 4352, .m = 515});
        assert_batches_agree((struct matmul_spec){types[i], 2048, .m = 67, .matrices = 6, .used = 4});
    }
}

// The kernel changes after 8 tokens, and the last tile is full or not.
static void every_batch_size_up_to_64(void **state) {
    (void)state;
    for (int64_t tokens = 1; tokens <= 64; tokens++) {
        const struct matmul_spec specs[] = {dense(GGML_TYPE_Q4_0, tokens), routed(GGML_TYPE_Q4_0, tokens)};
        assert_matmul(&specs[0]);
        assert_matmul(&specs[1]);
    }
}

// assert_matmul allows each precision only its own error.
static void the_input_precision_is_kept(void **state) {
    (void)state;
    static const enum ggml_prec precisions[] = {GGML_PREC_F32, GGML_PREC_BF16, GGML_PREC_F16, GGML_PREC_Q8,
                                                GGML_PREC_Q4};
    for (size_t i = 0; i < 2 * COUNT_OF(precisions); i++) {
        struct matmul_spec spec = routed(GGML_TYPE_Q4_0, token_counts[i % 2]);
        spec.input_precision = precisions[i / 2];
        assert_matmul(&spec);
    }
}

static void assert_matmul_in_pieces(struct matmul_spec spec, int64_t tokens) {
    struct scene *small = matmul_scene(&spec, scoria_backend());
    const size_t whole_count = scene_dispatch_count(small);
    scene_destroy(small);
    spec.tokens = tokens;
    struct scene *scene = matmul_scene(&spec, scoria_backend());
    assert_true(scene_dispatch_count(scene) > whole_count);
    assert_scene_matmul(scene);
    scene_destroy(scene);
}

// Short columns are padded, so they fill scratch with little arithmetic.
static void a_matmul_too_large_for_scratch(void **state) {
    (void)state;
    const int64_t columns = MAX_SCRATCH_BYTES / INPUT_PADDING / 2;
    const struct matmul_spec spec = {GGML_TYPE_F16, 8, .m = 4, .tokens = MANY_TOKENS};
    struct matmul_spec experts = spec, planes = spec;
    experts.matrices = planes.matrices = 3;
    experts.used = 2;
    planes.has_residual = true;
    assert_matmul_in_pieces(experts, columns / 2 + 1);
    if (is_full_run()) {
        assert_matmul_in_pieces(spec, columns + 1);
        assert_matmul_in_pieces(planes, columns / 3 + 1);
    }
}

int main(int argc, char **argv) {
    read_extent(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_expert_used),
        cmocka_unit_test(id_minus_one_gives_a_zero_row),
        cmocka_unit_test(all_tokens_on_one_expert),
        cmocka_unit_test(strided_operands),
        cmocka_unit_test(any_number_of_experts),
        cmocka_unit_test(inputs_of_any_scale),
        cmocka_unit_test(weights_of_any_scale),
        cmocka_unit_test(nan_reaches_its_own_column),
        cmocka_unit_test(a_token_has_the_same_bits_in_any_small_batch),
        cmocka_unit_test(every_batch_size_up_to_64),
        cmocka_unit_test(the_input_precision_is_kept),
        cmocka_unit_test(a_matmul_too_large_for_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
