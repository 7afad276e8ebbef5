// Matmuls that compute the norm or the gate before them in their prologue.
#include "matmul/spec.h"
#include "support/values.h"

#define K 256
#define HEAD 64
#define M 48
#define MAX_TOKENS 11

enum source { NORM, NORM_BY_HEAD, NORM_TIMES_SILU, NORM_TIMES_SIGMOID, NORM_TIMES_TANH, SIGMOID_GATE };
enum obstacle { NO_OBSTACLE, SOURCE_CHANGES, RESULT_CHANGES };

struct block {
    enum source source;
    enum ggml_type type;
    int64_t tokens;
    enum obstacle obstacle;
    float magnitude; // of the values that are normalised; 0 for 1
};

// The first tokens of one input, so that a token is the same in every batch.
static struct ggml_tensor *tokens_of(struct scene *scene, int64_t span) {
    const struct block *block = scene->parameters;
    struct ggml_tensor *all = scene_input(scene, GGML_TYPE_F32, SHAPE(span, K / span, MAX_TOKENS));
    return ggml_view_3d(scene->context, all, span, all->ne[1], block->tokens, all->nb[1], all->nb[2], 0);
}

static struct ggml_tensor *build_source(struct scene *scene, enum source source) {
    static const enum ggml_unary_op gates[] = {[NORM_TIMES_SILU] = GGML_UNARY_OP_SILU,
                                               [NORM_TIMES_SIGMOID] = GGML_UNARY_OP_SIGMOID,
                                               [NORM_TIMES_TANH] = GGML_UNARY_OP_TANH,
                                               [SIGMOID_GATE] = GGML_UNARY_OP_SIGMOID};
    struct ggml_context *context = scene->context;
    const int64_t span = source == NORM || source == SIGMOID_GATE ? K : HEAD;
    struct ggml_tensor *x = tokens_of(scene, span);
    const float magnitude = ((const struct block *)scene->parameters)->magnitude;
    if (magnitude != 0) {
        scene_set_range(scene, -magnitude, magnitude);
    }
    if (source != SIGMOID_GATE) {
        struct ggml_tensor *gain = scene_input(scene, GGML_TYPE_F32, SHAPE(span));
        x = ggml_mul(context, ggml_rms_norm(context, x, 1e-6F), gain);
    }
    return source < NORM_TIMES_SILU
               ? x
               : ggml_mul(context, x, ggml_unary(context, tokens_of(scene, span), gates[source]));
}

static void build_block(struct scene *scene) {
    const struct block *block = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *input = build_source(scene, block->source);
    if (block->obstacle != NO_OBSTACLE) {
        ggml_build_forward_expand(scene->graph, input);
        struct ggml_tensor *changed = block->obstacle == SOURCE_CHANGES ? scene->inputs[0].tensor : input;
        ggml_build_forward_expand(scene->graph, ggml_sqr_inplace(context, changed));
    }
    if (input->ne[0] != K) {
        input = ggml_reshape_2d(context, input, K, block->tokens);
    }
    scene_output(scene, ggml_mul_mat(context, scene_input(scene, block->type, SHAPE(K, M)), input));
}

// The CPU converts the input as well: to f16 for f16 weights, and to int8 for quantised ones.
static double tolerance_of(const struct block *block) {
    return block->type == GGML_TYPE_F16 ? HALF_ERROR : 2 * BYTE_ERROR;
}

static void each_prologue_matches_the_cpu(void **state) {
    (void)state;
    const int64_t token_counts[] = {1, 3, MAX_TOKENS};
    for (enum source source = NORM; source <= SIGMOID_GATE; source++) {
        for (size_t i = 0; i < 2 * COUNT_OF(token_counts); i++) {
            const struct block block = {source, i % 2 ? GGML_TYPE_Q8_0 : GGML_TYPE_F16, token_counts[i / 2]};
            assert_matches_cpu(&(struct recipe){build_block, &block}, tolerance_of(&block));
            assert_matches_cpu(&(struct recipe){build_block, &block, 1, ALLOCATE_REUSING},
                               tolerance_of(&block));
        }
    }
}

// Each square fits in f32, and their sum does not.
static void a_recomputed_norm_does_not_overflow(void **state) {
    (void)state;
    const int64_t token_counts[] = {1, 3, MAX_TOKENS};
    for (size_t i = 0; i < 2 * COUNT_OF(token_counts); i++) {
        const struct block block = {i % 2 ? NORM : NORM_BY_HEAD, GGML_TYPE_F16, token_counts[i / 2],
                                    .magnitude = 1.5e19F};
        assert_matches_cpu(&(struct recipe){build_block, &block}, HALF_ERROR);
    }
}

static void one_token_does_not_wait_for_its_norm(void **state) {
    (void)state;
    for (enum source source = NORM; source <= SIGMOID_GATE; source++) {
        const struct block block = {source, GGML_TYPE_Q8_0, 1};
        struct scene *scene = scene_create(&(struct recipe){build_block, &block}, scoria_backend());
        assert_int_equal(scene_level_count(scene), source == NORM_TIMES_TANH ? 2 : 1);
        scene_destroy(scene);
    }
}

static float *results_of(const struct recipe *recipe) {
    struct scene *scene = scene_create(recipe, scoria_backend());
    scene_compute(scene);
    float *results = values_read(scene->outputs[0]);
    scene_destroy(scene);
    return results;
}

// The GEMV kernel runs the prologue for one token, and the kernel that converts the input for several.
static void a_token_has_the_same_bits_in_a_batch(void **state) {
    (void)state;
    for (int i = 0; i < 2 * (SIGMOID_GATE + 1); i++) {
        struct block block = {(enum source)(i / 2), i % 2 ? GGML_TYPE_Q8_0 : GGML_TYPE_F16, 1};
        float *alone = results_of(&(struct recipe){build_block, &block});
        for (block.tokens = 3; block.tokens <= 8; block.tokens += 5) {
            float *batched = results_of(&(struct recipe){build_block, &block});
            assert_memory_equal(alone, batched, M * sizeof(float));
            free(batched);
        }
        free(alone);
    }
}

struct head {
    int64_t width, tokens;
    bool picks_rows;
};

static void build_head(struct scene *scene) {
    const struct head *head = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(head->width, head->tokens));
    struct ggml_tensor *gain = scene_input(scene, GGML_TYPE_F32, SHAPE(head->width));
    struct ggml_tensor *weights = scene_input(scene, GGML_TYPE_F32, SHAPE(head->width, M));
    x = ggml_mul(context, ggml_rms_norm(context, x, 1e-6F), gain);
    if (head->picks_rows) {
        struct ggml_tensor *rows = ggml_arange(context, 0, (float)head->tokens, 1);
        x = ggml_get_rows(context, x, ggml_cast(context, rows, GGML_TYPE_I32));
    }
    scene_output(scene, ggml_mul_mat(context, weights, x));
}

// With MTP, llama.cpp picks the output rows after the last norm instead of before it.
static void a_written_norm_has_the_bits_of_a_recomputed_one(void **state) {
    (void)state;
    const struct head heads[] = {{576, 1}, {2048, 4}, {2880, 3}};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct head head = heads[i];
        float *recomputed = results_of(&(struct recipe){build_head, &head});
        head.picks_rows = true;
        float *written = results_of(&(struct recipe){build_head, &head});
        assert_memory_equal(recomputed, written, head.tokens * M * sizeof(float));
        assert_matches_cpu(&(struct recipe){build_head, &head, 1, ALLOCATE_REUSING}, HALF_ERROR);
        free(recomputed);
        free(written);
    }
}

static void a_norm_is_not_repeated_after_its_tensors_change(void **state) {
    (void)state;
    for (enum obstacle obstacle = SOURCE_CHANGES; obstacle <= RESULT_CHANGES; obstacle++) {
        const struct block block = {NORM, GGML_TYPE_F16, 1, obstacle};
        assert_matches_cpu(&(struct recipe){build_block, &block}, HALF_ERROR);
    }
}

// An allocator may do this, since the norm has finished with its source by then.
static void a_result_may_lie_over_the_source_of_its_norm(void **state) {
    (void)state;
    const struct recipe recipe = {build_block, &(struct block){NORM, GGML_TYPE_F16, 1}};
    struct scene *scene = scene_create(&recipe, scoria_backend());
    scene->outputs[0]->data = scene->inputs[0].tensor->data;
    assert_int_equal(scene_level_count(scene), 2);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, HALF_ERROR);
    scene_destroy(scene);
}

// The converted columns of this many tokens do not fit in one node's scratch.
#define TOKENS_IN_PIECES 70000LL
#define SHORT_K 16LL

static void build_long_block(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *all = scene_input(scene, GGML_TYPE_F32, SHAPE(SHORT_K, 2 * TOKENS_IN_PIECES));
    struct ggml_tensor *x = ggml_view_2d(context, all, SHORT_K, TOKENS_IN_PIECES, all->nb[1], 0);
    x = ggml_mul(context, ggml_rms_norm(context, x, 1e-6F),
                 scene_input(scene, GGML_TYPE_F32, SHAPE(SHORT_K)));
    x = ggml_mul_mat(context, scene_input(scene, GGML_TYPE_F32, SHAPE(SHORT_K, 2 * SHORT_K)), x);
    ggml_prec_set_src(x, GGML_PREC_F32, 1);
    scene_output(scene, x);
}

// The first piece's results then cover the source of the second piece's norm.
static void so_may_a_result_that_is_computed_in_pieces(void **state) {
    (void)state;
    const struct recipe recipe = {build_long_block};
    struct scene *scene = scene_create(&recipe, scoria_backend());
    scene->outputs[0]->data = scene->inputs[0].tensor->data;
    assert_true(scene_dispatch_count(scene) >= 5);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
    scene_destroy(scene);
}

static void build_two_blocks(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(K));
    for (int layer = 0; layer < 2; layer++) {
        x = ggml_mul(context, ggml_rms_norm(context, x, 1e-6F), scene_input(scene, GGML_TYPE_F32, SHAPE(K)));
        x = ggml_mul_mat(context, scene_input(scene, GGML_TYPE_F16, SHAPE(K, K)), x);
    }
    scene_output(scene, x);
}

static void a_norm_that_nobody_can_see_is_dropped(void **state) {
    (void)state;
    const struct recipe recipe = {build_two_blocks};
    struct scene *scene = scene_create(&recipe, scoria_backend());
    assert_int_equal(scene_dispatch_count(scene), 2);
    ggml_set_output(ggml_graph_node(scene->graph, 1));
    assert_int_equal(scene_dispatch_count(scene), 3);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, HALF_ERROR);
    scene_destroy(scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_prologue_matches_the_cpu),
        cmocka_unit_test(a_recomputed_norm_does_not_overflow),
        cmocka_unit_test(one_token_does_not_wait_for_its_norm),
        cmocka_unit_test(a_token_has_the_same_bits_in_a_batch),
        cmocka_unit_test(a_written_norm_has_the_bits_of_a_recomputed_one),
        cmocka_unit_test(a_norm_is_not_repeated_after_its_tensors_change),
        cmocka_unit_test(a_result_may_lie_over_the_source_of_its_norm),
        cmocka_unit_test(so_may_a_result_that_is_computed_in_pieces),
        cmocka_unit_test(a_norm_that_nobody_can_see_is_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
