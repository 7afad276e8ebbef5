// delta-model MODEL.gguf: takes a hybrid model through libllama on Scoria and on the CPU, in the ways that
// move recurrent states between the cells of the cache, and compares every token's logits.
#include <stdio.h>

#include "cases/compare.h"
#include "delta/spy.h"
#include "support/backends.h"
#include "support/model.h"
#include "support/test.h"
#include "support/variants.h"

#define SEQUENCES 3
#define BATCH_TOKENS 64
// What test-llama-archs allows a whole model.
#define TOLERANCE 1e-4

enum { ON_CPU, ON_SCORIA, SIDES };

static struct llama_model *models[SIDES];
static struct llama_context *contexts[SIDES];
static double worst_error;

// `count` more tokens for a sequence.
struct run {
    llama_seq_id sequence;
    int count;
};

static void open_contexts(uint32_t rollback_tokens) {
    struct llama_context_params parameters = llama_context_default_params();
    parameters.n_ctx = 256;
    parameters.n_batch = parameters.n_ubatch = BATCH_TOKENS;
    parameters.n_seq_max = SEQUENCES;
    parameters.n_rs_seq = rollback_tokens;
    parameters.kv_unified = true;
    parameters.n_threads = parameters.n_threads_batch = 1;
    for (int side = 0; side < SIDES; side++) {
        parameters.op_offload = side == ON_SCORIA;
        contexts[side] = llama_init_from_model(models[side], parameters);
        assert_non_null(contexts[side]);
    }
    spy_take_counts();
}

static int close_contexts(void **state) {
    (void)state;
    for (int side = 0; side < SIDES; side++) {
        llama_free(contexts[side]);
        contexts[side] = NULL;
    }
    return 0;
}

static llama_pos next_position(llama_seq_id sequence) {
    return llama_memory_seq_pos_max(llama_get_memory(contexts[ON_CPU]), sequence) + 1;
}

static void compare_logits(int token, size_t vocabulary) {
    const float *expected = llama_get_logits_ith(contexts[ON_CPU], token);
    double *reference = malloc(vocabulary * sizeof *reference);
    for (size_t i = 0; i < vocabulary; i++) {
        reference[i] = expected[i];
    }
    const double error =
        compare_nmse(llama_get_logits_ith(contexts[ON_SCORIA], token), reference, vocabulary);
    free(reference);
    worst_error = error > worst_error ? error : worst_error;
    if (error > TOLERANCE) {
        fail_msg("error %g in the logits of the batch's token %d", error, token);
    }
}

// One batch. Runs that are left out are empty.
static void decode_runs(const struct run runs[SEQUENCES]) {
    static uint64_t serial;
    const size_t vocabulary = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(models[ON_CPU]));
    struct llama_batch batch = llama_batch_init(BATCH_TOKENS, 0, 1);
    for (const struct run *run = runs; run < runs + SEQUENCES; run++) {
        for (int i = 0; i < run->count; i++, batch.n_tokens++) {
            batch.token[batch.n_tokens] = (llama_token)(hash_mix(1, ++serial) % vocabulary);
            batch.pos[batch.n_tokens] = next_position(run->sequence) + i;
            batch.n_seq_id[batch.n_tokens] = 1;
            batch.seq_id[batch.n_tokens][0] = run->sequence;
            batch.logits[batch.n_tokens] = true;
        }
    }
    for (int side = 0; side < SIDES; side++) {
        assert_int_equal(llama_decode(contexts[side], batch), 0);
    }
    for (int token = 0; token < batch.n_tokens; token++) {
        compare_logits(token, vocabulary);
    }
    llama_batch_free(batch);
}
#define DECODE(...) decode_runs((struct run[SEQUENCES]){__VA_ARGS__})

static void copy_sequence(llama_seq_id source, llama_seq_id target) {
    for (int side = 0; side < SIDES; side++) {
        llama_memory_seq_cp(llama_get_memory(contexts[side]), source, target, -1, -1);
    }
}

static void roll_back(llama_seq_id sequence, int tokens) {
    const llama_pos first = next_position(sequence) - tokens;
    for (int side = 0; side < SIDES; side++) {
        assert_true(llama_memory_seq_rm(llama_get_memory(contexts[side]), sequence, first, -1));
    }
}

// The batches since the last call were planned with the gates, the gather and the copy fused.
static void assert_fused(void) {
    const struct spy_counts counts = spy_take_counts();
    const int dispatches = counts.token_by_token + counts.chunked;
    assert_true(dispatches > 0);
    assert_int_equal(counts.with_raw_gates, dispatches);
    assert_int_equal(counts.with_snapshots_elsewhere, dispatches);
    assert_true(counts.with_rows > 0);
}

static void one_sequence(void **state) {
    (void)state;
    open_contexts(0);
    DECODE({0, 20});
    assert_fused();
    DECODE({0, 1});
    DECODE({0, 1});
    assert_fused();
}

static void two_sequences_starting_together(void **state) {
    (void)state;
    open_contexts(0);
    DECODE({0, 20}, {1, 20});
    DECODE({0, 1}, {1, 1});
    DECODE({0, 1}, {1, 1});
    assert_fused();
}

static void a_copied_sequence(void **state) {
    (void)state;
    open_contexts(0);
    DECODE({0, 4});
    copy_sequence(0, 1);
    DECODE({0, 1}, {1, 1});
    copy_sequence(1, 2);
    DECODE({2, 1});
    DECODE({1, 1});
    DECODE({0, 1}, {1, 1}, {2, 1});
}

static void swapped_cells(void **state) {
    (void)state;
    open_contexts(0);
    DECODE({0, 4});
    DECODE({1, 4});
    DECODE({2, 4});
    // The sequence between these two has to make room.
    DECODE({2, 1}, {0, 1});
    DECODE({1, 1}, {0, 1});
    DECODE({1, 1}, {2, 1});
    DECODE({0, 1}, {1, 1}, {2, 1});
}

static void rollback(void **state) {
    (void)state;
    open_contexts(3);
    DECODE({0, 20});
    DECODE({0, 4});
    roll_back(0, 3);
    DECODE({0, 4});
    roll_back(0, 1);
    DECODE({0, 20});
    assert_fused();
    DECODE({0, 4}, {1, 4});
    roll_back(0, 2);
    roll_back(1, 1);
    DECODE({0, 1}, {1, 1});
    assert_fused();
}

static bool load_models(const char *path) {
    models[ON_CPU] = model_load(path, cpu_backend());
    models[ON_SCORIA] = model_load(path, scoria_backend());
    return models[ON_CPU] && models[ON_SCORIA];
}

int main(int argc, char **argv) {
    if (argc != 2 || !load_models(argv[1])) {
        (void)fputs("usage: delta-model MODEL.gguf\n", stderr);
        return EXIT_FAILURE;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(one_sequence, close_contexts),
        cmocka_unit_test_teardown(two_sequences_starting_together, close_contexts),
        cmocka_unit_test_teardown(a_copied_sequence, close_contexts),
        cmocka_unit_test_teardown(swapped_cells, close_contexts),
        cmocka_unit_test_teardown(rollback, close_contexts),
    };
    int failures = cmocka_run_group_tests_name("token by token", tests, NULL, NULL);
    force_variants(scoria_gpu(), "delta_chunked_32");
    failures += cmocka_run_group_tests_name("chunked", tests, NULL, NULL);
    print_message("worst error: %.1e\n", worst_error);
    llama_model_free(models[ON_CPU]);
    llama_model_free(models[ON_SCORIA]);
    return failures;
}
