// The audit mode must catch a dispatch that leaves out one of its ranges. These tests plant such faults.
#include <string.h>

#include "debug/audit.h"
#include "graph/waves.h"
#include "plugin/plugin.h"
#include "support/compare.h"

enum { FIRST_READER, SECOND_READER, CONSUMER, OVERWRITER, STEP_COUNT };

// Two independent readers of x, a consumer of the second, and then a change to x in place.
static void build_steps(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(64));
    scene_output(scene, ggml_sqr(context, x));
    scene_output(scene, ggml_sqr(context, ggml_scale(context, x, 3)));
    scene_output(scene, ggml_scale_inplace(context, x, 2));
}

typedef void fault(struct step steps[STEP_COUNT]);

struct verdict {
    uint32_t waves;
    struct error audit, difference;
};

static struct verdict audit_with(fault *plant) {
    const struct recipe recipe = {build_steps};
    struct scene *scene = scene_create(&recipe, scoria_backend()),
                 *reference = scene_create(&recipe, cpu_backend());
    const struct graph graph = host_graph_wrap(scene->graph);
    struct verdict verdict = {0};
    struct scratch scratch = {0};
    struct plan plan;
    assert_true(plan_build(&plan, scoria_gpu(), &graph, &scratch, &verdict.audit));
    assert_int_equal(plan.step_count, STEP_COUNT);
    if (plant) {
        plant(plan.steps);
    }
    assert_true(waves_order(&plan, false, &verdict.audit));
    verdict.waves = plan.wave_count;
    if (audit_run(&plan, scoria_gpu(), &graph, &scratch, &verdict.audit)) {
        scene_compute(reference);
        scenes_agree(scene, reference, F32_ROUNDING, &verdict.difference);
    }
    plan_finish(&plan);
    scratch_finish(&scratch);
    scene_destroy(scene);
    scene_destroy(reference);
    return verdict;
}

static void true_ranges_pass_in_the_fewest_waves(void **state) {
    (void)state;
    const struct verdict verdict = audit_with(NULL);
    assert_string_equal(verdict.audit.text, "");
    assert_string_equal(verdict.difference.text, "");
    assert_int_equal(verdict.waves, 2);
}

static void hide_read_of_a_result(struct step steps[STEP_COUNT]) {
    steps[CONSUMER].reads[0] = (struct range){0};
}

static void hide_reads_before_a_write(struct step steps[STEP_COUNT]) {
    steps[FIRST_READER].reads[0] = steps[SECOND_READER].reads[0] = (struct range){0};
}

static void a_missing_read_gives_a_wrong_result(void **state) {
    (void)state;
    assert_string_not_equal(audit_with(hide_read_of_a_result).difference.text, "");
    assert_string_not_equal(audit_with(hide_reads_before_a_write).difference.text, "");
}

static void hide_write(struct step steps[STEP_COUNT]) {
    steps[FIRST_READER].writes[0] = (struct range){0};
}

static void hide_last_element_written(struct step steps[STEP_COUNT]) {
    steps[CONSUMER].writes[0].bytes -= sizeof(float);
}

static void a_missing_write_is_reported(void **state) {
    (void)state;
    fault *const faults[] = {hide_write, hide_last_element_written};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        const struct verdict verdict = audit_with(faults[i]);
        assert_non_null(strstr(verdict.audit.text, "SQR"));
        assert_non_null(strstr(verdict.audit.text, "outside its declared writes"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(true_ranges_pass_in_the_fewest_waves),
        cmocka_unit_test(a_missing_read_gives_a_wrong_result),
        cmocka_unit_test(a_missing_write_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
