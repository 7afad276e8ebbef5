// A whole mixture of experts: first matmuls that pick their experts, and a last one that sums them.
#include "matmul/force.h"
#include "support/values.h"

#define WIDTH 256
#define RESULT_ROWS 70
#define MAX_TOKENS 9
#define MAX_EXPERTS 70

enum obstacle { NO_OBSTACLE, LOGITS_CHANGE, IDS_ARE_LATER_ONES };

// The last two give the router more to do. A biased choice cannot be picked from the logits.
enum routing { SOFT_MAX_OF_LOGITS, SOFT_MAX_OF_WEIGHTS, BIASED_SIGMOID };

struct mixture {
    enum ggml_type type;
    int64_t experts, used, depth; // the last: of an expert's own activations
    int64_t tokens;
    const float *logits; // in place of random ones
    enum obstacle obstacle;
    enum routing routing;
    bool dequantises_weights; // to f32, with which the CPU does not convert activations
};

static const struct mixture mixtures[] = {{GGML_TYPE_F32, 37, 3, 48},
                                          {GGML_TYPE_Q8_0, MAX_EXPERTS, 8, 64},
                                          {GGML_TYPE_Q4_K, 6, 6, 512},
                                          {GGML_TYPE_F16, 5, 2, 1040}};

// The first tokens of one input, so that a token is the same in every batch.
static struct ggml_tensor *tokens_of(struct scene *scene, int64_t columns) {
    const struct mixture *mixture = scene->parameters;
    struct ggml_tensor *all = scene_input(scene, GGML_TYPE_F32, SHAPE(columns, MAX_TOKENS));
    return ggml_view_2d(scene->context, all, columns, mixture->tokens, all->nb[1], 0);
}

// Returns the weights.
static struct ggml_tensor *route(struct scene *scene, struct ggml_tensor **ids) {
    const struct mixture *mixture = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *scores = tokens_of(scene, mixture->experts);
    if (mixture->logits) {
        scene_set_values(scene, mixture->logits);
    }
    if (mixture->routing != SOFT_MAX_OF_WEIGHTS) {
        scores = mixture->routing == BIASED_SIGMOID ? ggml_sigmoid(context, scores)
                                                    : ggml_soft_max(context, scores);
    } else {
        scores = ggml_add(context, scores, scene_input(scene, GGML_TYPE_F32, SHAPE(mixture->experts)));
    }
    struct ggml_tensor *ranked =
        mixture->routing == BIASED_SIGMOID
            ? ggml_add(context, scores, scene_input(scene, GGML_TYPE_F32, SHAPE(mixture->experts)))
            : scores;
    *ids = ggml_argsort_top_k(context, ranked, (int)mixture->used);
    scores = ggml_reshape_3d(context, scores, 1, mixture->experts, mixture->tokens);
    struct ggml_tensor *weights = ggml_get_rows(context, scores, *ids);
    if (mixture->routing == SOFT_MAX_OF_WEIGHTS) {
        struct ggml_tensor *rows = ggml_reshape_2d(context, weights, mixture->used, mixture->tokens);
        weights = ggml_reshape(context, ggml_soft_max(context, rows), weights);
    }
    ggml_build_forward_expand(scene->graph, weights);
    if (mixture->obstacle == LOGITS_CHANGE) {
        ggml_build_forward_expand(scene->graph, ggml_neg_inplace(context, scene->inputs[0].tensor));
    } else if (mixture->obstacle == IDS_ARE_LATER_ONES) {
        *ids = ggml_view_2d(context, (*ids)->view_src, mixture->used, mixture->tokens, (*ids)->nb[1], 4);
    }
    return weights;
}

static struct ggml_tensor *by_experts(struct scene *scene, struct ggml_tensor *input, int64_t rows,
                                      struct ggml_tensor *ids) {
    const struct mixture *mixture = scene->parameters;
    struct ggml_tensor *matrices =
        scene_input(scene, mixture->type, SHAPE(input->ne[0], rows, mixture->experts));
    scene_set_range(scene, -0.25F, 0.25F);
    if (mixture->dequantises_weights) {
        matrices = ggml_cast(scene->context, matrices, GGML_TYPE_F32);
    }
    return ggml_mul_mat_id(scene->context, matrices, input, ids);
}

static void build_mixture(struct scene *scene) {
    const struct mixture *mixture = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *ids = NULL, *weights = route(scene, &ids), *sum = NULL;
    struct ggml_tensor *input = ggml_reshape_3d(context, tokens_of(scene, WIDTH), WIDTH, 1, mixture->tokens);
    struct ggml_tensor *gates = by_experts(scene, input, mixture->depth, ids);
    input = ggml_swiglu_split(context, gates, by_experts(scene, input, mixture->depth, ids));
    struct ggml_tensor *outputs = ggml_mul(context, by_experts(scene, input, RESULT_ROWS, ids), weights);
    for (int64_t slot = 0; slot < mixture->used; slot++) {
        struct ggml_tensor *term = ggml_view_2d(context, outputs, RESULT_ROWS, mixture->tokens,
                                                outputs->nb[2], slot * outputs->nb[1]);
        sum = sum ? ggml_add(context, sum, term) : term;
    }
    struct ggml_tensor *opening = ggml_sigmoid(context, tokens_of(scene, 1));
    sum = ggml_add(context, sum, ggml_mul(context, tokens_of(scene, RESULT_ROWS), opening));
    scene_output(scene, ggml_add(context, sum, tokens_of(scene, RESULT_ROWS)));
}

// The input is converted in two matmuls in a row; above 8 tokens, for f32 too.
static double tolerance_of(const struct mixture *mixture) {
    if (ggml_is_quantized(mixture->type)) {
        return 2 * BYTE_ERROR;
    }
    return mixture->type == GGML_TYPE_F32 && mixture->tokens < MAX_TOKENS ? FLOAT_ERROR : 2 * HALF_ERROR;
}

// The CPU's own quantisation, with one scale for 256 activations, would take most of the tolerance.
static void assert_mixture_matches(const struct mixture *mixture, uint64_t seed, enum allocation allocation) {
    struct mixture exact = *mixture;
    exact.dequantises_weights = true;
    struct scene *scene =
        scene_create(&(struct recipe){build_mixture, mixture, seed, allocation}, scoria_backend());
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &(struct recipe){build_mixture, &exact, seed}, tolerance_of(mixture));
    scene_destroy(scene);
}

static void each_mixture_matches_the_cpu(void **state) {
    (void)state;
    const int64_t token_counts[] = {1, 3, MAX_TOKENS};
    for (size_t i = 0; i < COUNT_OF(mixtures) * COUNT_OF(token_counts); i++) {
        struct mixture mixture = mixtures[i / COUNT_OF(token_counts)];
        mixture.tokens = token_counts[i % COUNT_OF(token_counts)];
        assert_mixture_matches(&mixture, i, ALLOCATE_SCHEDULED);
        assert_mixture_matches(&mixture, i, ALLOCATE_REUSING);
    }
}

// The MUL and the ADDs of the slots, the shared expert's three nodes and the residual. The matmul is one
// more.
static size_t combine_nodes(const struct mixture *mixture) {
    return (size_t)mixture->used + 4;
}

static void one_token_takes_two_levels(void **state) {
    (void)state;
    struct mixture mixture = mixtures[0];
    mixture.tokens = 1;
    struct scene *scene = scene_create(&(struct recipe){build_mixture, &mixture}, scoria_backend());
    assert_int_equal(scene_fused_nodes(scene, "fuse_moe_combine"), combine_nodes(&mixture) + 1);
    assert_true(scene_uses_fusion(scene, "fuse_gated_matmul"));
    assert_int_equal(scene_level_count(scene), 2);
    scene_destroy(scene);
}

static void a_larger_batch_is_combined_by_its_matmul_while_experts_are_seldom_shared(void **state) {
    (void)state;
    struct mixture mixture = {GGML_TYPE_Q8_0, MAX_EXPERTS, .depth = 64, MAX_TOKENS};
    for (mixture.used = 3; mixture.used <= 4; mixture.used++) {
        struct scene *scene = scene_create(&(struct recipe){build_mixture, &mixture}, scoria_backend());
        assert_int_equal(scene_fused_nodes(scene, "fuse_moe_combine"),
                         combine_nodes(&mixture) + (mixture.used == 3 ? 1 : 0));
        scene_destroy(scene);
        assert_mixture_matches(&mixture, 0, ALLOCATE_SCHEDULED);
    }
}

static float *results_of(struct mixture mixture, int64_t tokens) {
    mixture.tokens = tokens;
    struct scene *scene = scene_create(&(struct recipe){build_mixture, &mixture}, scoria_backend());
    scene_compute(scene);
    float *results = values_read(scene->outputs[0]);
    scene_destroy(scene);
    return results;
}

// In a batch the ids come from the router, so this also shows that both break ties alike.
static void a_token_has_the_same_bits_in_a_batch(void **state) {
    (void)state;
    const float few_values[] = {0.0F, -1, -0.0F, 0.5F, -2, -1, -3};
    float tied[MAX_EXPERTS * MAX_TOKENS];
    for (size_t i = 0; i < COUNT_OF(tied); i++) {
        tied[i] = i == 3 || i % COUNT_OF(few_values) != 3 ? few_values[i % COUNT_OF(few_values)] : -4;
    }
    for (size_t i = 0; i < 2 * COUNT_OF(mixtures); i++) {
        struct mixture mixture = mixtures[i / 2];
        mixture.logits = i % 2 ? tied : NULL;
        float *alone = results_of(mixture, 1), *batched = results_of(mixture, i % 2 ? 3 : 8);
        assert_memory_equal(alone, batched, RESULT_ROWS * sizeof(float));
        free(alone);
        free(batched);
    }
}

static void every_gemv_variant_picks_and_combines_alike(void **state) {
    (void)state;
    struct mixture mixture = mixtures[1];
    for (mixture.tokens = 1; mixture.tokens <= 8; mixture.tokens += 7) {
        assert_gemv_variants_agree(&(struct recipe){build_mixture, &mixture});
    }
}

static void only_the_first_of_an_unchanged_ranking_are_picked(void **state) {
    (void)state;
    struct mixture mixture = mixtures[0];
    mixture.tokens = 1;
    for (mixture.obstacle = LOGITS_CHANGE; mixture.obstacle <= IDS_ARE_LATER_ONES; mixture.obstacle++) {
        assert_matches_cpu(&(struct recipe){build_mixture, &mixture}, FLOAT_ERROR);
    }
}

// The router has ARGSORT and GET_ROWS, and then the weights' SOFT_MAX, or the bias.
static void other_routers_stay_whole(void **state) {
    (void)state;
    struct mixture mixture = mixtures[0];
    for (mixture.routing = SOFT_MAX_OF_WEIGHTS; mixture.routing <= BIASED_SIGMOID; mixture.routing++) {
        for (mixture.tokens = 1; mixture.tokens <= 3; mixture.tokens += 2) {
            const struct recipe recipe = {build_mixture, &mixture};
            struct scene *scene = scene_create(&recipe, scoria_backend());
            assert_int_equal(scene_fused_nodes(scene, "fuse_router"), 3);
            scene_compute(scene);
            assert_scene_matches_cpu(scene, &recipe, FLOAT_ERROR);
            scene_destroy(scene);
        }
    }
}

int main(int argc, char **argv) {
    read_extent(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mixture_matches_the_cpu),
        cmocka_unit_test(one_token_takes_two_levels),
        cmocka_unit_test(a_larger_batch_is_combined_by_its_matmul_while_experts_are_seldom_shared),
        cmocka_unit_test(a_token_has_the_same_bits_in_a_batch),
        cmocka_unit_test(only_the_first_of_an_unchanged_ranking_are_picked),
        cmocka_unit_test(other_routers_stay_whole),
    };
    const struct CMUnitTest long_tests[] = {cmocka_unit_test(every_gemv_variant_picks_and_combines_alike)};
    return is_full_run() ? cmocka_run_group_tests(long_tests, NULL, NULL)
                         : cmocka_run_group_tests(tests, NULL, NULL);
}
