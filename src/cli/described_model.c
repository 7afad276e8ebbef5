#include "cli/described_model.h"

#include "check/worker.h"
#include "plugin/prefetch.h"

static void keep_first_error(enum ggml_log_level level, const char *text, void *error) {
    if (level == GGML_LOG_LEVEL_ERROR) {
        error_set(error, "%.*s", (int)strcspn(text, "\n"), text);
    }
}

bool described_model_use(ggml_backend_dev_t device, const char *path, model_user *use, const void *context,
                         struct error *error) {
    static struct error cause;
    llama_log_set(keep_first_error, &cause);
    worker_load_llama_backends();
    prefetch_disable();
    struct llama_model_params parameters = llama_model_default_params();
    parameters.devices = (ggml_backend_dev_t[]){device, NULL};
    cause = (struct error){0};
    struct llama_model *model = llama_model_load_from_file(path, parameters);
    const bool ok = (model && use(model, context)) ||
                    error_set(error, "cannot %s %s: %s", model ? "plan" : "load", path, cause.text);
    llama_model_free(model);
    return ok;
}

struct llama_context *described_model_context(struct llama_model *model, uint32_t depth, uint32_t tokens,
                                              enum ggml_type cache_type) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = depth + tokens;
    parameters.n_batch = parameters.n_ubatch = tokens;
    parameters.n_threads = parameters.n_threads_batch = 1;
    parameters.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    parameters.type_k = parameters.type_v = cache_type;
    return llama_init_from_model(model, parameters);
}

static llama_token zeros[DESCRIBED_MAX_TOKENS];

bool described_model_decode(struct llama_context *context, int32_t tokens) {
    return llama_decode(context, llama_batch_get_one(zeros, tokens)) == 0;
}

bool described_model_decode_all(struct llama_context *context, int32_t tokens) {
    static int8_t wants_logits[DESCRIBED_MAX_TOKENS];
    memset(wants_logits, 1, sizeof wants_logits);
    struct llama_batch batch = llama_batch_get_one(zeros, tokens);
    batch.logits = wants_logits;
    return llama_decode(context, batch) == 0;
}
