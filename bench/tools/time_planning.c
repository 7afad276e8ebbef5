// time-planning FILE: how long graphs of N and of 10 N nodes take to import and compile, for the device that
// the file describes. The status is 1 if the larger graph of any kind takes over 15 times as long.
#include <malloc.h>
#include <math.h>
#include <time.h>

#include "debug/caps_file.h"
#include "ggml-alloc.h"
#include "plugin/described.h"

#define SMALL_NODES 2000
#define GROWTH 10
#define MAX_RATIO 15
#define REPETITIONS 7
#define WIDTH 256

struct stack {
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    struct ggml_tensor *input, *gain, *matrix, *cache; // these have memory of their own
    struct ggml_tensor *last;
};

// Adds a few nodes.
typedef void layer(struct stack *stack, size_t index);

static void add_chained(struct stack *stack, size_t index) {
    (void)index;
    stack->last = ggml_sqr(stack->context, stack->last);
}

// No copy depends on another, and all use the same two storages.
static void add_copy(struct stack *stack, size_t index) {
    struct ggml_tensor *row = ggml_view_1d(stack->context, stack->cache, WIDTH, index * stack->cache->nb[1]);
    stack->last = ggml_cpy(stack->context, stack->input, row);
}

// Every result stays alive, and every matmul could share one conversion of the input.
static void add_output(struct stack *stack, size_t index) {
    (void)index;
    stack->last = ggml_mul_mat(stack->context, stack->matrix, stack->input);
    ggml_set_output(stack->last);
}

static void add_feed_forward(struct stack *stack, size_t index) {
    (void)index;
    struct ggml_context *context = stack->context;
    struct ggml_tensor *normed = ggml_mul(context, ggml_rms_norm(context, stack->last, 1e-6F), stack->gain);
    struct ggml_tensor *inner = ggml_swiglu_split(context, ggml_mul_mat(context, stack->matrix, normed),
                                                  ggml_mul_mat(context, stack->matrix, normed));
    stack->last = ggml_add(context, ggml_mul_mat(context, stack->matrix, inner), stack->last);
}

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// The least of several runs, or NaN if the graph cannot be planned.
static double time_planning(ggml_backend_t backend, layer *add_layer, int nodes) {
    const size_t capacity = 2 * (size_t)nodes;
    const size_t bytes = capacity * ggml_tensor_overhead() + ggml_graph_overhead_custom(capacity, false);
    struct ggml_context *context = ggml_init((struct ggml_init_params){bytes, NULL, true});
    struct stack stack = {context, ggml_new_graph_custom(context, capacity, false)};
    stack.last = stack.input = ggml_new_tensor_1d(context, GGML_TYPE_F32, WIDTH);
    stack.gain = ggml_new_tensor_1d(context, GGML_TYPE_F32, WIDTH);
    stack.matrix = ggml_new_tensor_2d(context, GGML_TYPE_Q4_K, WIDTH, WIDTH);
    stack.cache = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, nodes);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    for (size_t index = 0; ggml_graph_n_nodes(stack.graph) < nodes; index++) {
        add_layer(&stack, index);
        ggml_build_forward_expand(stack.graph, stack.last);
    }
    ggml_gallocr_t allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
    bool ok = ggml_gallocr_alloc_graph(allocator, stack.graph);
    double least = INFINITY;
    for (int i = 0; ok && i < REPETITIONS; i++) {
        const double start = cpu_seconds();
        ok = ggml_backend_graph_compute(backend, stack.graph) == GGML_STATUS_SUCCESS;
        least = fmin(least, cpu_seconds() - start);
    }
    ggml_gallocr_free(allocator);
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
    return ok ? least : NAN;
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        layer *add_layer;
    } kinds[] = {{"a chain", add_chained},
                 {"copies into a cache", add_copy},
                 {"outputs of one input", add_output},
                 {"feed-forward layers", add_feed_forward}};
    struct gpu_caps caps;
    struct error error = {0};
    if (argc != 2 || !caps_file_read(argv[1], &caps, &error)) {
        (void)fprintf(stderr, "%s\n",
                      argc == 2 ? error.text : "usage: time-planning FILE, from scoria plan --describe");
        return 2;
    }
    // Both sizes then pay for fresh pages, as a first plan does. Otherwise glibc would keep the smaller
    // one's.
    mallopt(M_MMAP_THRESHOLD, (int)(64 * KIB));
    ggml_backend_dev_t device = described_device_create(&caps, &(struct error){0});
    ggml_backend_t backend = ggml_backend_dev_init(device, NULL);
    bool is_linear = true;
    printf("%-22s %6d nodes %6d nodes  ratio\n", "", SMALL_NODES, GROWTH * SMALL_NODES);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const double small = time_planning(backend, kinds[i].add_layer, SMALL_NODES);
        const double large = time_planning(backend, kinds[i].add_layer, GROWTH * SMALL_NODES);
        printf("%-22s %9.2f ms %9.2f ms %6.1f\n", kinds[i].name, 1e3 * small, 1e3 * large, large / small);
        is_linear &= large <= MAX_RATIO * small;
    }
    ggml_backend_free(backend);
    described_device_destroy(device);
    return is_linear ? EXIT_SUCCESS : EXIT_FAILURE;
}
