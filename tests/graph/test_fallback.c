// A graph that holds declined nodes, as an RPC server gets them: nobody has asked what the device accepts.
#include <string.h>

#include "support/compare.h"
#include "support/rig.h"

#define ROUNDS 3

static int count_logged(const char *text) {
    int count = 0;
    for (const char *at = strstr(logged(), text); at; at = strstr(at + 1, text)) {
        count++;
    }
    return count;
}

static struct ggml_tensor *declined(struct scene *scene, struct ggml_tensor *rows) {
    struct ggml_tensor *node = ggml_win_unpart(scene->context, rows, 3, 1, 3);
    assert_false(ggml_backend_supports_op(scoria_backend(), node));
    return node;
}

// Declined nodes come first, last, side by side, and between a norm and the gain that it would fuse with.
static void build_with_declined_nodes(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *rows = declined(scene, scene_input(scene, GGML_TYPE_F32, SHAPE(128, 3)));
    struct ggml_tensor *normed = ggml_rms_norm(context, rows, 1e-6F);
    scene_output(scene, declined(scene, declined(scene, normed)));
    struct ggml_tensor *scaled = ggml_mul(context, normed, scene_input(scene, GGML_TYPE_F32, SHAPE(128)));
    scene_output(scene, declined(scene, ggml_add(context, scaled, rows)));
}

static void declined_nodes_run_on_the_cpu_with_one_warning(void **state) {
    (void)state;
    for (enum allocation allocation = ALLOCATE_APART; allocation <= ALLOCATE_REUSING; allocation++) {
        struct recipe recipe = {build_with_declined_nodes, .allocation = allocation};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        for (; recipe.seed < ROUNDS; recipe.seed++) {
            scene_fill(scene, recipe.seed);
            scene_compute(scene);
            assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
        }
        scene_destroy(scene);
    }
    assert_int_equal(count_logged("\n"), 1);
    assert_logged("run on the CPU");
}

// It writes the weights and both moments. Scoria takes only packed parameters, and the CPU reads the first
// seven.
static void build_declined_step(struct scene *scene) {
    struct ggml_tensor *operands[5];
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        operands[i] = scene_input(scene, GGML_TYPE_F32, SHAPE(14));
        scene_set_range(scene, 0.5F, 0.9F);
        scene_output(scene, operands[i]);
    }
    ggml_set_param(operands[0]);
    struct ggml_tensor *parameters = ggml_view_2d(scene->context, operands[4], 1, 7, 2 * sizeof(float), 0);
    scene_output(scene, ggml_opt_step_adamw(scene->context, operands[0], operands[1], operands[2],
                                            operands[3], parameters));
}

// The scheduler gets the scene with all its tensors in the device's memory, as a model's weights are.
static struct scene *run_on_resident_tensors(const struct recipe *recipe, bool is_scheduled) {
    struct scene *scene = scene_create(recipe, scoria_backend());
    ggml_backend_t backends[] = {scoria_backend(), cpu_backend()};
    scene->scheduler =
        is_scheduled ? ggml_backend_sched_new(backends, NULL, COUNT_OF(backends), 1024, false, true) : NULL;
    scene_compute(scene);
    return scene;
}

static void a_declined_step_changes_its_sources(void **state) {
    (void)state;
    const struct recipe recipe = {build_declined_step};
    for (int is_scheduled = 0; is_scheduled <= 1; is_scheduled++) {
        struct scene *scene = run_on_resident_tensors(&recipe, is_scheduled);
        assert_scene_matches_cpu(scene, &recipe, EXACT);
        scene_destroy(scene);
    }
    assert_logged("the parameters are not packed");
}

enum strange_node { ACCEPTED_OP, DECLINED_FOR_ITS_TYPE, MISSING_OP, UNKNOWN_POOLING, STRANGE_NODES };

static void build_with_unknown_mode(struct scene *scene) {
    const enum strange_node kind = *(const enum strange_node *)scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x =
        scene_input(scene, kind == DECLINED_FOR_ITS_TYPE ? GGML_TYPE_F16 : GGML_TYPE_F32, SHAPE(8, 2));
    struct ggml_tensor *node = kind == ACCEPTED_OP             ? ggml_sqr(context, x)
                               : kind == DECLINED_FOR_ITS_TYPE ? ggml_sum(context, x)
                               : kind == MISSING_OP ? ggml_win_unpart(context, x, 2, 1, 2)
                                                    : ggml_pool_1d(context, x, GGML_OP_POOL_AVG, 2, 2, 0);
    assert_int_equal(ggml_backend_supports_op(scene->backend, node),
                     kind == ACCEPTED_OP || kind == UNKNOWN_POOLING);
    node->op_params[kind == UNKNOWN_POOLING ? 0 : 3] = GGML_OP_POOL_COUNT;
    scene_output(scene, node);
}

// The CPU would ignore the mode. The scheduler is warned, once; a graph that was not scheduled fails.
static void an_unknown_mode_never_passes_in_silence(void **state) {
    (void)state;
    for (enum strange_node kind = ACCEPTED_OP; kind < STRANGE_NODES; kind++) {
        const char *reason = kind == UNKNOWN_POOLING ? "op_params word 0 is 2" : "op_params word 3 is set";
        struct rig rig;
        rig_open(&rig);
        log_start();
        struct scene *scene = scene_create(&(struct recipe){build_with_unknown_mode, &kind}, rig.backend);
        assert_false(ggml_backend_supports_op(rig.backend, scene->outputs[0]));
        assert_false(ggml_backend_supports_op(rig.backend, scene->outputs[0]));
        assert_int_equal(count_logged("the CPU may ignore its mode"), 1);
        assert_logged(reason);

        log_start();
        assert_int_equal(ggml_backend_graph_compute(rig.backend, scene->graph), GGML_STATUS_FAILED);
        assert_logged(reason);
        scene_destroy(scene);
        rig_close(&rig);
    }
}

int main(void) {
    cpu_backend();
    scoria_backend();
    log_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declined_nodes_run_on_the_cpu_with_one_warning),
        cmocka_unit_test(a_declined_step_changes_its_sources),
        cmocka_unit_test(an_unknown_mode_never_passes_in_silence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
