// Results that a later node overwrites may move or be dropped. All others stay where ggml put them.
#include "plugin/plugin.h"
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

static void build_gated_alias(struct scene *scene) {
    struct ggml_tensor *opening = ggml_neg(scene->context, floats(scene, ELEMENTS));
    scene_output(scene, ggml_mul(scene->context, opening, floats(scene, ELEMENTS)));
}

// The second input is put where the NEG writes, though no view says so. Fused, the NEG would never be
// written.
static void a_tensor_that_is_placed_over_another_reads_its_bytes(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_gated_alias}, scoria_backend());
    float *inputs = values_read(scene->inputs[0].tensor);
    scene->inputs[1].tensor->data = ggml_graph_node(scene->graph, 0)->data;
    scene_compute(scene);
    float *results = values_read(scene->outputs[0]);
    for (int i = 0; i < ELEMENTS; i++) {
        assert_true(results[i] == inputs[i] * inputs[i]);
    }
    free(inputs);
    free(results);
    scene_destroy(scene);
}

// The gate's input is dead to ggml once the SIGMOID has run, and the fused kernel reads it a node later.
static void build_late_read(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = floats(scene, ELEMENTS), *gate = ggml_sigmoid(context, ggml_sqr(context, x));
    ggml_build_forward_expand(scene->graph, gate);
    struct ggml_tensor *between = ggml_roll(context, x, 1, 0, 0, 0);
    ggml_build_forward_expand(scene->graph, between);
    scene_output(scene, ggml_mul(context, between, gate));
}

// Compiles it with the ROLL laid over the SQR, for an arena of this size, and runs it.
static bool late_read_is_fused(uint64_t arena_bytes) {
    const struct recipe recipe = {build_late_read};
    struct scene *scene = scene_create(&recipe, scoria_backend());
    ggml_graph_node(scene->graph, 2)->data = ggml_graph_node(scene->graph, 0)->data;
    const struct executor *executor = backend_executor(scoria_backend());
    const struct compile_options options = {
        {gpu_buffer_range(executor->arena).address, arena_bytes}, true, true, true};
    struct scene_plan compiled;
    struct error error = {0};
    scene_plan_init(&compiled, scene);
    plan_finish(&compiled.plan);
    assert_true(compile(&compiled.plan, &compiled.graph, &executor->target, options, &error));
    assert_true(compiled.plan.arena_bytes <= arena_bytes);
    assert_true(executor_run_steps(executor, &compiled.plan, 0, compiled.plan.step_count, &error));
    assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
    const bool is_fused = compiled.plan.step_count == 3;
    scene_plan_finish(&compiled);
    scene_destroy(scene);
    return is_fused;
}

static void a_value_in_a_fusions_way_moves_or_else_the_fusion_goes(void **state) {
    (void)state;
    assert_true(late_read_is_fused(ELEMENTS * sizeof(float)));
    assert_false(late_read_is_fused(0));
}

static void the_arena_is_there_before_the_first_graph(void **state) {
    (void)state;
    ggml_backend_t backend = ggml_backend_dev_init(ggml_backend_get_device(scoria_backend()), NULL);
    assert_int_equal(gpu_buffer_range(backend_executor(backend)->arena).bytes, ARENA_BYTES);
    ggml_backend_free(backend);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reused_bytes_do_not_chain_independent_nodes),
        cmocka_unit_test(large_results_are_right_too),
        cmocka_unit_test(an_intermediate_that_keeps_its_bytes_can_be_read),
        cmocka_unit_test(a_node_without_a_reader_still_runs),
        cmocka_unit_test(a_tensor_that_is_placed_over_another_reads_its_bytes),
        cmocka_unit_test(a_value_in_a_fusions_way_moves_or_else_the_fusion_goes),
        cmocka_unit_test(the_arena_is_there_before_the_first_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
