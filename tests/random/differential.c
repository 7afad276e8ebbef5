#include "random/differential.h"

#include <inttypes.h>
#include <math.h>

#include "base/random.h"
#include "random/model.h"
#include "support/backends.h"
#include "support/test.h"
#include "support/values.h"

#define RUNS 5
// Shares of an element's magnitude plus its tensor's. Activations are rounded to f16 or to int8 in each
// matmul of the stack. Stale or misplaced bytes are off by the whole magnitude.
#define FLOAT_TOLERANCE 0.02
#define QUANTISED_TOLERANCE 0.12
#define LEAST_MAGNITUDE 0.5 // a tensor of a few elements may be small by chance

// One of the two ways to run the model.
struct side {
    struct store weights, caches;
    ggml_backend_sched_t scheduler;
    struct model_graph graph;
};

enum callback { NO_CALLBACK, READS_MATMULS, READS_AT_RANDOM };

struct run {
    uint64_t model_seed, seed;
    enum callback callback;
    double tolerance;
    const struct store *weights; // the reference's
    // What the reference held just after each node that is read: the node itself, then its sources.
    float *(*expected)[1 + GGML_MAX_SRC];
    struct error *difference;
};

static void compare(const struct run *run, const struct ggml_tensor *tensor, const float *expected,
                    const char *role) {
    const int64_t count = ggml_nelements(tensor);
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        assert_true(isfinite(expected[i]));
        squares += (double)expected[i] * expected[i];
    }
    const double magnitude = fmax(sqrt(squares / (double)count), LEAST_MAGNITUDE);
    const double tolerance =
        tensor->type == GGML_TYPE_I32 || tensor->type == GGML_TYPE_I64 ? 0 : run->tolerance;
    float *actual = values_read(tensor);
    for (int64_t i = 0; i < count && !error_is_set(run->difference); i++) {
        if (!(fabsf(actual[i] - expected[i]) <= tolerance * (fabsf(expected[i]) + magnitude))) {
            error_set(run->difference, "element %" PRId64 " of %s '%s', %s, is %g and not %g", i,
                      ggml_op_desc(tensor), tensor->name, role, actual[i], expected[i]);
        }
    }
    free(actual);
}

static void compare_tensors(const struct run *run, const struct ggml_tensor *tensor,
                            const struct ggml_tensor *reference, const char *role) {
    float *expected = values_read(reference);
    compare(run, tensor, expected, role);
    free(expected);
}

// -1 for a node that the scheduler has added.
static long index_of(const struct ggml_tensor *node) {
    char *end = NULL;
    const long index = strtol(node->name, &end, 10);
    return end > node->name && !*end ? index : -1;
}

static bool is_read(const struct run *run, const struct ggml_tensor *node) {
    if (run->callback == READS_MATMULS) { // as llama-imatrix does
        return node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID;
    }
    return run->callback == READS_AT_RANDOM && index_of(node) >= 0 &&
           hash_mix(run->seed, index_of(node)) % 12 == 0;
}

// The reference stops after every node, so that the CPU backend fuses none.
static bool note_expected(struct ggml_tensor *node, bool asks, void *context) {
    const struct run *run = context;
    for (int slot = 0; !asks && is_read(run, node) && slot <= GGML_MAX_SRC; slot++) {
        const struct ggml_tensor *tensor = slot ? node->src[slot - 1] : node;
        if (tensor && !store_holds(run->weights, tensor)) {
            run->expected[index_of(node)][slot] = values_read(tensor);
        }
    }
    return true;
}

static bool share_bytes(const struct ggml_tensor *a, const struct ggml_tensor *b) {
    const uintptr_t first = (uintptr_t)a->data, second = (uintptr_t)b->data;
    return first < second + ggml_nbytes(b) && second < first + ggml_nbytes(a);
}

// A source that ggml's allocator has laid the node over is gone.
static bool check_node(struct ggml_tensor *node, bool asks, void *context) {
    const struct run *run = context;
    if (asks) {
        return is_read(run, node);
    }
    for (int slot = 0; slot <= GGML_MAX_SRC; slot++) {
        const float *expected = run->expected[index_of(node)][slot];
        if (expected && slot == 0) {
            compare(run, node, expected, "read by the callback");
        } else if (expected && !share_bytes(node, node->src[slot - 1])) {
            compare(run, node->src[slot - 1], expected, "read by the callback as a source");
        }
    }
    return true;
}

// The reference gives every tensor bytes of its own, in the buffer that is returned.
static ggml_backend_buffer_t rebuild(struct side *side, const struct trial *trial, int64_t tokens) {
    ggml_backend_sched_reset(side->scheduler);
    ggml_free(side->graph.context);
    model_build(
        &(struct model){trial->seed, trial->weight_type, trial->is_varied, &side->weights, &side->caches},
        tokens, &side->graph);
    ggml_backend_buffer_t buffer = side->weights.backend == cpu_backend()
                                       ? ggml_backend_alloc_ctx_tensors(side->graph.context, cpu_backend())
                                       : NULL;
    assert_true(ggml_backend_sched_alloc_graph(side->scheduler, side->graph.graph));
    return buffer;
}

static void compute(struct side *side, struct run *run, ggml_backend_sched_eval_callback callback) {
    const struct model_graph *graph = &side->graph;
    for (int i = 0; i < graph->input_count; i++) {
        described_fill(graph->inputs[i], &graph->input_contents[i], hash_mix(run->seed, i));
    }
    ggml_backend_sched_set_eval_callback(side->scheduler, callback, run);
    if (ggml_backend_sched_graph_compute(side->scheduler, graph->graph) != GGML_STATUS_SUCCESS) {
        fail_msg("a graph of seed %" PRIu64 " has failed, and the device with it", run->model_seed);
    }
}

static void run_both(struct side *tested, struct side *reference, struct run *run) {
    const int node_count = ggml_graph_n_nodes(reference->graph.graph);
    run->expected = calloc(node_count, sizeof *run->expected);
    assert_non_null(run->expected);
    compute(reference, run, note_expected);
    compute(tested, run, run->callback == NO_CALLBACK ? NULL : check_node);
    for (int i = 0; i < tested->graph.output_count; i++) {
        compare_tensors(run, tested->graph.outputs[i], reference->graph.outputs[i], "an output");
    }
    for (int i = 0; i < tested->caches.count; i++) {
        compare_tensors(run, tested->caches.tensors[i], reference->caches.tensors[i], "a cache");
    }
    for (int i = 0; i < node_count; i++) {
        for (int slot = 0; slot <= GGML_MAX_SRC; slot++) {
            free(run->expected[i][slot]);
        }
    }
    free((void *)run->expected);
}

// The weights stay from one trial to the next.
static void open_side(struct side *side, ggml_backend_t *backends, int count) {
    side->weights.backend = side->caches.backend = backends[0];
    side->weights.usage = GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
    side->weights.dequantises = backends[0] == cpu_backend();
    side->scheduler = ggml_backend_sched_new(backends, NULL, count, MODEL_MOST_NODES, false, true);
}

static void close_side(struct side *side) {
    ggml_backend_sched_free(side->scheduler);
    ggml_free(side->graph.context);
    side->graph.context = NULL;
    store_clear(&side->caches);
}

bool trial_agrees(const struct trial *trial, struct error *difference) {
    static const enum callback callbacks[] = {NO_CALLBACK,     NO_CALLBACK,     NO_CALLBACK,
                                              READS_AT_RANDOM, READS_AT_RANDOM, READS_MATMULS};
    static struct side tested, reference;
    ggml_backend_t backends[] = {scoria_backend(), cpu_backend()};
    open_side(&tested, backends, 2);
    open_side(&reference, backends + 1, 1);
    ggml_backend_buffer_t reference_memory = NULL;
    uint64_t random = hash_mix(trial->seed, 2);
    int64_t tokens = 0;
    struct error cause = {0};
    for (int i = 0; i < RUNS && !error_is_set(&cause); i++) {
        if (i == 0 || random_integer(&random, 0, 3) > 0) {
            tokens = trial->token_counts[random_next(&random) % trial->token_count_count];
            ggml_backend_buffer_free(reference_memory);
            reference_memory = rebuild(&reference, trial, tokens);
            rebuild(&tested, trial, tokens);
        }
        struct run run = {.model_seed = trial->seed,
                          .seed = hash_mix(random, i),
                          .callback = RANDOM_ITEM(&random, callbacks),
                          .tolerance =
                              ggml_is_quantized(trial->weight_type) ? QUANTISED_TOLERANCE : FLOAT_TOLERANCE,
                          .weights = &reference.weights,
                          .difference = &cause};
        run_both(&tested, &reference, &run);
        if (error_is_set(&cause)) {
            error_set(difference, "seed %" PRIu64 " in %s, run %d of %" PRId64 " tokens: %s", trial->seed,
                      ggml_type_name(trial->weight_type), i, tokens, cause.text);
        }
    }
    close_side(&tested);
    close_side(&reference);
    ggml_backend_buffer_free(reference_memory);
    return !error_is_set(&cause);
}
