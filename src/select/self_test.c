#include "select/self_test.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "select/exam.h"
#include "select/tuning_cache.h"

// Only passes are stored, so every run warns of a failure, and one with a passing cause does not last.
#define PASSED 1

static const char *key_of(const struct gpu_kernel *kernel, char key[TUNING_KEY_BYTES]) {
    (void)snprintf(key, TUNING_KEY_BYTES, "self-test:%s:%016" PRIx64, kernel->shader->name,
                   gpu_kernel_hash(0, kernel));
    return key;
}

static bool is_pending(const struct builder *builder, const struct gpu_kernel *kernel) {
    const struct exam *exam = builder->exams;
    while (exam && !gpu_kernels_equal(&exam->kernel, kernel)) {
        exam = exam->next;
    }
    return exam != NULL;
}

bool builder_trusts(struct builder *builder, const struct self_test *test) {
    // A self-test has no node, and does not ask for further ones.
    if (!builder->keeps_steps || !(builder->node || builder->wants_self_tests)) {
        return true;
    }
    if (gpu_kernel_is_rejected(builder->device, &test->kernel)) {
        return false;
    }
    char key[TUNING_KEY_BYTES];
    if (is_pending(builder, &test->kernel) ||
        tuning_cache_find(builder_caps(builder), key_of(&test->kernel, key)) == PASSED) {
        return true;
    }
    struct error cause = {0};
    struct exam *exam = exam_create(builder->device, test, &cause);
    if (!exam) {
        return builder_decline(builder, "kernel %s cannot be tested: %s", test->kernel.shader->name,
                               cause.text);
    }
    exam->next = builder->exams;
    builder->exams = exam;
    return true;
}

// Only for speed: each test finds out for itself whether its kernels compile.
static void compile_together(const struct builder *builder) {
    size_t count = 0;
    for (const struct exam *exam = builder->exams; exam; exam = exam->next) {
        count += exam->step_count;
    }
    struct step *steps = count ? malloc(count * sizeof *steps) : NULL, *end = steps;
    for (const struct exam *exam = builder->exams; steps && exam; exam = exam->next) {
        memcpy(end, exam->steps, exam->step_count * sizeof *steps);
        end += exam->step_count;
    }
    if (steps) {
        gpu_program_destroy(steps_record(builder->device, steps, count, false, &(struct error){0}));
    }
    free(steps);
}

static bool judge(struct gpu_device *device, const struct exam *exam, bool *any_failed, struct error *error) {
    const struct gpu_caps *caps = gpu_device_caps(device);
    struct error cause = {0};
    if (exam_take(device, exam, &cause)) {
        char key[TUNING_KEY_BYTES];
        tuning_cache_store(caps, key_of(&exam->kernel, key), PASSED);
        return true;
    }
    if (!gpu_check(device, error)) {
        return false;
    }
    log_line(LOG_WARNING, "kernel %s failed its self-test on %s, and is not used: %s",
             exam->kernel.shader->name, caps->name, cause.text);
    *any_failed = true;
    return gpu_kernel_reject(device, &exam->kernel, error);
}

bool self_tests_run(struct builder *builder, bool *any_failed, struct error *error) {
    compile_together(builder);
    bool ok = true;
    for (const struct exam *exam = builder->exams; ok && exam; exam = exam->next) {
        ok = judge(builder->device, exam, any_failed, error);
    }
    self_tests_drop(builder);
    return ok;
}

void self_tests_drop(struct builder *builder) {
    while (builder->exams) {
        struct exam *exam = builder->exams;
        builder->exams = exam->next;
        exam_destroy(exam);
    }
}
