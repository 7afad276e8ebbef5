// Each fusion where it must apply and where it must not. Either way the results are the CPU's.
#include <math.h>

#include "ops/node.h"
#include "support/compare.h"

#define COLUMNS 32
#define USED_EXPERTS 4

enum obstacle {
    NO_OBSTACLE,
    ANOTHER_READER, // of an intermediate result
    AN_OUTPUT,      // an intermediate result is one
    INPUT_CHANGES,  // after the first node has read it, and before the last one runs
};

struct pattern {
    const char *fusion;
    struct ggml_tensor *(*build)(struct scene *scene);
    size_t preparations; // dispatches that may come before the main one
};

struct trial {
    const struct pattern *pattern;
    int64_t tokens;
    enum obstacle obstacle;
    int place; // which intermediate result meets the obstacle
};

static int intermediates_built;

static struct shape token_shape(const struct scene *scene, int64_t per_token) {
    return SHAPE(COLUMNS, per_token, ((const struct trial *)scene->parameters)->tokens);
}

static struct ggml_tensor *floats(struct scene *scene, struct shape shape) {
    return scene_input(scene, GGML_TYPE_F32, shape);
}

// The input that only the pattern's first node reads. It is the first half of the scene's first input.
static struct ggml_tensor *first_input(struct scene *scene, struct shape shape) {
    shape.ne[3] = 2;
    struct ggml_tensor *whole = floats(scene, shape);
    return ggml_view_3d(scene->context, whole, whole->ne[0], whole->ne[1], whole->ne[2], whole->nb[1],
                        whole->nb[2], 0);
}

// Patterns pass every result that their fusion leaves unwritten through this.
static struct ggml_tensor *intermediate(struct scene *scene, struct ggml_tensor *tensor) {
    const struct trial *trial = scene->parameters;
    ggml_build_forward_expand(scene->graph, tensor);
    if (intermediates_built++ == trial->place) {
        switch (trial->obstacle) {
        case ANOTHER_READER: scene_output(scene, ggml_sqr(scene->context, tensor)); break;
        case AN_OUTPUT: scene_output(scene, tensor); break;
        case INPUT_CHANGES:
            scene_output(scene, ggml_sqr_inplace(scene->context, scene->inputs[0].tensor));
            break;
        case NO_OBSTACLE: break;
        }
    }
    return tensor;
}

static struct ggml_tensor *normed(struct scene *scene) {
    return intermediate(scene,
                        ggml_rms_norm(scene->context, first_input(scene, token_shape(scene, 3)), 1e-6F));
}

static struct ggml_tensor *norm_scale(struct scene *scene) {
    return ggml_scale(scene->context, normed(scene), 0.25F);
}

static struct ggml_tensor *norm_gain(struct scene *scene) {
    struct ggml_tensor *x = normed(scene);
    return ggml_mul(scene->context, x, floats(scene, SHAPE(COLUMNS)));
}

static struct ggml_tensor *norm_gain_add(struct scene *scene) {
    struct ggml_tensor *x = intermediate(scene, norm_gain(scene));
    return ggml_add(scene->context, scene_operand(scene, GGML_TYPE_F32, token_shape(scene, 3), LAYOUT_ANY),
                    x);
}

static struct ggml_tensor *norm_gain_gate(struct scene *scene) {
    struct ggml_tensor *x = intermediate(scene, norm_gain(scene));
    return ggml_mul(scene->context, x,
                    intermediate(scene, ggml_silu(scene->context, floats(scene, token_shape(scene, 3)))));
}

static struct ggml_tensor *gate(struct scene *scene) {
    struct ggml_tensor *opening =
        intermediate(scene, ggml_sigmoid(scene->context, first_input(scene, token_shape(scene, 3))));
    return ggml_mul(scene->context, floats(scene, token_shape(scene, 3)), opening);
}

static struct ggml_tensor *projected(struct scene *scene, struct ggml_tensor *x) {
    return ggml_mul_mat(scene->context, floats(scene, SHAPE(x->ne[0], COLUMNS)), x);
}

static struct ggml_tensor *with_residual(struct scene *scene, struct ggml_tensor *x) {
    x = intermediate(scene, x);
    return ggml_add(scene->context, x, floats(scene, token_shape(scene, 1)));
}

static struct ggml_tensor *product_add(struct scene *scene) {
    return with_residual(scene, projected(scene, first_input(scene, token_shape(scene, 1))));
}

static struct ggml_tensor *glu_product(struct scene *scene) {
    struct ggml_tensor *opening = first_input(scene, token_shape(scene, 1));
    struct ggml_tensor *up = floats(scene, token_shape(scene, 1));
    return projected(scene, intermediate(scene, ggml_swiglu_split(scene->context, opening, up)));
}

static struct ggml_tensor *glu_product_add(struct scene *scene) {
    return with_residual(scene, glu_product(scene));
}

static struct ggml_tensor *rope_store(struct scene *scene) {
    struct ggml_tensor *keys = first_input(scene, token_shape(scene, 5));
    const int64_t row = keys->ne[0] * keys->ne[1], tokens = keys->ne[2];
    struct ggml_tensor *positions = scene_input(scene, GGML_TYPE_I32, SHAPE(tokens));
    scene_set_range(scene, 0, 1000);
    keys =
        intermediate(scene, ggml_rope(scene->context, keys, positions, COLUMNS / 2, GGML_ROPE_TYPE_NORMAL));
    keys = intermediate(scene, ggml_view_2d(scene->context, keys, row, tokens, keys->nb[2], 0));
    struct ggml_tensor *cache = scene_view(scene, GGML_TYPE_F32, SHAPE(row, 9), LAYOUT_SPACED_ROWS);
    struct ggml_tensor *cells = scene_input(scene, GGML_TYPE_I64, SHAPE(tokens));
    scene_set_distinct(scene, 9);
    return ggml_set_rows(scene->context, cache, keys, cells);
}

static struct ggml_tensor *weighted_sum(struct scene *scene) {
    struct ggml_tensor *outputs = first_input(scene, token_shape(scene, USED_EXPERTS)), *sum = NULL;
    struct ggml_tensor *weights = floats(scene, SHAPE(1, USED_EXPERTS, outputs->ne[2]));
    outputs = intermediate(scene, ggml_mul(scene->context, outputs, weights));
    for (int slot = 0; slot < USED_EXPERTS; slot++) {
        struct ggml_tensor *term = ggml_view_2d(scene->context, outputs, COLUMNS, outputs->ne[2],
                                                outputs->nb[2], slot * outputs->nb[1]);
        sum = sum ? ggml_add(scene->context, intermediate(scene, sum), term) : term;
    }
    return sum;
}

static struct ggml_tensor *token_rows(struct scene *scene) {
    return floats(scene, SHAPE(COLUMNS, token_shape(scene, 1).ne[2]));
}

static struct ggml_tensor *weighted_sum_add(struct scene *scene) {
    struct ggml_tensor *sum = intermediate(scene, weighted_sum(scene));
    return ggml_add(scene->context, sum, token_rows(scene));
}

static struct ggml_tensor *weighted_sum_add_add(struct scene *scene) {
    struct ggml_tensor *sum = intermediate(scene, weighted_sum_add(scene));
    return ggml_add(scene->context, token_rows(scene), sum);
}

static struct ggml_tensor *router_logits(struct scene *scene) {
    return first_input(scene, SHAPE(COLUMNS + 5, token_shape(scene, 1).ne[2]));
}

// Returns the weights. The ids are an output too.
static struct ggml_tensor *choose_experts(struct scene *scene, struct ggml_tensor *scores,
                                          struct ggml_tensor *ranked) {
    struct ggml_tensor *ids = ggml_argsort_top_k(scene->context, ranked, USED_EXPERTS);
    scene_output(scene, ids);
    return ggml_get_rows(scene->context,
                         ggml_reshape_3d(scene->context, scores, 1, scores->ne[0], scores->ne[1]), ids);
}

static struct ggml_tensor *soft_max_router(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *scores = intermediate(scene, ggml_soft_max(context, router_logits(scene)));
    struct ggml_tensor *weights =
        ggml_reshape_2d(context, choose_experts(scene, scores, scores), USED_EXPERTS, scores->ne[1]);
    struct ggml_tensor *total = intermediate(scene, ggml_sum_rows(context, weights));
    weights = ggml_div(context, weights, intermediate(scene, ggml_clamp(context, total, 0.22F, INFINITY)));
    return ggml_scale(context, ggml_reshape_3d(context, weights, 1, USED_EXPERTS, scores->ne[1]), 2.5F);
}

static struct ggml_tensor *biased_router(struct scene *scene) {
    struct ggml_tensor *scores = intermediate(scene, ggml_sigmoid(scene->context, router_logits(scene)));
    struct ggml_tensor *biased = ggml_add(scene->context, scores, floats(scene, SHAPE(scores->ne[0])));
    return choose_experts(scene, scores, intermediate(scene, biased));
}

static const struct pattern patterns[] = {{"fuse_norm_scale", norm_scale},
                                          {"fuse_norm_gain", norm_gain},
                                          {"fuse_norm_gain_add", norm_gain_add},
                                          {"fuse_norm_gain_gate", norm_gain_gate},
                                          {"fuse_gate", gate},
                                          {"fuse_rope_store", rope_store},
                                          {"fuse_weighted_sum", weighted_sum},
                                          {"fuse_weighted_sum_add", weighted_sum_add},
                                          {"fuse_weighted_sum_add_add", weighted_sum_add_add},
                                          {"fuse_router", soft_max_router},
                                          {"fuse_router", biased_router},
                                          {"fuse_product_add", product_add, 1},
                                          {"fuse_glu_product", glu_product, 1},
                                          {"fuse_glu_product_add", glu_product_add, 1}};

static void build_trial(struct scene *scene) {
    intermediates_built = 0;
    scene_output(scene, ((const struct trial *)scene->parameters)->pattern->build(scene));
}

// Computes and destroys the scene.
static void judge(struct scene *scene, const struct recipe *recipe, bool fused) {
    const struct trial *trial = recipe->parameters;
    if (scene_uses_fusion(scene, trial->pattern->fusion) != fused) {
        fail_msg("%s %s with obstacle %d at place %d", trial->pattern->fusion,
                 fused ? "does not apply" : "applies", trial->obstacle, trial->place);
    }
    assert_true(!fused || scene_dispatch_count(scene) <= 1 + trial->pattern->preparations);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, recipe, F32_ROUNDING);
    scene_destroy(scene);
}

static void run_trial(struct trial trial, enum allocation allocation, bool fused) {
    const struct recipe recipe = {build_trial, &trial, .seed = trial.tokens, allocation};
    judge(scene_create(&recipe, scoria_backend()), &recipe, fused);
}

static void each_pattern_becomes_one_dispatch(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        run_trial((struct trial){pattern, .tokens = 1}, ALLOCATE_APART, true);
        run_trial((struct trial){pattern, .tokens = 1}, ALLOCATE_SCHEDULED, true);
        run_trial((struct trial){pattern, .tokens = 7}, ALLOCATE_SCHEDULED, true);
    }
}

static void an_intermediate_that_is_needed_is_written(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        int place = 0;
        do {
            run_trial((struct trial){pattern, 3, ANOTHER_READER, place}, ALLOCATE_REUSING, false);
            run_trial((struct trial){pattern, 3, AN_OUTPUT, place}, ALLOCATE_REUSING, false);
        } while (++place < intermediates_built);
    }
}

static void a_read_is_not_moved_past_a_write(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        run_trial((struct trial){pattern, 3, INPUT_CHANGES}, ALLOCATE_APART, false);
    }
}

// An allocator may do this, since unfused nodes have finished with the input by then.
static void a_result_is_not_fused_over_its_input(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        const struct recipe recipe = {build_trial, &(struct trial){pattern, .tokens = 3}};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        struct ggml_tensor *result = ggml_graph_node(scene->graph, -1);
        if (result->view_src) {
            scene_destroy(scene); // a cache never moves
            continue;
        }
        result->data = (char *)scene->inputs[0].tensor->data + 16;
        judge(scene, &recipe, false);
    }
}

static void a_node_in_an_unknown_mode_is_not_absorbed(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        struct scene *scene =
            scene_create(&(struct recipe){build_trial, &(struct trial){pattern, 3}}, scoria_backend());
        for (int i = 0; i < ggml_graph_n_nodes(scene->graph); i++) {
            struct ggml_tensor *node = ggml_graph_node(scene->graph, i);
            int32_t *unused_word = &node->op_params[node->op == GGML_OP_ROPE ? 0 : NODE_WORDS - 1];
            *unused_word = 1;
            assert_int_equal(scene_uses_fusion(scene, pattern->fusion), !node_runs(node));
            *unused_word = 0;
        }
        scene_destroy(scene);
    }
}

// In each of these, a node that a fusion would leave unwritten is also an operand that it would load.
static void build_repeated_operands(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = floats(scene, SHAPE(COLUMNS)), *gain = floats(scene, SHAPE(COLUMNS));
    struct ggml_tensor *y = ggml_rms_norm(context, x, 1e-6F);
    scene_output(scene, ggml_mul(context, y, y));
    y = ggml_mul(context, ggml_rms_norm(context, x, 1e-6F), gain);
    scene_output(scene, ggml_add(context, y, y));
    y = ggml_rms_norm(context, x, 1e-6F);
    scene_output(scene, ggml_add(context, ggml_mul(context, y, gain), y));
    y = ggml_swiglu_split(context, x, gain);
    scene_output(scene,
                 ggml_add(context, ggml_mul_mat(context, floats(scene, SHAPE(COLUMNS, COLUMNS)), y), y));
    y = ggml_sigmoid(context, x);
    scene_output(scene, choose_experts(scene, y, ggml_add(context, y, y)));
}

static void an_operand_that_is_used_twice_is_written(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_repeated_operands, NULL, 1, F32_ROUNDING);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pattern_becomes_one_dispatch),
        cmocka_unit_test(an_intermediate_that_is_needed_is_written),
        cmocka_unit_test(an_operand_that_is_used_twice_is_written),
        cmocka_unit_test(a_read_is_not_moved_past_a_write),
        cmocka_unit_test(a_result_is_not_fused_over_its_input),
        cmocka_unit_test(a_node_in_an_unknown_mode_is_not_absorbed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
