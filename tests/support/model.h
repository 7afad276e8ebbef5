#pragma once

#include <llama.h>

// A GGUF file with all its layers on the backend's device. libllama then logs only errors. NULL on failure.
struct llama_model *model_load(const char *path, ggml_backend_t backend);
