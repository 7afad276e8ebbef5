#include "support/variants.h"

#include <stdio.h>

#include "support/compare.h"

void force_variants(struct gpu_device *device, const char *names) {
    struct settings *settings = (struct settings *)gpu_device_settings(device);
    assert_true(strlen(names) < sizeof settings->variants);
    memmove(settings->variants, names, strlen(names) + 1);
}

ggml_backend_t backend_forcing(const char *names) {
    const struct settings before = *gpu_device_settings(scoria_gpu());
    force_variants(scoria_gpu(), names);
    ggml_backend_t backend = ggml_backend_dev_init(ggml_backend_get_device(scoria_backend()), NULL);
    force_variants(scoria_gpu(), before.variants);
    assert_non_null(backend);
    return backend;
}

struct gpu_kernel scene_variant_kernel(const struct scene *scene, const char *prefix) {
    struct scene_plan compiled;
    scene_plan_init(&compiled, scene);
    struct gpu_kernel found = {0};
    for (size_t i = 0; !found.shader && i < compiled.plan.step_count; i++) {
        const struct gpu_kernel *kernel =
            &step_dispatch(&compiled.plan, &compiled.plan.steps[i])->launch.kernel;
        if (kernel->variant && strncmp(kernel->variant, prefix, strlen(prefix)) == 0) {
            found = *kernel;
        }
    }
    scene_plan_finish(&compiled);
    return found;
}

static void keep_reason(enum ggml_log_level level, const char *text, void *reason) {
    if (strstr(text, "does not apply")) {
        (void)snprintf(reason, sizeof(struct error), "%s", text);
    } else if (level != GGML_LOG_LEVEL_DEBUG) {
        (void)fputs(text, stderr);
    }
}

bool scene_runs_forced(const struct scene *scene, const char *name) {
    struct error reason = {0};
    ggml_log_set(keep_reason, reason.text);
    const struct gpu_kernel kernel = scene_variant_kernel(scene, name);
    ggml_log_set(NULL, NULL);
    if (kernel.shader && strcmp(kernel.variant, name) == 0) {
        return true;
    }
    assert_true(error_is_set(&reason));
    print_message("NOT CHECKED: %s", strstr(reason.text, "variant "));
    return false;
}
