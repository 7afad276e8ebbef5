// Holds a conversation of random tokens: a prompt of a new length at every turn, and then a reply decoded
// token by token. Prints the times as one line of JSON.
#include "base/random.h"
#include "model.h"
#include "tool.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHORTEST_PROMPT = 8, LONGEST_PROMPT = 900, REPLY_TOKENS = 40, MOST_TURNS = 1000, THREADS = 8 };

struct tally {
    double seconds, slowest;
    int tokens;
};

static double seconds_since(int64_t microseconds) {
    return 1e-6 * (double)(ggml_time_us() - microseconds);
}

// A step ends when its logits can be read.
static void take_step(struct llama_context *context, int count, uint64_t *random, struct tally *tally) {
    const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
    llama_token tokens[LONGEST_PROMPT];
    for (int i = 0; i < count; i++) {
        tokens[i] = (llama_token)random_integer(random, 0, vocabulary - 1);
    }
    const int64_t started = ggml_time_us();
    if (llama_decode(context, llama_batch_get_one(tokens, count)) != 0 ||
        !isfinite(*llama_get_logits_ith(context, -1))) {
        fail("a step of %d tokens has failed", count);
    }
    const double seconds = seconds_since(started);
    *tally = (struct tally){tally->seconds + seconds, fmax(tally->slowest, seconds), tally->tokens + count};
}

// Each doubling of the length is as likely as another.
static int draw_prompt_length(uint64_t *random) {
    const double share = (double)random_integer(random, 0, 1000) / 1000;
    return (int)(SHORTEST_PROMPT * pow((double)LONGEST_PROMPT / SHORTEST_PROMPT, share));
}

int main(int argc, char **argv) {
    const long turns = argc == 6 ? strtol(argv[4], NULL, 10) : 0;
    if (turns < 1 || turns > MOST_TURNS) {
        fail("usage: converse LLAMA_FOLDER DEVICE MODEL.gguf TURNS SEED, with 1 to %d turns", MOST_TURNS);
    }
    uint64_t random = strtoull(argv[5], NULL, 10);
    struct llama_model *model = model_load(argv[3], tool_open_device(argv[1], argv[2]));
    struct llama_context_params params = llama_context_default_params();
    params.n_ctx = (uint32_t)turns * (LONGEST_PROMPT + REPLY_TOKENS);
    params.n_threads = params.n_threads_batch = tool_thread_count() < THREADS ? tool_thread_count() : THREADS;
    const int64_t started = ggml_time_us();
    struct llama_context *context = model_open_context(model, params);
    const double opening = seconds_since(started);

    struct tally prompts = {0}, replies = {0};
    for (long turn = 0; turn < turns; turn++) {
        take_step(context, draw_prompt_length(&random), &random, &prompts);
        for (int i = 0; i < REPLY_TOKENS; i++) {
            take_step(context, 1, &random, &replies);
        }
    }
    printf("{\"opening\": %.3f, \"prompts\": %.1f, \"decode\": %.1f, \"slowest\": %.3f}\n", opening,
           prompts.tokens / prompts.seconds, replies.tokens / replies.seconds,
           fmax(prompts.slowest, replies.slowest));
    llama_free(context);
    llama_model_free(model);
    return EXIT_SUCCESS;
}
