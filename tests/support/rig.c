#include "support/rig.h"

#include <stdio.h>

#include "support/backends.h"
#include "support/test.h"

void rig_find_device(struct rig *rig) {
    struct settings settings;
    struct gpu_device *selected[SETTINGS_MAX_DEVICES] = {0};
    cpu_backend(); // self-tests take references from it
    assert_true(settings_read(&settings, &(struct error){0}));
    rig->instance = gpu_instance_create(&settings, &(struct error){0});
    rig->backend = NULL;
    assert_true(rig->instance && gpu_instance_select(rig->instance, selected, &(struct error){0}) > 0);
    device_init(&rig->device, NULL, selected[0], 0);
}

void rig_open_as(struct rig *rig, uint64_t driver_number) {
    rig_find_device(rig);
    ((struct gpu_caps *)gpu_device_caps(rig->device.gpu))->identity += driver_number;
    rig->backend = backend_create(&rig->device.ggml, NULL);
    assert_non_null(rig->backend);
}

void rig_open(struct rig *rig) {
    rig_open_as(rig, 0);
}

void rig_close(struct rig *rig) {
    ggml_backend_free(rig->backend);
    gpu_instance_destroy(rig->instance);
}

static jmp_buf before_action;
static char stop_message[1024];

static void jump_back(const char *message) {
    (void)snprintf(stop_message, sizeof stop_message, "%s", message);
    longjmp(before_action, 1);
}

const char *catch_stop(void (*action)(void *argument), void *argument) {
    ggml_set_abort_callback(jump_back);
    stop_message[0] = '\0';
    if (setjmp(before_action) == 0) {
        action(argument);
    }
    ggml_set_abort_callback(NULL);
    return *stop_message ? stop_message : NULL;
}

void assert_stops(void (*action)(void *argument), void *argument, const char *cause) {
    const char *message = catch_stop(action, argument);
    if (!message || !strstr(message, cause) || strchr(message, '\n')) {
        fail_msg("there is no stop with one line that says '%s': %s", cause,
                 message ? message : "it carried on");
    }
}

static char log_text[8192];

static void keep_line(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level != GGML_LOG_LEVEL_DEBUG) {
        const size_t used = strlen(log_text);
        (void)snprintf(log_text + used, sizeof log_text - used, "%s", text);
    }
}

void log_start(void) {
    ggml_backend_init(); // sends Scoria's log to ggml's
    ggml_log_set(keep_line, NULL);
    log_text[0] = '\0';
}

const char *logged(void) {
    return log_text;
}

void assert_logged(const char *text) {
    if (!strstr(log_text, text)) {
        fail_msg("'%s' is not in the log:\n%s", text, log_text);
    }
}
