// models-decoding repeat|drafts|memory MODEL.gguf: decodes greedily through libllama.
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/backends.h"
#include "support/model.h"
#include "support/test.h"

#define PROMPT_TOKENS 12
#define REPEATED_TOKENS 4
#define DRAFTS 3
// The context passes 256 cells on the way, where llama.cpp pads it further.
#define DRAFTED_PROMPT 247
#define DRAFTED_TOKENS 16
#define MANY_TOKENS 10000
// By then the kernels that deeper contexts share are compiled, and stale recordings are being dropped.
#define SETTLED_TOKENS 2500
// libllama itself keeps two tree nodes for each cell of the cache.
#define HOST_BYTES_A_TOKEN 128

static struct llama_model *model;

static struct llama_context *open_context(uint32_t tokens, uint32_t drafts) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = tokens;
    parameters.n_rs_seq = drafts;
    parameters.n_threads = parameters.n_threads_batch = 1;
    struct llama_context *context = llama_init_from_model(model, parameters);
    assert_non_null(context);
    return context;
}

static uint64_t hash_logits(struct llama_context *context, int index) {
    const float *logits = llama_get_logits_ith(context, index);
    uint64_t hash = 0;
    for (int token = 0; token < llama_vocab_n_tokens(llama_model_get_vocab(model)); token++) {
        uint32_t bits = 0;
        memcpy(&bits, &logits[token], sizeof bits);
        assert_true(isfinite(logits[token]));
        hash = hash_mix(hash, bits);
    }
    return hash;
}

// Mixes the bits of the last token's logits into *hash, and returns the likeliest next token.
static llama_token decode(struct llama_context *context, llama_token *tokens, int count, uint64_t *hash) {
    assert_int_equal(llama_decode(context, llama_batch_get_one(tokens, count)), 0);
    *hash = hash_mix(*hash, hash_logits(context, -1));
    const float *logits = llama_get_logits_ith(context, -1);
    llama_token best = 0;
    for (llama_token token = 0; token < llama_vocab_n_tokens(llama_model_get_vocab(model)); token++) {
        best = logits[token] > logits[best] ? token : best;
    }
    return best;
}

static uint64_t hash_of_a_run(void) {
    struct llama_context *context = open_context(PROMPT_TOKENS + REPEATED_TOKENS, 0);
    llama_token prompt[PROMPT_TOKENS];
    for (int i = 0; i < PROMPT_TOKENS; i++) {
        prompt[i] = 100 + i;
    }
    uint64_t hash = 0;
    llama_token token = decode(context, prompt, PROMPT_TOKENS, &hash);
    for (int i = 0; i < REPEATED_TOKENS; i++) {
        token = decode(context, &token, 1, &hash);
    }
    llama_free(context);
    return hash;
}

static void two_runs_give_the_same_bits(void **state) {
    (void)state;
    assert_int_equal(hash_of_a_run(), hash_of_a_run());
}

// Each step has one token and `drafts` more, of which some are wrong and are rolled back. Gives a hash of the
// logits of each token that stays.
static void decode_with_drafts(int drafts, uint64_t hashes[DRAFTED_TOKENS + DRAFTS]) {
    struct llama_context *context = open_context(2 * DRAFTED_PROMPT, (uint32_t)drafts);
    llama_token text[DRAFTED_PROMPT + DRAFTED_TOKENS + DRAFTS];
    for (size_t i = 0; i < COUNT_OF(text); i++) {
        text[i] = (llama_token)(hash_mix(0, i) % 97);
    }
    assert_int_equal(llama_decode(context, llama_batch_get_one(text, DRAFTED_PROMPT)), 0);
    for (int done = 0, step = 0; done < DRAFTED_TOKENS; step++) {
        const int kept = 1 + step % (drafts + 1);
        llama_token tokens[1 + DRAFTS] = {0};
        memcpy(tokens, text + DRAFTED_PROMPT + done, kept * sizeof *tokens);
        struct llama_batch batch = llama_batch_get_one(tokens, 1 + drafts);
        batch.logits = (int8_t[1 + DRAFTS]){1, 1, 1, 1};
        assert_int_equal(llama_decode(context, batch), 0);
        for (int i = 0; i < kept; i++) {
            hashes[done++] = hash_logits(context, i);
        }
        assert_true(llama_memory_seq_rm(llama_get_memory(context), 0, DRAFTED_PROMPT + done, -1));
    }
    llama_free(context);
}

static void speculative_decoding_gives_the_bits_of_plain_decoding(void **state) {
    (void)state;
    uint64_t plain[DRAFTED_TOKENS + DRAFTS], drafted[DRAFTED_TOKENS + DRAFTS];
    decode_with_drafts(0, plain);
    decode_with_drafts(DRAFTS, drafted);
    for (int i = 0; i < DRAFTED_TOKENS; i++) {
        if (plain[i] != drafted[i]) {
            fail_msg("the logits at position %d differ", DRAFTED_PROMPT + i);
        }
    }
}

static size_t heap_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void memory_does_not_grow(void **state) {
    (void)state;
    struct llama_context *context = open_context(MANY_TOKENS, 0);
    llama_token token = 1;
    uint64_t hash = 0;
    size_t settled = 0;
    for (int i = 0; i < MANY_TOKENS; i++) {
        token = decode(context, &token, 1, &hash);
        settled = i == SETTLED_TOKENS ? heap_bytes() : settled;
    }
    const size_t last = heap_bytes();
    print_message("heap: %zu bytes after %d tokens, %zu after %d\n", settled, SETTLED_TOKENS, last,
                  MANY_TOKENS);
    assert_true(last <= settled + (size_t)(MANY_TOKENS - SETTLED_TOKENS) * HOST_BYTES_A_TOKEN);
    llama_free(context);
}

int main(int argc, char **argv) {
    model = argc == 3 ? model_load(argv[2], scoria_backend()) : NULL;
    if (!model) {
        (void)fputs("usage: models-decoding repeat|drafts|memory MODEL.gguf\n", stderr);
        return EXIT_FAILURE;
    }
    const struct CMUnitTest repeat[] = {cmocka_unit_test(two_runs_give_the_same_bits)};
    const struct CMUnitTest drafts[] = {
        cmocka_unit_test(speculative_decoding_gives_the_bits_of_plain_decoding)};
    const struct CMUnitTest memory[] = {cmocka_unit_test(memory_does_not_grow)};
    const int failures = strcmp(argv[1], "repeat") == 0   ? cmocka_run_group_tests(repeat, NULL, NULL)
                         : strcmp(argv[1], "drafts") == 0 ? cmocka_run_group_tests(drafts, NULL, NULL)
                                                          : cmocka_run_group_tests(memory, NULL, NULL);
    llama_model_free(model);
    return failures;
}
