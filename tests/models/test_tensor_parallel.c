// models-tensor-parallel MODEL.gguf SLOT_FILE: a model that `-sm tensor` splits over Scoria0 and Scoria1
// gives the logits of one device, and its slots are saved in a few waits.
#include <llama.h>
#include <stdio.h>

#include "cases/compare.h"
#include "plugin/plugin.h"
#include "support/compare.h"
#include "support/model.h"

#define PROMPT_TOKENS 12
#define BATCHES 4      // the prompt, then single tokens
#define TOLERANCE 1e-3 // NMSE: each device rounds its own share of the activations
#define MOST_WAITS 16

static const char *model_path, *slot_path;
static ggml_backend_dev_t pair[3];

static struct llama_model *load(bool is_split) {
    struct llama_model_params parameters = llama_model_default_params();
    parameters.devices = pair;
    parameters.split_mode = LLAMA_SPLIT_MODE_TENSOR;
    struct llama_model *model = is_split ? llama_model_load_from_file(model_path, parameters)
                                         : model_load(model_path, scoria_backend());
    assert_non_null(model);
    return model;
}

static struct llama_context *open_context(struct llama_model *model, bool has_flash_attention) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = 4096;
    parameters.n_threads = parameters.n_threads_batch = 1;
    parameters.flash_attn_type =
        has_flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    struct llama_context *context = llama_init_from_model(model, parameters);
    assert_non_null(context);
    return context;
}

static size_t vocabulary_of(const struct llama_model *model) {
    return (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
}

// The last token's logits.
static const float *decode(struct llama_context *context, int batch) {
    llama_token tokens[PROMPT_TOKENS];
    for (int i = 0; i < PROMPT_TOKENS; i++) {
        tokens[i] = (llama_token)(hash_mix(batch + 1, i) % vocabulary_of(llama_get_model(context)));
    }
    assert_int_equal(llama_decode(context, llama_batch_get_one(tokens, batch ? 1 : PROMPT_TOKENS)), 0);
    return llama_get_logits_ith(context, -1);
}

static void two_devices_give_the_logits_of_one(void **state) {
    (void)state;
    struct llama_model *whole = load(false), *split = load(true);
    struct llama_context *alone = open_context(whole, true), *together = open_context(split, true);
    double *expected = calloc(vocabulary_of(whole), sizeof *expected);
    assert_non_null(expected);
    for (int batch = 0; batch < BATCHES; batch++) {
        const float *logits = decode(alone, batch);
        for (size_t i = 0; i < vocabulary_of(whole); i++) {
            expected[i] = logits[i];
        }
        const double error = compare_nmse(decode(together, batch), expected, vocabulary_of(whole));
        print_message("NMSE %.3g\n", error);
        assert_true(error <= TOLERANCE);
    }
    free(expected);
    llama_free(alone);
    llama_free(together);
    llama_model_free(whole);
    llama_model_free(split);
}

// A read waits for each submission that it makes.
static uint64_t count_submissions(bool is_split) {
    return gpu_flush(device_of(pair[0])->gpu) + (is_split ? gpu_flush(device_of(pair[1])->gpu) : 0);
}

// A slot that is read back must continue as the first one does.
static void check_saving(struct llama_model *model, bool is_split, bool has_flash_attention) {
    struct llama_context *context = open_context(model, has_flash_attention);
    decode(context, 0);
    const size_t bytes = llama_state_seq_get_size(context, 0),
                 logit_bytes = vocabulary_of(model) * sizeof(float);
    uint8_t *saved = malloc(bytes), *expected = malloc(logit_bytes);
    assert_true(saved && expected);
    const uint64_t before = count_submissions(is_split);
    assert_int_equal(llama_state_seq_get_data(context, saved, bytes, 0), bytes);
    const uint64_t between = count_submissions(is_split);
    assert_true(llama_state_seq_save_file(context, slot_path, 0, &(llama_token){0}, 1) > 0);
    const uint64_t after = count_submissions(is_split);
    print_message("%s, %s flash attention: %d waits to memory, and %d to a file\n",
                  is_split ? "two devices" : "one device", has_flash_attention ? "with" : "without",
                  (int)(between - before), (int)(after - between));
    assert_uint_in_range(between - before, 1, MOST_WAITS);
    assert_uint_in_range(after - between, 1, MOST_WAITS);

    memcpy(expected, decode(context, 1), logit_bytes);
    for (int is_from_file = 0; is_from_file <= 1; is_from_file++) {
        llama_memory_clear(llama_get_memory(context), true);
        assert_true(is_from_file
                        ? llama_state_seq_load_file(context, slot_path, 0, &(llama_token){0}, 1, &(size_t){0})
                        : llama_state_seq_set_data(context, saved, bytes, 0));
        assert_memory_equal(decode(context, 1), expected, logit_bytes);
    }
    free(saved);
    free(expected);
    llama_free(context);
}

// llama.cpp splits tensors only with flash attention.
static void a_slot_is_saved_in_a_few_waits(void **state) {
    (void)state;
    for (int is_split = 0; is_split <= 1; is_split++) {
        struct llama_model *model = load(is_split);
        for (int has_flash_attention = is_split; has_flash_attention <= 1; has_flash_attention++) {
            check_saving(model, is_split, has_flash_attention);
        }
        llama_model_free(model);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        (void)fputs("usage: models-tensor-parallel MODEL.gguf SLOT_FILE\n", stderr);
        return EXIT_FAILURE;
    }
    model_path = argv[1];
    slot_path = argv[2];
    cpu_backend();
    ggml_backend_reg_t scoria = ggml_backend_dev_backend_reg(ggml_backend_get_device(scoria_backend()));
    for (int i = 0; i < 2; i++) {
        pair[i] = ggml_backend_reg_dev_get(scoria, i);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_devices_give_the_logits_of_one),
        cmocka_unit_test(a_slot_is_saved_in_a_few_waits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
