#define _GNU_SOURCE // for dladdr
#include "check/worker.h"

#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cases/cpu.h"
#include "check/judge.h"

static struct error last_message;

static void keep_message(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level != GGML_LOG_LEVEL_INFO && level != GGML_LOG_LEVEL_CONT) {
        (void)snprintf(last_message.text, sizeof last_message.text, "%.*s", (int)strcspn(text, "\n"), text);
    }
}

void worker_load_llama_backends(void) {
    Dl_info library = {0};
    dladdr((void *)ggml_backend_load, &library);
    char path[4096];
    (void)snprintf(path, sizeof path, "%s", library.dli_fname);
    unsetenv("GGML_BACKEND_PATH");
    ggml_backend_load_all_from_path(dirname(path));
}

static ggml_backend_dev_t find_device(const char *path, const char *name, struct error *error) {
    // A prebuilt backend may ask for this library without its version. Opening it so gives it that name too.
    dlopen("libggml-base.so", RTLD_NOW);
    ggml_backend_reg_t registry = ggml_backend_load(path);
    ggml_backend_dev_t device = *name ? ggml_backend_dev_by_name(name)
                                : registry && ggml_backend_reg_dev_count(registry)
                                    ? ggml_backend_reg_dev_get(registry, 0)
                                    : NULL;
    if (!registry || (!device && !*name)) {
        error_set(error, "%s offers no device%s%s", path, error_is_set(&last_message) ? ": " : "",
                  last_message.text);
        return NULL;
    }
    char names[200] = "";
    for (size_t i = 0; !device && i < ggml_backend_dev_count(); i++) {
        (void)snprintf(names + strlen(names), sizeof names - strlen(names), " %s",
                       ggml_backend_dev_name(ggml_backend_dev_get(i)));
    }
    if (!device) {
        error_set(error, "there is no device '%s'; there are:%s", name, names);
    }
    return device;
}

static ggml_backend_t open_device(const char *path, const char *name, struct device_info *info) {
    ggml_backend_dev_t device = find_device(path, name, &info->failure);
    ggml_backend_t backend = device ? ggml_backend_dev_init(device, NULL) : NULL;
    if (!backend) {
        error_set(&info->failure, "the device did not open: %s", last_message.text);
        return NULL;
    }
    (void)snprintf(info->device, sizeof info->device, "%s", ggml_backend_dev_name(device));
    (void)snprintf(info->description, sizeof info->description, "%s", ggml_backend_dev_description(device));
    (void)snprintf(info->backend, sizeof info->backend, "%s",
                   ggml_backend_reg_name(ggml_backend_dev_backend_reg(device)));
    return backend;
}

static bool answer(const struct job *job, ggml_backend_t device, ggml_backend_t cpu) {
    struct outcome outcome = {0};
    last_message = (struct error){0};
    struct outputs outputs = {0};
    const bool has_run = judge_run(job, device, &outputs, &outcome);
    if ((outcome.fault == FAULT_DECLINED || outcome.fault == FAULT_STATUS) && error_is_set(&last_message)) {
        const char *marker = " is declined: ", *reason = strstr(last_message.text, marker);
        (void)snprintf(outcome.detail.text, sizeof outcome.detail.text, "%s",
                       reason ? reason + strlen(marker) : last_message.text);
    }
    // If the reference crashes, the device is not to blame.
    if (has_run && channel_send(STDIN_FILENO, &(struct outcome){FAULT_UNCHECKED, .is_provisional = true},
                                sizeof outcome)) {
        judge_outputs(job, &outputs, cpu, &outcome);
    }
    outputs_finish(&outputs);
    return channel_send(STDIN_FILENO, &outcome, sizeof outcome);
}

int worker_run(const char *backend_path, const char *device_name) {
    ggml_log_set(keep_message, NULL);
    worker_load_llama_backends();
    struct device_info info = {0};
    ggml_backend_t cpu = cpu_open(1, &info.failure);
    last_message = (struct error){0};
    ggml_backend_t device = cpu ? open_device(backend_path, device_name, &info) : NULL;
    bool ok = channel_send(STDIN_FILENO, &info, sizeof info) && device;
    while (ok) {
        struct job job;
        ok = job_receive(STDIN_FILENO, &job) && answer(&job, device, cpu);
        job_finish(&job);
    }
    ggml_backend_free(device);
    ggml_backend_free(cpu);
    return device ? EXIT_SUCCESS : EXIT_FAILURE;
}
