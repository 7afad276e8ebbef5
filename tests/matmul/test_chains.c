// Chains of elementwise nodes around a matmul: which of them join its prologue and epilogue, and that each
// gives what the nodes would give one by one.
#include "matmul/spec.h"
#include "support/values.h"

#define K 64
#define M 20
#define EXPERTS 12
#define USED 3
#define MAX_TOKENS 11

typedef struct ggml_tensor *chain_builder(struct scene *scene);

struct chain_case {
    const char *name;
    chain_builder *build;
    size_t levels, dispatches; // for one token
    bool has_norm;             // which a prologue sums in another order than the norm's own kernel
    bool is_in_short_run;      // with several tokens too
};

struct run {
    const struct chain_case *chain;
    int64_t tokens;
    bool keeps_every_node;      // as an output, so that none can be fused
    enum ggml_type weight_type; // of the dense matmuls
};

static const struct run *run_of(const struct scene *scene) {
    return scene->parameters;
}

static struct ggml_tensor *floats(struct scene *scene, struct shape shape) {
    return scene_input(scene, GGML_TYPE_F32, shape);
}

// The first tokens of one input, so that a token is the same in every batch.
static struct ggml_tensor *tokens_of(struct scene *scene, int64_t width) {
    struct ggml_tensor *all = floats(scene, SHAPE(width, MAX_TOKENS));
    return ggml_view_2d(scene->context, all, width, run_of(scene)->tokens, all->nb[1], 0);
}

static struct ggml_tensor *slots_of(struct scene *scene, int64_t width, int64_t slots) {
    return ggml_reshape_3d(scene->context, tokens_of(scene, width * slots), width, slots,
                           run_of(scene)->tokens);
}

static struct ggml_tensor *project(struct scene *scene, struct ggml_tensor *x, int64_t m) {
    struct ggml_tensor *weights = scene_input(scene, run_of(scene)->weight_type, SHAPE(x->ne[0], m));
    scene_set_range(scene, -0.25F, 0.25F);
    return ggml_mul_mat(scene->context, weights, x);
}

static struct ggml_tensor *sums(struct scene *scene) {
    return project(scene, tokens_of(scene, K), M);
}

static struct ggml_tensor *norm_with_gain(struct scene *scene, struct ggml_tensor *x) {
    return ggml_mul(scene->context, ggml_rms_norm(scene->context, x, 1e-6F), floats(scene, SHAPE(x->ne[0])));
}

static struct ggml_tensor *expert_ids(struct scene *scene) {
    struct ggml_tensor *all = scene_input(scene, GGML_TYPE_I32, SHAPE(USED, MAX_TOKENS));
    scene_set_distinct(scene, EXPERTS);
    return ggml_view_2d(scene->context, all, USED, run_of(scene)->tokens, all->nb[1], 0);
}

static struct ggml_tensor *biased_experts(struct scene *scene, struct ggml_tensor *x, int64_t m,
                                          struct ggml_tensor *ids, struct ggml_tensor *bias_ids) {
    struct ggml_tensor *weights = floats(scene, SHAPE(x->ne[0], m, EXPERTS));
    scene_set_range(scene, -0.25F, 0.25F);
    x = ggml_mul_mat_id(scene->context, weights, x, ids);
    return ggml_add_id(scene->context, x, floats(scene, SHAPE(m, EXPERTS)), bias_ids);
}

// Every way to broadcast an operand, on either side where the op commutes.
static struct ggml_tensor *scale_bias_gate_residual(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = sums(scene);
    x = ggml_mul(context, x, floats(scene, SHAPE(1)));
    x = ggml_sub(context, x, floats(scene, SHAPE(M)));
    x = ggml_div(context, x, tokens_of(scene, 1));
    scene_set_range(scene, 0.5F, 2);
    return ggml_add(context, tokens_of(scene, M), x);
}

static struct ggml_tensor *soft_cap(struct scene *scene) {
    struct ggml_context *context = scene->context;
    return ggml_scale_bias(context, ggml_tanh(context, ggml_scale(context, sums(scene), 0.7F)), 3, 0.25F);
}

static struct ggml_tensor *bias_by_head(struct scene *scene) {
    struct ggml_tensor *x = ggml_reshape_3d(scene->context, sums(scene), M / 4, 4, run_of(scene)->tokens);
    return ggml_add(scene->context, x, floats(scene, SHAPE(M / 4, 4)));
}

static struct ggml_tensor *bias_for_every_head(struct scene *scene) {
    struct ggml_tensor *x = ggml_reshape_3d(scene->context, sums(scene), M / 4, 4, run_of(scene)->tokens);
    return ggml_add(scene->context, x, floats(scene, SHAPE(M / 4)));
}

static struct ggml_tensor *sums_as_subtrahend(struct scene *scene) {
    struct ggml_tensor *x = sums(scene);
    return ggml_sub(scene->context, tokens_of(scene, M), x);
}

static struct ggml_tensor *value_read_twice(struct scene *scene) {
    struct ggml_tensor *x = sums(scene);
    return ggml_add(scene->context, ggml_sqr(scene->context, x), x);
}

// One operand more than the arguments hold.
static struct ggml_tensor *five_residuals(struct scene *scene) {
    struct ggml_tensor *x = sums(scene);
    for (int i = 0; i < 5; i++) {
        x = ggml_add(scene->context, x, tokens_of(scene, M));
    }
    return x;
}

static struct ggml_tensor *squared_relu_between_matmuls(struct scene *scene) {
    struct ggml_tensor *x = project(scene, tokens_of(scene, K), K);
    return project(scene, ggml_sqr(scene->context, ggml_relu(scene->context, x)), M);
}

static struct ggml_tensor *glu_from_its_parts(struct scene *scene) {
    struct ggml_tensor *x = tokens_of(scene, K);
    struct ggml_tensor *gate = ggml_silu(scene->context, project(scene, x, K));
    return project(scene, ggml_mul(scene->context, gate, project(scene, x, K)), M);
}

static struct ggml_tensor *steps_around_a_glu(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *up = tokens_of(scene, K);
    up = ggml_add(context, up, floats(scene, SHAPE(K)));
    struct ggml_tensor *x = ggml_swiglu_split(context, tokens_of(scene, K), up);
    return project(scene, ggml_mul(context, x, tokens_of(scene, 1)), M);
}

static struct ggml_tensor *glu_that_is_also_the_residual(struct scene *scene) {
    struct ggml_tensor *gates = tokens_of(scene, K);
    struct ggml_tensor *x = ggml_swiglu_split(scene->context, gates, tokens_of(scene, K));
    return ggml_add(scene->context, project(scene, x, K), x);
}

static struct ggml_tensor *experts_with_biases(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *ids = expert_ids(scene), *x = slots_of(scene, K, 1), *sum = NULL;
    struct ggml_tensor *gates = biased_experts(scene, x, K, ids, ids);
    x = ggml_swiglu_oai(context, gates, biased_experts(scene, x, K, ids, ids), 1.702F, 7);
    x = biased_experts(scene, x, M, ids, ids);
    x = ggml_mul(context, x, slots_of(scene, 1, USED));
    for (size_t slot = 0; slot < USED; slot++) {
        struct ggml_tensor *term = ggml_view_2d(context, x, M, x->ne[2], x->nb[2], slot * x->nb[1]);
        sum = sum ? ggml_add(context, sum, term) : term;
    }
    return ggml_add(context, ggml_scale(context, sum, 0.5F), tokens_of(scene, M));
}

static struct ggml_tensor *biases_of_other_experts(struct scene *scene) {
    struct ggml_tensor *ids = expert_ids(scene), *others = expert_ids(scene);
    return biased_experts(scene, slots_of(scene, K, 1), M, ids, others);
}

// The first residual is computed for the last ADD beside the second matmul, which does not wait for it.
static struct ggml_tensor *norm_after_the_projection(struct scene *scene) {
    struct ggml_tensor *x = norm_with_gain(scene, project(scene, tokens_of(scene, K), K));
    struct ggml_tensor *residual = ggml_add(scene->context, x, tokens_of(scene, K));
    x = norm_with_gain(scene, project(scene, norm_with_gain(scene, residual), K));
    return ggml_add(scene->context, x, residual);
}

static struct ggml_tensor *steps_around_a_norm(struct scene *scene) {
    struct ggml_tensor *x = norm_with_gain(scene, ggml_scale(scene->context, tokens_of(scene, K), 1e-3F));
    return project(scene, ggml_add(scene->context, x, floats(scene, SHAPE(K))), M);
}

// The ADD stays in the first matmul's epilogue, although its other side is the graph's input.
static struct ggml_tensor *residual_before_a_norm(struct scene *scene) {
    struct ggml_tensor *x = tokens_of(scene, K);
    return project(scene, norm_with_gain(scene, ggml_add(scene->context, x, project(scene, x, K))), M);
}

#define CHAIN(build, ...) {#build, build, __VA_ARGS__}
static const struct chain_case chains[] = {
    CHAIN(scale_bias_gate_residual, 1, 1, .is_in_short_run = true),
    CHAIN(soft_cap, 1, 1),
    CHAIN(bias_by_head, 1, 1),
    CHAIN(squared_relu_between_matmuls, 2, 2),
    CHAIN(glu_from_its_parts, 2, 3),
    CHAIN(steps_around_a_glu, 1, 1),
    CHAIN(experts_with_biases, 2, 2, .is_in_short_run = true),
    CHAIN(norm_after_the_projection, 3, 4, .has_norm = true, .is_in_short_run = true),
    CHAIN(steps_around_a_norm, 1, 1, .has_norm = true),
    CHAIN(residual_before_a_norm, 2, 2, .has_norm = true),
    // These are near misses.
    CHAIN(bias_for_every_head, 2, 2),
    CHAIN(sums_as_subtrahend, 2, 2),
    CHAIN(value_read_twice, 3, 3),
    CHAIN(five_residuals, 2, 2),
    CHAIN(glu_that_is_also_the_residual, 2, 2),
    CHAIN(biases_of_other_experts, 2, 2),
};

static void build_run(struct scene *scene) {
    scene_output(scene, run_of(scene)->chain->build(scene));
    for (int i = 0; run_of(scene)->keeps_every_node && i < ggml_graph_n_nodes(scene->graph); i++) {
        ggml_set_output(ggml_graph_node(scene->graph, i));
    }
}

static void each_takes_its_levels_and_dispatches(void **state) {
    (void)state;
    for (const struct chain_case *chain = chains; chain < chains + COUNT_OF(chains); chain++) {
        struct scene *scene =
            scene_create(&(struct recipe){build_run, &(struct run){chain, 1}}, scoria_backend());
        const size_t levels = scene_level_count(scene), dispatches = scene_dispatch_count(scene);
        if (levels != chain->levels || dispatches != chain->dispatches) {
            fail_msg("%s takes %zu levels and %zu dispatches", chain->name, levels, dispatches);
        }
        scene_destroy(scene);
    }
}

// Above 8 tokens the input is converted to f16.
static void each_matches_the_cpu(void **state) {
    (void)state;
    for (const struct chain_case *chain = chains; chain < chains + COUNT_OF(chains); chain++) {
        print_message("%s\n", chain->name);
        assert_matches_cpu(&(struct recipe){build_run, &(struct run){chain, 1}, 1, ALLOCATE_REUSING},
                           FLOAT_ERROR);
        if (chain->is_in_short_run || is_full_run()) {
            assert_matches_cpu(
                &(struct recipe){build_run, &(struct run){chain, MAX_TOKENS}, 2, ALLOCATE_REUSING},
                HALF_ERROR);
        }
    }
}

static void assert_same_first_token(const struct run *alone, const struct run *other) {
    struct scene *scenes[] = {scene_create(&(struct recipe){build_run, alone}, scoria_backend()),
                              scene_create(&(struct recipe){build_run, other}, scoria_backend())};
    scene_compute(scenes[0]);
    scene_compute(scenes[1]);
    float *expected = values_read(scenes[0]->outputs[0]), *actual = values_read(scenes[1]->outputs[0]);
    if (memcmp(expected, actual, ggml_nbytes(scenes[0]->outputs[0])) != 0) {
        fail_msg("%s has other bits", alone->chain->name);
    }
    free(expected);
    free(actual);
    scene_destroy(scenes[0]);
    scene_destroy(scenes[1]);
}

static void a_token_has_the_same_bits_in_a_batch(void **state) {
    (void)state;
    for (const struct chain_case *chain = chains; chain < chains + COUNT_OF(chains); chain++) {
        if (chain->is_in_short_run || is_full_run()) {
            assert_same_first_token(&(struct run){chain, 1}, &(struct run){chain, 3});
        }
    }
}

static void steps_round_as_their_nodes_do(void **state) {
    (void)state;
    for (const struct chain_case *chain = chains; chain < chains + COUNT_OF(chains); chain++) {
        if (!chain->has_norm) {
            assert_same_first_token(&(struct run){chain, 1},
                                    &(struct run){chain, 1, .keeps_every_node = true});
        }
    }
}

// In a prompt: the conversions of two inputs, the grouping by expert, two matmuls and the combine.
static void biases_of_experts_have_no_dispatch_in_a_prompt(void **state) {
    (void)state;
    const struct run run = {&(struct chain_case)CHAIN(experts_with_biases), MAX_TOKENS};
    struct scene *scene = scene_create(&(struct recipe){build_run, &run}, scoria_backend());
    const bool is_tiled =
        gpu_device_caps(scoria_gpu())->kind == GPU_SOFTWARE; // a GPU gives so small a matmul to GEMV
    assert_int_equal(scene_dispatch_count(scene), is_tiled ? 6 : 5);
    scene_destroy(scene);
}

// An activation that saturates must not make the kernel's self-test fail on the rounding of an int8 input.
static void an_activation_may_follow_quantised_weights(void **state) {
    (void)state;
    const struct chain_case activated[] = {CHAIN(soft_cap), CHAIN(squared_relu_between_matmuls)};
    for (size_t i = 0; i < COUNT_OF(activated); i++) {
        const struct run run = {&activated[i], 1, .weight_type = i ? GGML_TYPE_Q4_0 : GGML_TYPE_Q8_0};
        assert_matches_cpu(&(struct recipe){build_run, &run}, 2 * BYTE_ERROR);
    }
}

int main(int argc, char **argv) {
    read_extent(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_takes_its_levels_and_dispatches),
        cmocka_unit_test(each_matches_the_cpu),
        cmocka_unit_test(a_token_has_the_same_bits_in_a_batch),
        cmocka_unit_test(steps_round_as_their_nodes_do),
        cmocka_unit_test(biases_of_experts_have_no_dispatch_in_a_prompt),
        cmocka_unit_test(an_activation_may_follow_quantised_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
