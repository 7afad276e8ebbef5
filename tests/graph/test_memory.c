// Results that a later node overwrites may move or be dropped. All others stay where ggml put them.
#include "support/compare.h"
#include "support/values.h"

#define ELEMENTS 64
#define BRANCHES 6

static struct ggml_tensor *floats(struct scene *scene, int64_t count) {
    return scene_input(scene, GGML_TYPE_F32, SHAPE(count));
}

// Branches of three nodes that depend on nothing but the input. The allocator lays them over each other.
static void build_branches(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = floats(scene, *(const int64_t *)scene->parameters);
    scene_output(scene, x);
    for (int branch = 0; branch < BRANCHES; branch++) {
        struct ggml_tensor *twice = ggml_concat(context, x, x, 1);
        scene_output(scene, ggml_sum_rows(context, ggml_scale(context, twice, (float)branch)));
    }
}

static void reused_bytes_do_not_chain_independent_nodes(void **state) {
    (void)state;
    const int64_t elements = ELEMENTS;
    const struct recipe recipe = {build_branches, &elements, .allocation = ALLOCATE_REUSING};
    struct scene *scene = scene_create(&recipe, scoria_backend());
    // The last branch stays where it is, since nothing overwrites it.
    assert_int_equal(scene_level_count(scene), 3);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
    scene_destroy(scene);
}

// Together they go round the arena, or each is too large to move.
static void large_results_are_right_too(void **state) {
    (void)state;
    const int64_t largest = 4 * MIB / (2 * sizeof(float));
    for (int64_t elements = largest; elements <= largest + 1; elements++) {
        assert_matches_cpu(&(struct recipe){build_branches, &elements, .allocation = ALLOCATE_REUSING}, 1e-3);
    }
}

static void build_chain(struct scene *scene) {
    struct ggml_tensor *square = ggml_sqr(scene->context, floats(scene, ELEMENTS));
    scene_output(scene, ggml_neg(scene->context, square));
}

static void an_intermediate_that_keeps_its_bytes_can_be_read(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_chain}, scoria_backend());
    scene_compute(scene);
    float *inputs = values_read(scene->inputs[0].tensor),
          *squares = values_read(ggml_graph_node(scene->graph, 0));
    for (int i = 0; i < ELEMENTS; i++) {
        assert_true(squares[i] == inputs[i] * inputs[i]);
    }
    free(inputs);
    free(squares);
    scene_destroy(scene);
}

static void build_unused(struct scene *scene) {
    struct ggml_tensor *x = floats(scene, ELEMENTS);
    ggml_build_forward_expand(scene->graph, ggml_sqr(scene->context, x));
    scene_output(scene, ggml_neg(scene->context, x));
}

// Timing loops repeat a node, or lay unused ones over each other.
static void a_node_without_a_reader_still_runs(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_unused}, scoria_backend());
    ggml_graph_node(scene->graph, 0)->data = scene->outputs[0]->data;
    assert_int_equal(scene_dispatch_count(scene), 2);
    ggml_graph_add_node(scene->graph, ggml_graph_node(scene->graph, 0));
    ggml_graph_add_node(scene->graph, ggml_graph_node(scene->graph, 0));
    assert_int_equal(scene_dispatch_count(scene), 4);
    assert_int_equal(scene_level_count(scene), 4);
    scene_destroy(scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reused_bytes_do_not_chain_independent_nodes),
        cmocka_unit_test(large_results_are_right_too),
        cmocka_unit_test(an_intermediate_that_keeps_its_bytes_can_be_read),
        cmocka_unit_test(a_node_without_a_reader_still_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
