// A graph that holds declined nodes, as an RPC server gets them: nobody has asked what the device accepts.
#include <string.h>

#include "support/compare.h"

#define ROUNDS 3

static int warnings;
static char last_line[512];

static void keep_line(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    warnings += level == GGML_LOG_LEVEL_WARN;
    strncpy(last_line, text, sizeof last_line - 1);
}

static struct ggml_tensor *pooled(struct scene *scene, struct ggml_tensor *rows) {
    struct ggml_tensor *node = ggml_pool_1d(scene->context, rows, GGML_OP_POOL_AVG, 2, 2, 0);
    assert_false(ggml_backend_supports_op(scoria_backend(), node));
    return node;
}

// Declined nodes come first, last, side by side, and between a norm and the gain that it would fuse with.
static void build_with_pooling(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *rows = pooled(scene, scene_input(scene, GGML_TYPE_F32, SHAPE(256, 3)));
    struct ggml_tensor *normed = ggml_rms_norm(context, rows, 1e-6F);
    scene_output(scene, pooled(scene, pooled(scene, normed)));
    struct ggml_tensor *scaled = ggml_mul(context, normed, scene_input(scene, GGML_TYPE_F32, SHAPE(128)));
    scene_output(scene, pooled(scene, ggml_add(context, scaled, rows)));
}

static void declined_nodes_run_on_the_cpu_with_one_warning(void **state) {
    (void)state;
    for (enum allocation allocation = ALLOCATE_APART; allocation <= ALLOCATE_REUSING; allocation++) {
        struct recipe recipe = {build_with_pooling, .allocation = allocation};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        for (; recipe.seed < ROUNDS; recipe.seed++) {
            scene_fill(scene, recipe.seed);
            scene_compute(scene);
            assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
        }
        scene_destroy(scene);
    }
    assert_int_equal(warnings, 1);
}

static void build_with_unknown_mode(struct scene *scene) {
    struct ggml_tensor *node = ggml_sqr(scene->context, scene_input(scene, GGML_TYPE_F32, SHAPE(8)));
    node->op_params[3] = 1;
    scene_output(scene, node);
}

// The CPU would ignore the mode.
static void an_unknown_mode_fails_the_graph(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_with_unknown_mode}, scoria_backend());
    assert_int_equal(ggml_backend_graph_compute(scene->backend, scene->graph), GGML_STATUS_FAILED);
    assert_non_null(strstr(last_line, "op_params word 3 is set"));
    scene_destroy(scene);
}

int main(void) {
    cpu_backend();
    scoria_backend();
    ggml_log_set(keep_line, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(declined_nodes_run_on_the_cpu_with_one_warning),
        cmocka_unit_test(an_unknown_mode_fails_the_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
