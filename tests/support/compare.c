#include "support/compare.h"

#include <math.h>

#include "graph/fuse.h"
#include "graph/waves.h"
#include "plugin/plugin.h"
#include "support/values.h"

static double root_mean_square(const float *values, int64_t count) {
    double squares = 0, finite = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isfinite(values[i])) {
            squares += (double)values[i] * values[i];
            finite++;
        }
    }
    return finite > 0 ? sqrt(squares / finite) : 0;
}

bool value_is_close(double actual, double expected, double allowed) {
    if (!isfinite(expected)) {
        return isnan(expected) ? isnan(actual) : actual == expected;
    }
    return fabs(actual - expected) <= allowed;
}

bool tensors_agree(const struct ggml_tensor *tensor, const struct ggml_tensor *reference, double tolerance,
                   struct error *difference) {
    const int64_t count = ggml_nelements(reference);
    assert_int_equal(ggml_nelements(tensor), count);
    float *actual = values_read(tensor), *expected = values_read(reference);
    const double typical = root_mean_square(expected, count);
    const double relative = tensor->type == GGML_TYPE_I32 ? EXACT : tolerance;
    int64_t i = 0;
    while (i < count && value_is_close(actual[i], expected[i], relative * (fabsf(expected[i]) + typical))) {
        i++;
    }
    if (i < count) {
        error_set(difference, "element %lld of %s %s [%lld, %lld, %lld, %lld] is %.9g, not %.9g",
                  (long long)i, ggml_op_desc(tensor), ggml_type_name(tensor->type), (long long)tensor->ne[0],
                  (long long)tensor->ne[1], (long long)tensor->ne[2], (long long)tensor->ne[3], actual[i],
                  expected[i]);
    }
    free(actual);
    free(expected);
    return i == count;
}

bool scenes_agree(const struct scene *actual, const struct scene *expected, double tolerance,
                  struct error *difference) {
    assert_int_equal(actual->output_count, expected->output_count);
    bool agree = true;
    for (int i = 0; agree && i < actual->output_count; i++) {
        agree = tensors_agree(actual->outputs[i], expected->outputs[i], tolerance, difference);
    }
    return agree;
}

static void assert_scenes_agree(const struct scene *scene, const struct scene *reference, double tolerance) {
    struct error difference = {0};
    if (!scenes_agree(scene, reference, tolerance, &difference)) {
        fail_msg("seed %llu, ending in %s: %s", (unsigned long long)scene->seed,
                 ggml_op_desc(ggml_graph_node(scene->graph, -2)), difference.text);
    }
}

void assert_same_results(struct scene *scene, struct scene *reference, double tolerance) {
    scene_compute(scene);
    scene_compute(reference);
    assert_scenes_agree(scene, reference, tolerance);
}

void assert_scene_matches_cpu(const struct scene *scene, const struct recipe *recipe, double tolerance) {
    struct scene *reference = scene_create(recipe, cpu_backend());
    scene_compute(reference);
    assert_scenes_agree(scene, reference, tolerance);
    scene_destroy(reference);
}

void assert_matches_cpu(const struct recipe *recipe, double tolerance) {
    struct scene *scene = scene_create(recipe, scoria_backend());
    scene_compute(scene);
    assert_scene_matches_cpu(scene, recipe, tolerance);
    scene_destroy(scene);
}

void assert_seeds_match_cpu(scene_builder *build, const void *parameters, int count, double tolerance) {
    for (int seed = 0; seed < count; seed++) {
        assert_matches_cpu(&(struct recipe){build, parameters, seed}, tolerance);
    }
}

bool scene_uses_fusion(const struct scene *scene, const char *name) {
    const struct graph graph = host_graph_wrap(scene->graph);
    struct fuser fuser;
    assert_true(fuser_init(&fuser, scoria_gpu(), &graph, true));
    bool found = false;
    for (int node = 0; node < graph.node_count; node++) {
        found |= fuser.assigned[node].rule && strcmp(fuser.assigned[node].rule->name, name) == 0;
    }
    fuser_finish(&fuser);
    return found;
}

struct plan_size {
    size_t dispatches, waves;
};

static struct plan_size plan_size_of(const struct scene *scene) {
    const struct graph graph = host_graph_wrap(scene->graph);
    struct scratch scratch = {0};
    struct plan plan;
    struct error error = {0};
    if (!plan_build(&plan, scoria_gpu(), &graph, &scratch, &error) || !waves_order(&plan, false, &error)) {
        fail_msg("%s", error.text);
    }
    const struct plan_size size = {plan.step_count, plan.wave_count};
    plan_finish(&plan);
    scratch_finish(&scratch);
    return size;
}

size_t scene_dispatch_count(const struct scene *scene) {
    return plan_size_of(scene).dispatches;
}

size_t scene_wave_count(const struct scene *scene) {
    return plan_size_of(scene).waves;
}
