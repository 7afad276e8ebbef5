// A model on one device. A failure here ends the program with its cause.
#pragma once

#include <llama.h>

// From here on llama.cpp logs only errors.
struct llama_model *model_load(const char *path, ggml_backend_dev_t device);
struct llama_context *model_open_context(struct llama_model *model, struct llama_context_params params);
