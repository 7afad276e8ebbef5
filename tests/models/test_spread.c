// models-spread MODEL.gguf [ENDPOINT ENDPOINT]: a model whose layers are spread over two RPC servers, or else
// over Scoria0 and Scoria1, gives the logits that it gives on Scoria0 alone.
#include <llama.h>
#include <stdio.h>

#include "cases/compare.h"
#include "support/compare.h"
#include "support/model.h"

#define PROMPT_TOKENS 12
#define BATCHES 5      // the prompt, then single tokens
#define TOLERANCE 1e-6 // NMSE

static const char *model_path;
static ggml_backend_dev_t pair[3];

// The last token's logits of each batch. The caller frees them.
static float *logits_of(struct llama_model *model, size_t *count) {
    assert_non_null(model);
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = PROMPT_TOKENS + BATCHES;
    parameters.n_threads = parameters.n_threads_batch = 1;
    parameters.type_k = parameters.type_v = GGML_TYPE_Q8_0;
    parameters.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    struct llama_context *context = llama_init_from_model(model, parameters);
    const size_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(model));
    *count = BATCHES * vocabulary;
    float *logits = calloc(*count, sizeof *logits);
    assert_true(context && logits);
    for (int batch = 0; batch < BATCHES; batch++) {
        llama_token tokens[PROMPT_TOKENS];
        for (int i = 0; i < PROMPT_TOKENS; i++) {
            tokens[i] = (llama_token)(hash_mix(batch + 1, i) % vocabulary);
        }
        assert_int_equal(llama_decode(context, llama_batch_get_one(tokens, batch ? 1 : PROMPT_TOKENS)), 0);
        memcpy(logits + batch * vocabulary, llama_get_logits_ith(context, -1), vocabulary * sizeof *logits);
    }
    llama_free(context);
    llama_model_free(model);
    return logits;
}

static void two_devices_give_the_logits_of_one(void **state) {
    (void)state;
    size_t count = 0;
    float *alone = logits_of(model_load(model_path, scoria_backend()), &count);
    struct llama_model_params parameters = llama_model_default_params();
    // The output counts as a layer, so an even split of a two-layer model would leave the second device only
    // that.
    const float shares[SETTINGS_MAX_DEVICES] = {1, 2};
    parameters.devices = pair;
    parameters.tensor_split = shares;
    float *spread = logits_of(llama_model_load_from_file(model_path, parameters), &count);
    double *expected = calloc(count, sizeof *expected);
    assert_non_null(expected);
    for (size_t i = 0; i < count; i++) {
        expected[i] = alone[i];
    }
    const double error = compare_nmse(spread, expected, count);
    print_message("NMSE %.3g\n", error);
    assert_true(error <= TOLERANCE);
    free(expected);
    free(spread);
    free(alone);
}

static void build_declined(struct scene *scene) {
    struct ggml_tensor *squares = ggml_sqr(scene->context, scene_input(scene, GGML_TYPE_F32, SHAPE(64, 3)));
    struct ggml_tensor *joined = ggml_win_unpart(scene->context, squares, 3, 1, 3);
    assert_false(ggml_backend_supports_op(scoria_backend(), joined));
    scene_output(scene, ggml_neg(scene->context, joined));
}

static void a_declined_op_is_still_computed(void **state) {
    (void)state;
    ggml_backend_t backend = ggml_backend_dev_init(pair[0], NULL);
    const struct recipe recipe = {build_declined};
    struct scene *scene = scene_create(&recipe, backend);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
    scene_destroy(scene);
    ggml_backend_free(backend);
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 4) {
        (void)fputs("usage: models-spread MODEL.gguf [ENDPOINT ENDPOINT]\n", stderr);
        return EXIT_FAILURE;
    }
    model_path = argv[1];
    cpu_backend();
    ggml_backend_reg_t scoria = ggml_backend_dev_backend_reg(ggml_backend_get_device(scoria_backend()));
    for (int i = 0; i < 2; i++) {
        pair[i] = argc == 4 ? rpc_device(argv[2 + i]) : ggml_backend_reg_dev_get(scoria, i);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(two_devices_give_the_logits_of_one),
        cmocka_unit_test(a_declined_op_is_still_computed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
