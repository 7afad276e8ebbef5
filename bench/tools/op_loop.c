#include "op_loop.h"

#include "tool.h"

#include <ggml-alloc.h>
#include <math.h>
#include <string.h>

enum {
    GRAPH_SIZE = LOOP_MAX_REPETITIONS * (2 * LOOP_MAX_INPUTS + 1), // each input may have a view
    // Enough work in a graph to make the cost of its submission small.
    WORKING_SETS_PER_GRAPH = 32,
    MIN_REPETITIONS = 8,
};

static struct ggml_context *new_context(void) {
    size_t bytes = (GRAPH_SIZE * ggml_tensor_overhead()) + ggml_graph_overhead_custom(GRAPH_SIZE, false);
    return ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
}

static int copy_count(const struct op_loop *loop, int input) {
    return loop->op.roles[input] == INPUT_RESIDENT ? loop->resident_copies : loop->repetitions;
}

// One repetition's version of a source, which is an input or a view of one.
static struct ggml_tensor *repeat_source(struct op_loop *loop, const struct ggml_tensor *source,
                                         int repetition) {
    int input = 0;
    while (loop->op.seeded.inputs[input].storage != (source->view_src ? source->view_src : source)) {
        input++;
    }
    struct ggml_tensor **copy = &loop->copies[input][repetition % copy_count(loop, input)];
    if (!*copy) {
        *copy =
            ggml_dup_tensor(loop->op.roles[input] == INPUT_RESIDENT ? loop->resident_context : loop->context,
                            loop->op.seeded.inputs[input].storage);
    }
    const int64_t *ne = source->ne;
    return source->view_src ? ggml_view_4d(loop->context, *copy, ne[0], ne[1], ne[2], ne[3], source->nb[1],
                                           source->nb[2], source->nb[3], source->view_offs)
                            : *copy;
}

static void add_repetition(struct op_loop *loop, int repetition) {
    const struct ggml_tensor *original = loop->op.seeded.outputs[0];
    struct ggml_tensor *node = loop->nodes[repetition] = ggml_dup_tensor(loop->context, original);
    node->op = original->op;
    memcpy(node->op_params, original->op_params, sizeof node->op_params);
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        node->src[slot] = original->src[slot] ? repeat_source(loop, original->src[slot], repetition) : NULL;
    }
    ggml_set_output(node); // or a backend may skip what the next repetition overwrites
    ggml_build_forward_expand(loop->graph, node);
}

// The rotation depends on the case alone, so all backends get one graph.
static void choose_repetitions(struct op_loop *loop, double working_set_bytes) {
    const struct seeded_case *seeded = &loop->op.seeded;
    double resident_bytes = 0;
    double activation_bytes = 0;
    for (int i = 0; i < seeded->input_count; i++) {
        *(loop->op.roles[i] == INPUT_RESIDENT ? &resident_bytes : &activation_bytes) +=
            (double)ggml_nbytes(seeded->inputs[i].storage);
    }
    loop->bytes =
        resident_bytes + activation_bytes - loop->op.unread_bytes + (double)ggml_nbytes(seeded->outputs[0]);
    double wanted = working_set_bytes / fmax(activation_bytes, loop->bytes / WORKING_SETS_PER_GRAPH);
    double repetitions =
        fmin(fmax(ceil(wanted), working_set_bytes > 0 ? MIN_REPETITIONS : 1), LOOP_MAX_REPETITIONS);
    double copies = resident_bytes > 0 ? ceil(working_set_bytes / resident_bytes) : 1;
    loop->resident_copies = (int)fmax(fmin(copies, repetitions), 1);
    loop->repetitions = (int)repetitions / loop->resident_copies * loop->resident_copies;
}

static void allocate(struct op_loop *loop, ggml_backend_t backend) {
    ggml_backend_buffer_type_t type = ggml_backend_get_default_buffer_type(backend);
    size_t result_bytes = ggml_backend_buft_get_alloc_size(type, loop->nodes[0]);
    loop->result_buffer = ggml_backend_buft_alloc_buffer(type, result_bytes);
    if (!loop->result_buffer) {
        fail("cannot allocate the result");
    }
    ggml_backend_buffer_clear(loop->result_buffer, 0xff); // NaN, so that an unwritten value shows
    void *result = ggml_backend_buffer_get_base(loop->result_buffer);
    for (int i = 0; i < loop->repetitions; i++) {
        ggml_backend_tensor_alloc(loop->result_buffer, loop->nodes[i], result);
    }
    if (ggml_get_first_tensor(loop->resident_context)) {
        loop->resident_buffer = ggml_backend_alloc_ctx_tensors(loop->resident_context, backend);
        if (!loop->resident_buffer) {
            fail("cannot allocate the weights");
        }
        ggml_backend_buffer_set_usage(loop->resident_buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    }
    loop->activation_buffer = ggml_backend_alloc_ctx_tensors(loop->context, backend);
    if (!loop->activation_buffer) {
        fail("cannot allocate the activations");
    }
}

// Kept between cases: faulting in fresh pages takes longer than filling them.
static void *staging_memory(size_t bytes) {
    static void *memory;
    static size_t capacity;
    if (bytes > capacity) {
        memory = tool_resize(memory, bytes);
        capacity = bytes;
    }
    return memory;
}

static void rotate_experts(const struct ggml_tensor *ranking, int32_t *experts) {
    for (int64_t i = 0, count = ggml_nelements(ranking); i < count; i++) {
        experts[i] = experts[i] + 1 < ranking->ne[0] ? experts[i] + 1 : 0;
    }
}

// Goes from the last copy down, so the repetition that leaves the result is the same however many there are.
static void upload(const struct op_loop *loop, int index) {
    const struct case_input *input = &loop->op.seeded.inputs[index];
    size_t bytes = ggml_nbytes(input->storage);
    void *data = staging_memory(bytes);
    if (!fill_tensor(input->storage, data, &input->contents, hash_mix(1, index))) {
        fail("out of host memory");
    }
    const int copies = copy_count(loop, index);
    GGML_ASSERT(index < LOOP_MAX_INPUTS && copies > 0 && copies <= LOOP_MAX_REPETITIONS);
    for (int copy = copies - 1; copy >= 0; copy--) {
        ggml_backend_tensor_set(loop->copies[index][copy], data, 0, bytes);
        if (loop->op.roles[index] == INPUT_ROUTING) {
            rotate_experts(input->storage, data);
        }
    }
}

// The scheduler presents the graph as llama.cpp does, with the identity that lets a backend replay it.
static void schedule(struct op_loop *loop, ggml_backend_t backend, ggml_backend_t cpu) {
    ggml_backend_t backends[] = {backend, cpu};
    loop->scheduler =
        ggml_backend_sched_new(backends, NULL, backend == cpu ? 1 : 2, GRAPH_SIZE, false, false);
    if (!ggml_backend_sched_alloc_graph(loop->scheduler, loop->graph)) {
        fail("cannot schedule the graph");
    }
}

void op_loop_build(struct op_loop *loop, const char *text, double working_set_bytes) {
    op_case_build(&loop->op, text);
    GGML_ASSERT(loop->op.seeded.input_count <= LOOP_MAX_INPUTS);
    loop->context = new_context();
    loop->resident_context = new_context();
    loop->graph = ggml_new_graph_custom(loop->context, GRAPH_SIZE, false);
    choose_repetitions(loop, working_set_bytes);
    for (int repetition = 0; repetition < loop->repetitions; repetition++) {
        add_repetition(loop, repetition);
    }
}

bool op_loop_load(struct op_loop *loop, ggml_backend_t backend, ggml_backend_t cpu) {
    if (!ggml_backend_supports_op(backend, loop->nodes[0])) {
        return false;
    }
    allocate(loop, backend);
    for (int i = 0; i < loop->op.seeded.input_count; i++) {
        upload(loop, i);
    }
    schedule(loop, backend, cpu);
    return true;
}

double op_loop_run(struct op_loop *loop, int runs) {
    int64_t start_us = ggml_time_us();
    for (int i = 0; i < runs; i++) {
        enum ggml_status status = ggml_backend_sched_graph_compute_async(loop->scheduler, loop->graph);
        if (status != GGML_STATUS_SUCCESS) {
            fail("%s", ggml_status_to_string(status));
        }
    }
    ggml_backend_sched_synchronize(loop->scheduler);
    return (double)(ggml_time_us() - start_us) * 1e-6 / runs / loop->repetitions;
}

void op_loop_save_result(const struct op_loop *loop, const char *path) {
    size_t bytes = ggml_nbytes(loop->nodes[0]);
    void *data = staging_memory(bytes);
    ggml_backend_tensor_get(loop->nodes[0], data, 0, bytes);
    tool_write_file(path, data, bytes);
}

void op_loop_unload(struct op_loop *loop) {
    ggml_backend_sched_free(loop->scheduler);
    ggml_backend_buffer_free(loop->result_buffer);
    ggml_backend_buffer_free(loop->activation_buffer);
    ggml_backend_buffer_free(loop->resident_buffer);
    ggml_free(loop->context);
    ggml_free(loop->resident_context);
    case_finish(&loop->op.seeded);
    memset(loop, 0, sizeof *loop);
}
