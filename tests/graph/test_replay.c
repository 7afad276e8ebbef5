// A graph that is edited or rebuilt between two runs is planned again, and not replayed as it was.
#include "plugin/plugin.h"
#include "runtime/executor.h"
#include "support/compare.h"

#define COLUMNS 32

static void build_scaled_sum(struct scene *scene) {
    struct ggml_tensor *a = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS));
    struct ggml_tensor *b = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS));
    // As outputs, the inputs outlive a run.
    scene_output(scene, a);
    scene_output(scene, b);
    scene_output(scene, ggml_add(scene->context, ggml_scale(scene->context, a, 2), b));
}

// Through the scheduler, the graph keeps its uid from one run to the next.
static void assert_edits_are_seen(enum allocation allocation) {
    const struct recipe recipe = {build_scaled_sum, .allocation = allocation};
    struct scene *scenes[] = {scene_create(&recipe, scoria_backend()), scene_create(&recipe, cpu_backend())};
    for (int edit = 0; edit < 5; edit++) {
        for (size_t i = 0; i < COUNT_OF(scenes); i++) {
            struct ggml_tensor *scale = ggml_graph_node(scenes[i]->graph, 0),
                               *sum = ggml_graph_node(scenes[i]->graph, 1);
            switch (edit) {
            case 1: scale->op_params[1] = scale->op_params[0]; break;
            case 2: sum->op = GGML_OP_MUL; break;
            case 3: scale->src[0] = sum->src[1]; break;
            case 4: sum->src[1]->data = scenes[i]->inputs[0].tensor->data; break;
            default: break;
            }
        }
        assert_same_results(scenes[0], scenes[1], F32_ROUNDING);
    }
    scene_destroy(scenes[0]);
    scene_destroy(scenes[1]);
}

static void an_edited_graph_is_planned_again(void **state) {
    (void)state;
    assert_edits_are_seen(ALLOCATE_APART);
    assert_edits_are_seen(ALLOCATE_SCHEDULED);
}

#define LONG_CHAIN 300

static void build_long_chain(struct scene *scene) {
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS));
    scene_output(scene, x);
    for (int i = 0; i < LONG_CHAIN; i++) {
        x = ggml_scale(scene->context, x, -1);
    }
    scene_output(scene, x);
}

// Parameters may change at any run, and anything else at each run.
static void a_large_edited_graph_is_planned_again(void **state) {
    (void)state;
    const struct recipe recipe = {build_long_chain, .allocation = ALLOCATE_SCHEDULED};
    struct scene *scenes[] = {scene_create(&recipe, scoria_backend()), scene_create(&recipe, cpu_backend())};
    for (int run = 0; run < 10; run++) {
        for (size_t i = 0; i < COUNT_OF(scenes); i++) {
            struct ggml_tensor *scale = ggml_graph_node(scenes[i]->graph, LONG_CHAIN - run - 1);
            if (run < 3) {
                scale->op = GGML_OP_SQR;
                scale->op_params[0] = 0;
            } else if (run == 8) {
                scale->op_params[1] = scale->op_params[0];
            }
        }
        assert_same_results(scenes[0], scenes[1], F32_ROUNDING);
    }
    scene_destroy(scenes[0]);
    scene_destroy(scenes[1]);
}

static void build_two_scalings(struct scene *scene) {
    struct ggml_tensor *one = scene_input(scene, GGML_TYPE_F32, SHAPE(1));
    scene_set_range(scene, 1, 1);
    scene_output(scene, ggml_scale(scene->context, one, 2));
    scene_output(scene, ggml_scale(scene->context, one, 7));
}

// The scheduler gives the whole graph a uid too, and ggml_graph_clear leaves it.
static void a_rebuilt_graph_is_planned_again(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_two_scalings}, scoria_backend());
    ggml_backend_t backends[] = {scoria_backend(), cpu_backend()};
    ggml_backend_sched_t scheduler =
        ggml_backend_sched_new(backends, NULL, COUNT_OF(backends), 1024, false, true);
    assert_true(ggml_backend_sched_alloc_graph(scheduler, scene->graph));
    for (int output = 0; output < 2; output++) {
        ggml_graph_clear(scene->graph);
        ggml_build_forward_expand(scene->graph, scene->outputs[output]);
        scene_compute(scene);
        float result = 0;
        ggml_backend_tensor_get(scene->outputs[output], &result, 0, sizeof result);
        assert_true(result == (output ? 7 : 2));
    }
    ggml_backend_sched_free(scheduler);
    scene_destroy(scene);
}

#define BLOCKS 100

static void build_blocks(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x =
        scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS, *(const int64_t *)scene->parameters));
    struct ggml_tensor *gain = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS));
    scene_set_range(scene, -0.02F, 0.02F);
    scene_output(scene, x);
    scene_output(scene, gain);
    for (int block = 0; block < BLOCKS; block++) {
        x = ggml_add(context, ggml_mul(context, ggml_rms_norm(context, x, 1e-6F), gain), x);
    }
    scene_output(scene, x);
}

// Each block is one dispatch, whether or not a cut follows it.
static void a_prompt_runs_in_parts_and_a_small_batch_whole(void **state) {
    (void)state;
    struct replay_cache *cache = &backend_executor(scoria_backend())->recordings;
    for (int64_t tokens = MAX_FIXED_TOKENS; tokens <= MAX_FIXED_TOKENS + 1; tokens++) {
        const struct recipe recipe = {build_blocks, &tokens, .allocation = ALLOCATE_SCHEDULED};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        replay_clear(cache);
        for (int run = 0; run < 2; run++) {
            scene_compute(scene);
            assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
            assert_int_equal(cache->count, tokens > MAX_FIXED_TOKENS ? 2 : 1);
        }
        size_t dispatches = 0;
        for (const struct recording *part = cache->oldest; part; part = part->newer) {
            dispatches += part->dispatch_count;
        }
        assert_int_equal(dispatches, BLOCKS);
        scene_destroy(scene);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_edited_graph_is_planned_again),
        cmocka_unit_test(a_large_edited_graph_is_planned_again),
        cmocka_unit_test(a_rebuilt_graph_is_planned_again),
        cmocka_unit_test(a_prompt_runs_in_parts_and_a_small_batch_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
