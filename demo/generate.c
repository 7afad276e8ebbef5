// generate LLAMA_FOLDER MODEL.gguf PROMPT: streams a greedy answer, and then prints the speed. `make run`
// uses it, since it needs only libllama, and llama.cpp's own programs take twice as long to build.
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CONTEXT_TOKENS 4096
#define ANSWER_TOKENS 96

static _Noreturn void fail(const char *message) {
    (void)fprintf(stderr, "%s\n", message);
    exit(EXIT_FAILURE);
}

// A model without a chat template that libllama knows continues the text as it is.
static const char *as_chat(const struct llama_model *model, const char *prompt) {
    static char chat[16 * CONTEXT_TOKENS];
    const char *chat_template = llama_model_chat_template(model, NULL);
    const struct llama_chat_message message = {"user", prompt};
    const int32_t length =
        chat_template ? llama_chat_apply_template(chat_template, &message, 1, true, chat, sizeof chat) : -1;
    return length >= 0 && (size_t)length < sizeof chat ? chat : prompt;
}

static void answer(struct llama_context *context, const struct llama_vocab *vocabulary, const char *prompt) {
    static llama_token tokens[CONTEXT_TOKENS - ANSWER_TOKENS];
    int32_t count = llama_tokenize(vocabulary, prompt, (int32_t)strlen(prompt), tokens,
                                   sizeof tokens / sizeof *tokens, true, true);
    if (count <= 0) {
        fail("the prompt must have from 1 to 4,000 tokens");
    }
    struct llama_sampler *sampler = llama_sampler_init_greedy();
    for (int done = 0; done < ANSWER_TOKENS; done++, count = 1) {
        if (llama_decode(context, llama_batch_get_one(tokens, count)) != 0) {
            fail("decoding failed");
        }
        *tokens = llama_sampler_sample(sampler, context, -1);
        if (llama_vocab_is_eog(vocabulary, *tokens)) {
            break;
        }
        char piece[256];
        const int32_t length = llama_token_to_piece(vocabulary, *tokens, piece, sizeof piece, 0, false);
        (void)fwrite(piece, 1, length > 0 ? (size_t)length : 0, stdout);
        (void)fflush(stdout);
    }
    llama_sampler_free(sampler);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fail("usage: generate LLAMA_FOLDER MODEL.gguf PROMPT");
    }
    ggml_backend_load_all_from_path(argv[1]);
    ggml_backend_reg_t scoria = ggml_backend_reg_by_name("Scoria");
    if (!scoria) {
        fail("llama.cpp has no Scoria device, so nothing was run");
    }
    struct llama_model *model = llama_model_load_from_file(argv[2], llama_model_default_params());
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = parameters.n_batch = CONTEXT_TOKENS;
    parameters.no_perf = false;
    struct llama_context *context = model ? llama_init_from_model(model, parameters) : NULL;
    if (!context) {
        fail("the model did not load");
    }
    answer(context, llama_model_get_vocab(model), as_chat(model, argv[3]));
    const struct llama_perf_context_data speed = llama_perf_context(context);
    printf("\n\n");
    for (size_t i = 0; i < ggml_backend_reg_dev_count(scoria); i++) {
        ggml_backend_dev_t device = ggml_backend_reg_dev_get(scoria, i);
        printf("device:     %s: %s\n", ggml_backend_dev_name(device), ggml_backend_dev_description(device));
    }
    printf("prompt:     %.2f tokens a second\n", 1e3 * speed.n_p_eval / speed.t_p_eval_ms);
    printf("generation: %.2f tokens a second\n", 1e3 * speed.n_eval / speed.t_eval_ms);
    llama_free(context);
    llama_model_free(model);
    return EXIT_SUCCESS;
}
