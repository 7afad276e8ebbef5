// The calls of libllama that pass a struct by value. Releases add fields to those, so Scoria passes more
// bytes than any has, and sets only fields near the start, which it has seen to be in place.
#pragma once

#include <llama.h>

#include "base/error.h"

bool libllama_check_structs(struct error *error);

// With a NULL device, on the CPU. Negative `gpu_layers` are all. An error has llama.cpp's own reason, and so
// does libllama_first_error for later failures.
struct llama_model *libllama_load_model(const char *path, ggml_backend_dev_t device, int32_t gpu_layers,
                                        struct error *error);
// Since the model began to load.
const char *libllama_first_error(void);
// Gets each warning as well.
void libllama_pass_warnings_to(void (*listen)(const char *text));

struct context_request {
    uint32_t cells, batch;
    int32_t threads;                  // 0 for one on each core
    bool needs_flash_attention;       // otherwise llama.cpp decides
    const enum ggml_type *cache_type; // NULL for f16
    ggml_backend_sched_eval_callback visit;
    void *visitor;
};

// NULL on failure.
struct llama_context *libllama_create_context(struct llama_model *model, struct context_request request);

#define LIBLLAMA_MAX_BATCH 8192

// Only the last token has logits, unless all are wanted.
bool libllama_decode(struct llama_context *context, const llama_token *tokens, int32_t count, bool wants_all);
