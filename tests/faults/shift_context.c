// shift-context MODEL.gguf FREE_KIB: shifts a q8_0 cache through libllama on a device with that much memory
// free, and holds the next logits to those of the same steps with memory to spare.
#include <math.h>
#include <stdio.h>

#include "support/backends.h"
#include "support/model.h"
#include "support/test.h"

#define CELLS 16384
#define PROMPT_TOKENS 8
#define DROPPED_TOKENS 4

enum status { RIGHT, WRONG, DECODE_FAILED };

static ggml_backend_buffer_t leave_free(uint64_t bytes) {
    uint64_t available = 0, total = 0;
    gpu_device_memory(scoria_gpu(), &available, &total);
    ggml_backend_buffer_t ballast = ggml_backend_alloc_buffer(scoria_backend(), available - bytes);
    assert_non_null(ballast);
    return ballast;
}

// 0 leaves the memory as it is.
static bool decode_after_shift(struct llama_model *model, uint64_t free_bytes, float *logits, size_t count) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = CELLS;
    parameters.n_batch = parameters.n_ubatch = PROMPT_TOKENS;
    parameters.type_k = parameters.type_v = GGML_TYPE_Q8_0;
    parameters.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    struct llama_context *context = llama_init_from_model(model, parameters);
    llama_token tokens[PROMPT_TOKENS] = {1, 2, 3, 4, 5, 6, 7, 8};
    assert_int_equal(llama_decode(context, llama_batch_get_one(tokens, PROMPT_TOKENS)), 0);

    ggml_backend_buffer_t ballast = free_bytes ? leave_free(free_bytes) : NULL;
    llama_memory_seq_rm(llama_get_memory(context), 0, 0, DROPPED_TOKENS);
    llama_memory_seq_add(llama_get_memory(context), 0, DROPPED_TOKENS, -1, -DROPPED_TOKENS);
    if (llama_decode(context, llama_batch_get_one(tokens, 1)) != 0) {
        return false;
    }
    memcpy(logits, llama_get_logits_ith(context, -1), count * sizeof *logits);
    ggml_backend_buffer_free(ballast);
    llama_free(context);
    return true;
}

int main(int argc, char **argv) {
    assert_int_equal(argc, 3);
    cpu_backend();
    struct llama_model *model = model_load(argv[1], scoria_backend());
    assert_non_null(model);
    const size_t count = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
    float *expected = calloc(2 * count, sizeof *expected), *actual = expected + count;
    assert_true(decode_after_shift(model, 0, expected, count));
    enum status status = DECODE_FAILED;
    if (decode_after_shift(model, strtoull(argv[2], NULL, 10) * KIB, actual, count)) {
        double error = 0, energy = 0;
        for (size_t i = 0; i < count; i++) {
            error += pow(actual[i] - expected[i], 2);
            energy += pow(expected[i], 2);
        }
        printf("NMSE %.3g\n", error / energy);
        status = error <= 1e-10 * energy ? RIGHT : WRONG;
    }
    free(expected);
    return (int)status;
}
