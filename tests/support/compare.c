#include "support/compare.h"

#include <math.h>

#include "plugin/import.h"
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

void assert_scene_matches_float64(struct scene *scene) {
    struct error error = {0};
    assert_true(case_compute_reference(&scene->seeded, &error));
    for (int i = 0; i < scene->seeded.output_count; i++) {
        const struct ggml_tensor *output = scene->seeded.outputs[i];
        void *actual = malloc(ggml_nbytes(output));
        assert_non_null(actual);
        ggml_backend_tensor_get(output, actual, 0, ggml_nbytes(output));
        const enum case_verdict verdict = case_judge(&scene->seeded, i, actual, &error);
        free(actual);
        if (verdict != VERDICT_RIGHT) {
            fail_msg("%s with seed %d: %s", ggml_op_desc(output), (int)scene->seed, error.text);
        }
    }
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

void scene_plan_init(struct scene_plan *compiled, const struct scene *scene) {
    const struct compile_options options = {.fuses = true, .simplifies = true, .reorders = true};
    struct error error = {0};
    struct executor *executor = backend_executor(scene->backend);
    if (!graph_import(&compiled->graph, scene->graph, executor->target.device, &error) ||
        !executor_compile(executor, &compiled->graph, options, &compiled->plan, &error)) {
        fail_msg("%s", error.text);
    }
}

void scene_plan_finish(struct scene_plan *compiled) {
    plan_finish(&compiled->plan);
    graph_finish(&compiled->graph);
}

size_t scene_fused_nodes(const struct scene *scene, const char *rule) {
    struct scene_plan compiled;
    scene_plan_init(&compiled, scene);
    size_t most = 0;
    for (size_t i = 0; i < compiled.plan.group_count; i++) {
        const struct group *group = &compiled.plan.groups[i];
        most =
            group->rule && strcmp(group->rule->name, rule) == 0 ? max_u64(most, group->member_count) : most;
    }
    scene_plan_finish(&compiled);
    return most;
}

bool scene_uses_fusion(const struct scene *scene, const char *rule) {
    return scene_fused_nodes(scene, rule) > 0;
}

size_t scene_dispatch_count(const struct scene *scene) {
    struct scene_plan compiled;
    scene_plan_init(&compiled, scene);
    const size_t count = compiled.plan.step_count;
    scene_plan_finish(&compiled);
    return count;
}

size_t scene_level_count(const struct scene *scene) {
    struct scene_plan compiled;
    scene_plan_init(&compiled, scene);
    const size_t count = compiled.plan.level_count;
    scene_plan_finish(&compiled);
    return count;
}
