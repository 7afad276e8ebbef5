#include "support/model.h"

#include <stdio.h>

#include "support/backends.h"

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR) {
        (void)fputs(text, stderr);
    }
}

struct llama_model *model_load(const char *path, ggml_backend_t backend) {
    llama_log_set(log_errors, NULL);
    ggml_backend_dev_t devices[2] = {backend == cpu_backend() ? NULL : ggml_backend_get_device(backend)};
    struct llama_model_params parameters = llama_model_default_params();
    parameters.devices = devices;
    return llama_model_load_from_file(path, parameters);
}
