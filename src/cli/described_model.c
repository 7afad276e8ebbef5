#include "cli/described_model.h"

#include "plugin/prefetch.h"

bool described_model_use(ggml_backend_dev_t device, const char *path, model_user *use, const void *context,
                         struct error *error) {
    prefetch_disable();
    struct llama_model *model = libllama_load_model(path, device, -1, error);
    const bool ok = model && (use(model, context) ||
                              error_set(error, "cannot plan %s: %s", path, libllama_first_error()));
    llama_model_free(model);
    return ok;
}

struct llama_context *described_model_context(struct llama_model *model, uint32_t depth, uint32_t tokens,
                                              enum ggml_type cache_type) {
    return libllama_create_context(model,
                                   (struct context_request){depth + tokens, tokens, .threads = 1,
                                                            .needs_flash_attention = true, &cache_type});
}

static const llama_token zeros[LIBLLAMA_MAX_BATCH];

bool described_model_decode(struct llama_context *context, int32_t tokens) {
    return libllama_decode(context, zeros, tokens, false);
}

bool described_model_decode_all(struct llama_context *context, int32_t tokens) {
    return libllama_decode(context, zeros, tokens, true);
}
