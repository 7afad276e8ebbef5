// The audit mode must catch a dispatch that leaves out one of its bindings. These tests plant such faults.
#include <string.h>

#include "compile/passes.h"
#include "debug/audit.h"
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

typedef void fault(struct bound_dispatch steps[STEP_COUNT]);

static struct range *operand(struct bound_dispatch *dispatch, enum access access) {
    struct binding *binding = dispatch->bindings;
    while (binding_writes(binding) != (access == ACCESS_WRITE)) {
        binding++;
    }
    return &binding->range;
}

struct verdict {
    uint32_t levels;
    struct error audit, difference;
};

static struct verdict audit_with(fault *plant) {
    const struct recipe recipe = {build_steps};
    struct scene *scene = scene_create(&recipe, scoria_backend()),
                 *reference = scene_create(&recipe, cpu_backend());
    struct verdict verdict = {0};
    struct scene_plan compiled;
    scene_plan_init(&compiled, scene);
    struct plan *plan = &compiled.plan;
    assert_int_equal(plan->step_count, STEP_COUNT);
    if (plant) {
        plant(plan->code.dispatches);
    }
    for (size_t i = 0; i < STEP_COUNT; i++) {
        plan->steps[i] = (struct step){i, &plan->groups[i]};
    }
    assert_true(pass_schedule(plan, true));
    verdict.levels = plan->level_count;
    if (audit_run(backend_executor(scoria_backend()), plan, &verdict.audit)) {
        scene_compute(reference);
        scenes_agree(scene, reference, F32_ROUNDING, &verdict.difference);
    }
    scene_plan_finish(&compiled);
    scene_destroy(scene);
    scene_destroy(reference);
    return verdict;
}

static void true_ranges_pass_in_the_fewest_levels(void **state) {
    (void)state;
    const struct verdict verdict = audit_with(NULL);
    assert_string_equal(verdict.audit.text, "");
    assert_string_equal(verdict.difference.text, "");
    assert_int_equal(verdict.levels, 2);
}

static void hide_read_of_a_result(struct bound_dispatch steps[STEP_COUNT]) {
    operand(&steps[CONSUMER], ACCESS_READ)->bytes = 0;
}

static void hide_reads_before_a_write(struct bound_dispatch steps[STEP_COUNT]) {
    operand(&steps[FIRST_READER], ACCESS_READ)->bytes = operand(&steps[SECOND_READER], ACCESS_READ)->bytes =
        0;
}

static void a_missing_read_gives_a_wrong_result(void **state) {
    (void)state;
    assert_string_not_equal(audit_with(hide_read_of_a_result).difference.text, "");
    assert_string_not_equal(audit_with(hide_reads_before_a_write).difference.text, "");
}

static void hide_write(struct bound_dispatch steps[STEP_COUNT]) {
    operand(&steps[FIRST_READER], ACCESS_WRITE)->bytes = 0;
}

static void hide_last_element_written(struct bound_dispatch steps[STEP_COUNT]) {
    operand(&steps[CONSUMER], ACCESS_WRITE)->bytes -= sizeof(float);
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
        cmocka_unit_test(true_ranges_pass_in_the_fewest_levels),
        cmocka_unit_test(a_missing_read_gives_a_wrong_result),
        cmocka_unit_test(a_missing_write_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
