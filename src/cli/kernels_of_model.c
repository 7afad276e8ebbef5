// The graphs of a model, at the batch sizes and depths that choose different kernels.
#include <stdio.h>

#include "cli/described_model.h"
#include "cli/kernel_sources.h"
#include "plugin/described.h"

#define MOST_TOKENS 512
#define MOST_DEPTH 4096

static const int32_t token_counts[] = {1, 4, 64, MOST_TOKENS};
static const int32_t depths[] = {0, MOST_DEPTH};

struct listing {
    ggml_backend_dev_t device;
    uint64_t cache_types;
    struct kernel_list *list;
};

// A recurrent state cannot be rolled back, so each batch gets its depth anew.
static bool list_batch(const struct listing *listing, struct llama_context *context, int32_t depth,
                       int32_t tokens) {
    llama_memory_clear(llama_get_memory(context), false);
    described_device_list_into(listing->device, NULL);
    bool ok = true;
    for (int32_t filled = 0; ok && filled < depth; filled += MOST_TOKENS) {
        ok = described_model_decode(context, MOST_TOKENS);
    }
    (void)snprintf(listing->list->use, KERNEL_USE_BYTES, "tokens=%d depth=%d", tokens, depth);
    described_device_list_into(listing->device, listing->list);
    return ok && described_model_decode(context, tokens);
}

static bool list_batches(const struct listing *listing, struct llama_model *model,
                         enum ggml_type cache_type) {
    struct llama_context *context = described_model_context(model, MOST_DEPTH, MOST_TOKENS, cache_type);
    bool ok = context != NULL;
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        for (size_t j = 0; ok && j < COUNT_OF(token_counts); j++) {
            ok = list_batch(listing, context, depths[i], token_counts[j]);
        }
    }
    llama_free(context);
    return ok;
}

static bool list_cache_types(struct llama_model *model, const void *context) {
    const struct listing *listing = context;
    bool ok = true;
    for (enum ggml_type type = 0; ok && type < TYPE_BITS; type++) {
        ok = !(listing->cache_types & TYPE_BIT(type)) || list_batches(listing, model, type);
    }
    return ok;
}

bool list_model_kernels(ggml_backend_dev_t device, const char *path, uint64_t cache_types,
                        struct kernel_list *list, struct error *error) {
    list->variants = VARIANTS_TIMED;
    return described_model_use(device, path, list_cache_types, &(struct listing){device, cache_types, list},
                               error);
}
