// Writes a model's logits for fixed tokens as rows of f32: every 16th token of a 512-token prompt, then 32
// tokens decoded one at a time. These end a context of the given length; a shorter one has fewer decoded
// tokens.
#include "cases/spec.h"
#include "model.h"
#include "tool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PROMPT_TOKENS = 512,
    PROMPT_ROW_STRIDE = 16,
    // Among fewer, one near tie between two experts outweighs all the other rounding.
    DECODED_TOKENS = 32,
    LAST_TOKENS = PROMPT_TOKENS + DECODED_TOKENS,
};

static struct llama_context *open_context(struct llama_model *model, int length, enum ggml_type kv_type) {
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = (uint32_t)length;
    params.type_k = params.type_v = kv_type;
    params.n_batch = params.n_ubatch = PROMPT_TOKENS;
    params.n_threads = params.n_threads_batch = tool_thread_count();
    params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    return model_open_context(model, params);
}

// Decodes `count` tokens from position `first`, and appends the logits of every `stride`th one to `rows`.
static float *decode(struct llama_context *context, size_t vocabulary, int first, int count, int stride,
                     float *rows) {
    llama_token tokens[PROMPT_TOKENS];
    int8_t wanted[PROMPT_TOKENS];
    for (int i = 0; i < count; i++) {
        tokens[i] = (llama_token)((size_t)(first + i + 1) * 2654435761U % vocabulary);
        wanted[i] = (int8_t)((i + 1) % stride == 0);
    }
    struct llama_batch batch = llama_batch_get_one(tokens, count);
    batch.logits = wanted;
    if (llama_decode(context, batch) != 0) {
        fail("decoding failed at position %d", first);
    }
    size_t values = vocabulary * (size_t)(count / stride);
    if (values) {
        memcpy(rows, llama_get_logits(context), values * sizeof *rows);
    }
    return rows + values;
}

int main(int argc, char **argv) {
    if (argc != 5 && argc != 7) {
        fail("usage: write-logits LLAMA_FOLDER DEVICE MODEL.gguf OUT [CONTEXT_TOKENS KV_TYPE]");
    }
    const long length = argc == 7 ? strtol(argv[5], NULL, 10) : LAST_TOKENS;
    if (length <= PROMPT_TOKENS || length > INT32_MAX) {
        fail("the context must have between %d and %d tokens", PROMPT_TOKENS + 1, INT32_MAX);
    }
    enum ggml_type kv_type = GGML_TYPE_F16;
    if (argc == 7 && !spec_find_type(argv[6], &kv_type)) {
        fail("%s is not a type for the KV cache", argv[6]);
    }
    struct llama_model *model = model_load(argv[3], tool_open_device(argv[1], argv[2]));
    struct llama_context *context = open_context(model, (int)length, kv_type);
    size_t vocabulary = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
    const int decoded = length < LAST_TOKENS ? (int)length - PROMPT_TOKENS : DECODED_TOKENS;
    size_t bytes = (size_t)(PROMPT_TOKENS / PROMPT_ROW_STRIDE + decoded) * vocabulary * sizeof(float);
    float *rows = tool_resize(NULL, bytes);

    const int depth = (int)length - PROMPT_TOKENS - decoded;
    for (int first = 0; first < depth; first += PROMPT_TOKENS) {
        const int count = depth - first < PROMPT_TOKENS ? depth - first : PROMPT_TOKENS;
        decode(context, vocabulary, first, count, count + 1, rows);
    }
    float *next = decode(context, vocabulary, depth, PROMPT_TOKENS, PROMPT_ROW_STRIDE, rows);
    for (int i = 0; i < decoded; i++) {
        next = decode(context, vocabulary, depth + PROMPT_TOKENS + i, 1, 1, next);
    }
    tool_write_file(argv[4], rows, bytes);

    free(rows);
    llama_free(context);
    llama_model_free(model);
    return EXIT_SUCCESS;
}
