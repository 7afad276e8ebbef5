#include "model.h"

#include "tool.h"

#include <stdio.h>

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR) {
        fputs(text, stderr);
    }
}

struct llama_model *model_load(const char *path, ggml_backend_dev_t device) {
    llama_log_set(log_errors, NULL);
    bool on_cpu = ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
    static ggml_backend_dev_t devices[2];
    devices[0] = on_cpu ? NULL : device;
    struct llama_model_params params = llama_model_default_params();
    params.devices = devices;
    params.use_extra_bufts = false; // repacking costs more than one prompt gains from it
    struct llama_model *model = llama_model_load_from_file(path, params);
    if (!model) {
        fail("cannot load %s", path);
    }
    return model;
}

struct llama_context *model_open_context(struct llama_model *model, struct llama_context_params params) {
    struct llama_context *context = llama_init_from_model(model, params);
    if (!context) {
        fail("cannot create a context");
    }
    return context;
}
