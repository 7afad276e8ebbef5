#include "check/worker.h"

#include <stdio.h>
#include <string.h>

#include "abi/installation.h"
#include "base/text.h"
#include "cases/cpu.h"
#include "check/judge.h"

static struct error last_message;

static void keep_message(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level != GGML_LOG_LEVEL_INFO && level != GGML_LOG_LEVEL_CONT) {
        (void)snprintf(last_message.text, sizeof last_message.text, "%.*s", (int)strcspn(text, "\n"), text);
    }
}

// A backend's own device comes first, since another copy of it may have the same name.
static ggml_backend_dev_t device_named(ggml_backend_reg_t registry, const char *name) {
    const size_t count = registry ? ggml_backend_reg_dev_count(registry) : 0;
    for (size_t i = 0; i < count; i++) {
        ggml_backend_dev_t device = ggml_backend_reg_dev_get(registry, i);
        if (*name ? strcmp(ggml_backend_dev_name(device), name) == 0
                  : ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_GPU) {
            return device;
        }
    }
    return *name ? ggml_backend_dev_by_name(name) : count ? ggml_backend_reg_dev_get(registry, 0) : NULL;
}

ggml_backend_dev_t worker_find_device(const char *llama_folder, const char *path, const char *name,
                                      struct error *error) {
    if (!installation_open(llama_folder, error)) {
        return NULL;
    }
    ggml_log_set(keep_message, NULL);
    installation_load_backends(path);
    ggml_backend_reg_t registry = ggml_backend_load(path);
    ggml_backend_dev_t device = device_named(registry, name);
    if (!registry || (!device && !*name)) {
        error_set(error, "%s offers no device%s%s", path, error_is_set(&last_message) ? ": " : "",
                  last_message.text);
        return NULL;
    }
    char names[200] = "";
    for (size_t i = 0; !device && i < ggml_backend_dev_count(); i++) {
        TEXT_APPEND(names, " %s", ggml_backend_dev_name(ggml_backend_dev_get(i)));
    }
    if (!device) {
        error_set(error, "there is no device '%s'; there are:%s", name, names);
    }
    return device;
}

void worker_add_refusal(const struct process *worker, struct error *failure) {
    struct error refusal = {0};
    if (error_is_set(failure)) {
        process_last_line(worker, "scoria: ", &refusal);
    }
    *failure = error_is_set(&refusal) ? refusal : *failure;
}

static ggml_backend_t open_device(ggml_backend_dev_t device, struct device_info *info) {
    ggml_backend_t backend = ggml_backend_dev_init(device, NULL);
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
    if (has_run && channel_send(channel_to_parent(),
                                &(struct outcome){FAULT_UNCHECKED, .is_provisional = true}, sizeof outcome)) {
        judge_outputs(job, &outputs, cpu, &outcome);
    }
    outputs_finish(&outputs);
    return channel_send(channel_to_parent(), &outcome, sizeof outcome);
}

int worker_run(const char *llama_folder, const char *backend_path, const char *device_name) {
    struct device_info info = {0};
    ggml_backend_dev_t found = worker_find_device(llama_folder, backend_path, device_name, &info.failure);
    if (!found) {
        channel_send(channel_to_parent(), &info, sizeof info);
        return EXIT_FAILURE;
    }
    ggml_backend_t cpu = cpu_open(1, &info.failure), device = cpu ? open_device(found, &info) : NULL;
    bool ok = channel_send(channel_to_parent(), &info, sizeof info) && device;
    while (ok) {
        struct job job;
        ok = job_receive(channel_to_parent(), &job) && answer(&job, device, cpu);
        job_finish(&job);
    }
    ggml_backend_free(device);
    ggml_backend_free(cpu);
    return device ? EXIT_SUCCESS : EXIT_FAILURE;
}
