// training-steps [ENDPOINT]: ggml's optimiser trains a tiny language model, on Scoria0 or on an RPC server,
// to the weights that it gets on the CPU.
#include <ggml-opt.h>
#include <math.h>

#include "base/random.h"
#include "support/compare.h"

#define VOCABULARY 24
#define WIDTH 16
#define TOKENS 12
#define STEPS 5
// Of how far training has moved the weights. Matrix units round their operands to f16.
#define F32_TOLERANCE 1e-4
#define F16_TOLERANCE 2e-2

enum { EMBEDDINGS, GAIN, QUERIES, KEYS, UP, BIAS, HEAD, WEIGHT_COUNT };

static const int64_t rows[WEIGHT_COUNT] = {VOCABULARY, 1, WIDTH, WIDTH, WIDTH, 1, VOCABULARY};
static ggml_backend_t trainer;

struct training {
    float before[WEIGHT_COUNT][VOCABULARY * WIDTH], after[WEIGHT_COUNT][VOCABULARY * WIDTH];
    double first_loss, last_loss, accuracy;
};

static struct ggml_tensor *logits_of(struct ggml_context *context, struct ggml_tensor **w,
                                     struct ggml_tensor *tokens) {
    struct ggml_tensor *x = ggml_get_rows(context, w[EMBEDDINGS], tokens);
    struct ggml_tensor *normed = ggml_mul(context, ggml_rms_norm(context, x, 1e-5F), w[GAIN]);
    struct ggml_tensor *scores = ggml_mul_mat(context, ggml_mul_mat(context, w[KEYS], normed),
                                              ggml_mul_mat(context, w[QUERIES], normed));
    struct ggml_tensor *values = ggml_cont(context, ggml_transpose(context, normed));
    x = ggml_add(context, x,
                 ggml_mul_mat(context, values, ggml_soft_max_ext(context, scores, NULL, 0.25F, 0)));
    x = ggml_add(context, x, ggml_silu(context, ggml_add(context, ggml_mul_mat(context, w[UP], x), w[BIAS])));
    return ggml_mul_mat(context, w[HEAD], x);
}

static struct ggml_opt_optimizer_params fast_rates(void *unused) {
    struct ggml_opt_optimizer_params parameters = ggml_opt_get_default_optimizer_params(unused);
    parameters.adamw.alpha = 0.02F;
    parameters.adamw.eps = 1e-3F; // or the sign of a vanishing gradient would decide a whole step
    parameters.sgd.alpha = 0.3F;
    parameters.adamw.wd = parameters.sgd.wd = 0.01F;
    return parameters;
}

// Each token is to predict the next number.
static double take_step(ggml_opt_context_t optimiser, double *accuracy) {
    int32_t tokens[TOKENS];
    float labels[TOKENS][VOCABULARY] = {0};
    for (int i = 0; i < TOKENS; i++) {
        tokens[i] = i * i % VOCABULARY;
        labels[i][(tokens[i] + 1) % VOCABULARY] = 1;
    }
    ggml_opt_alloc(optimiser, true);
    ggml_backend_tensor_set(ggml_opt_inputs(optimiser), tokens, 0, sizeof tokens);
    ggml_backend_tensor_set(ggml_opt_labels(optimiser), labels, 0, sizeof labels);
    ggml_opt_result_t result = ggml_opt_result_init();
    ggml_opt_eval(optimiser, result);
    double loss = 0;
    ggml_opt_result_loss(result, &loss, NULL);
    ggml_opt_result_accuracy(result, accuracy, NULL);
    ggml_opt_result_free(result);
    return loss;
}

static void assert_nothing_runs_on_the_cpu(ggml_backend_sched_t scheduler) {
    assert_int_equal(ggml_backend_sched_get_n_splits(scheduler), 1);
}

static void train(ggml_backend_t backend, enum ggml_opt_optimizer_type type, struct training *training) {
    struct ggml_context *fixed = ggml_init((struct ggml_init_params){MIB, .no_alloc = true});
    struct ggml_context *computed = ggml_init((struct ggml_init_params){8 * MIB, .no_alloc = true});
    struct ggml_tensor *weights[WEIGHT_COUNT], *tokens = ggml_new_tensor_1d(fixed, GGML_TYPE_I32, TOKENS);
    for (int i = 0; i < WEIGHT_COUNT; i++) {
        weights[i] = ggml_new_tensor_2d(fixed, GGML_TYPE_F32, WIDTH, rows[i]);
        ggml_set_param(weights[i]);
    }
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(fixed, backend);
    uint64_t random = 1;
    for (int i = 0; i < WEIGHT_COUNT; i++) {
        for (int64_t j = 0; j < ggml_nelements(weights[i]); j++) {
            training->before[i][j] = random_float(&random, -0.5F, 0.5F) + (float)(i == GAIN);
        }
        ggml_backend_tensor_set(weights[i], training->before[i], 0, ggml_nbytes(weights[i]));
    }

    ggml_backend_sched_t scheduler =
        ggml_backend_sched_new((ggml_backend_t[]){backend, cpu_backend()}, NULL,
                               backend == cpu_backend() ? 1 : 2, GGML_DEFAULT_GRAPH_SIZE, false, true);
    struct ggml_opt_params parameters = ggml_opt_default_params(scheduler, GGML_OPT_LOSS_TYPE_CROSS_ENTROPY);
    parameters.ctx_compute = computed;
    parameters.inputs = tokens;
    parameters.outputs = logits_of(computed, weights, tokens);
    parameters.get_opt_pars = fast_rates;
    parameters.optimizer = type;
    ggml_opt_context_t optimiser = ggml_opt_init(parameters);
    for (int step = 0; step < STEPS; step++) {
        *(step ? &training->last_loss : &training->first_loss) = take_step(optimiser, &training->accuracy);
    }
    assert_nothing_runs_on_the_cpu(scheduler);
    for (int i = 0; i < WEIGHT_COUNT; i++) {
        ggml_backend_tensor_get(weights[i], training->after[i], 0, ggml_nbytes(weights[i]));
    }
    ggml_opt_free(optimiser);
    ggml_backend_sched_free(scheduler);
    ggml_backend_buffer_free(buffer);
    ggml_free(computed);
    ggml_free(fixed);
}

static void check(enum ggml_opt_optimizer_type type) {
    static struct training actual, expected;
    const double tolerance =
        gpu_device_caps(scoria_gpu())->tier == GPU_TIER_PORTABLE ? F32_TOLERANCE : F16_TOLERANCE;
    train(trainer, type, &actual);
    train(cpu_backend(), type, &expected);
    assert_true(actual.last_loss < 0.8 * actual.first_loss);
    assert_true(fabs(actual.last_loss - expected.last_loss) <= tolerance * expected.last_loss);
    assert_true(actual.accuracy == expected.accuracy);
    for (int i = 0; i < WEIGHT_COUNT; i++) {
        double moved = 0, apart = 0;
        for (int64_t j = 0; j < WIDTH * rows[i]; j++) {
            moved = hypot(moved, (double)expected.after[i][j] - expected.before[i][j]);
            apart = hypot(apart, (double)actual.after[i][j] - expected.after[i][j]);
        }
        print_message("weights %d moved by %.3g, and are %.3g from the CPU's\n", i, moved, apart);
        assert_true(moved > 0 && apart <= tolerance * moved);
    }
}

static void adamw_gives_the_cpus_weights(void **state) {
    (void)state;
    check(GGML_OPT_OPTIMIZER_TYPE_ADAMW);
}

static void sgd_gives_the_cpus_weights(void **state) {
    (void)state;
    check(GGML_OPT_OPTIMIZER_TYPE_SGD);
}

int main(int argc, char **argv) {
    cpu_backend();
    trainer = argc > 1 ? ggml_backend_dev_init(rpc_device(argv[1]), NULL) : scoria_backend();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(adamw_gives_the_cpus_weights),
        cmocka_unit_test(sgd_gives_the_cpus_weights),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (argc > 1) {
        ggml_backend_free(trainer);
    }
    return failures;
}
