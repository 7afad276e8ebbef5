// A model on a described device (plugin/described.h). Its file is mapped, and its weights are not read.
#pragma once

#include "abi/libllama.h"

// Gives the device the model's graphs. Returns false if llama.cpp fails.
typedef bool model_user(struct llama_model *model, const void *context);

// Loads the model, uses it and frees it. An error has llama.cpp's own reason. llama_cpp_open_for_models
// comes first.
bool described_model_use(ggml_backend_dev_t device, const char *path, model_user *use, const void *context,
                         struct error *error);

// With flash attention, and room for `tokens` in one batch after `depth` others. NULL on failure.
struct llama_context *described_model_context(struct llama_model *model, uint32_t depth, uint32_t tokens,
                                              enum ggml_type cache_type);
bool described_model_decode(struct llama_context *context, int32_t tokens);
// With the logits of every token, and not only of the last.
bool described_model_decode_all(struct llama_context *context, int32_t tokens);
