#include "trial.h"

#include "host.h"

#include <ggml-alloc.h>
#include <math.h>
#include <string.h>

enum {
    GRAPH_SIZE = TRIAL_MAX_REPETITIONS * (2 * TRIAL_MAX_INPUTS + 1), // each input may have a view
    // Enough work in a graph to make the cost of its submission small.
    WORKING_SETS_PER_GRAPH = 32,
    MIN_REPETITIONS = 8,
};

struct ggml_tensor *trial_input(struct trial *trial, enum input_role role, fill_fn *fill, enum ggml_type type,
                                int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3) {
    GGML_ASSERT(trial->input_count < TRIAL_MAX_INPUTS);
    spec_require(&trial->spec, ne0 % ggml_blck_size(type) == 0, "a row must be a whole number of blocks");
    struct trial_input *input = &trial->inputs[trial->input_count++];
    input->role = role;
    input->fill = fill;
    bool resident = role == INPUT_RESIDENT;
    int copy = trial->current_repetition % (resident ? trial->resident_copies : trial->repetitions);
    if (!input->copies[copy]) {
        struct ggml_context *context = resident ? trial->resident_context : trial->context;
        input->copies[copy] = ggml_new_tensor_4d(context, type, ne0, ne1, ne2, ne3);
    }
    return input->copies[copy];
}

static struct ggml_context *new_context(void) {
    size_t bytes = (GRAPH_SIZE * ggml_tensor_overhead()) + ggml_graph_overhead_custom(GRAPH_SIZE, false);
    return ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
}

static void add_repetition(struct trial *trial, case_fn *build) {
    trial->input_count = 0;
    struct ggml_tensor *node = build(trial);
    ggml_set_output(node); // or a backend may skip what the next repetition overwrites
    trial->nodes[trial->current_repetition++] = node;
    ggml_build_forward_expand(trial->graph, node);
}

// Sizes the rotation from the first repetition. It depends on the case alone, so all backends get one graph.
static void choose_repetitions(struct trial *trial, double working_set_bytes) {
    double resident_bytes = 0;
    double activation_bytes = 0;
    for (int i = 0; i < trial->input_count; i++) {
        const struct trial_input *input = &trial->inputs[i];
        *(input->role == INPUT_RESIDENT ? &resident_bytes : &activation_bytes) +=
            (double)ggml_nbytes(input->copies[0]);
    }
    trial->bytes =
        resident_bytes + activation_bytes - trial->unread_bytes + (double)ggml_nbytes(trial->nodes[0]);
    double wanted = working_set_bytes / fmax(activation_bytes, trial->bytes / WORKING_SETS_PER_GRAPH);
    double repetitions =
        fmin(fmax(ceil(wanted), working_set_bytes > 0 ? MIN_REPETITIONS : 1), TRIAL_MAX_REPETITIONS);
    double copies = resident_bytes > 0 ? ceil(working_set_bytes / resident_bytes) : 1;
    trial->resident_copies = (int)fmax(fmin(copies, repetitions), 1);
    trial->repetitions = (int)repetitions / trial->resident_copies * trial->resident_copies;
}

static void allocate(struct trial *trial, ggml_backend_t backend) {
    ggml_backend_buffer_type_t type = ggml_backend_get_default_buffer_type(backend);
    size_t result_bytes = ggml_backend_buft_get_alloc_size(type, trial->nodes[0]);
    trial->result_buffer = ggml_backend_buft_alloc_buffer(type, result_bytes);
    if (!trial->result_buffer) {
        fail("cannot allocate the result");
    }
    ggml_backend_buffer_clear(trial->result_buffer, 0xff); // NaN, so that an unwritten value shows
    void *result = ggml_backend_buffer_get_base(trial->result_buffer);
    for (int i = 0; i < trial->repetitions; i++) {
        ggml_backend_tensor_alloc(trial->result_buffer, trial->nodes[i], result);
    }
    if (ggml_get_first_tensor(trial->resident_context)) {
        trial->resident_buffer = ggml_backend_alloc_ctx_tensors(trial->resident_context, backend);
        if (!trial->resident_buffer) {
            fail("cannot allocate the weights");
        }
        ggml_backend_buffer_set_usage(trial->resident_buffer, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    }
    trial->activation_buffer = ggml_backend_alloc_ctx_tensors(trial->context, backend);
    if (!trial->activation_buffer) {
        fail("cannot allocate the activations");
    }
}

// Kept between cases: faulting in fresh pages takes longer than filling them.
static void *staging_memory(size_t bytes) {
    static void *memory;
    static size_t capacity;
    if (bytes > capacity) {
        memory = host_resize(memory, bytes);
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
static void upload(const struct trial *trial, int index) {
    const struct trial_input *input = &trial->inputs[index];
    int copies = input->role == INPUT_RESIDENT ? trial->resident_copies : trial->repetitions;
    size_t bytes = ggml_nbytes(input->copies[0]);
    void *data = staging_memory(bytes);
    input->fill(input->copies[0], (uint64_t)index, data);
    for (int done = 0; done < copies; done++) {
        ggml_backend_tensor_set(input->copies[copies - 1 - done], data, 0, bytes);
        if (input->role == INPUT_ROUTING) {
            rotate_experts(input->copies[0], data);
        }
    }
}

// The scheduler presents the graph as llama.cpp does, with the identity that lets a backend replay it.
static void schedule(struct trial *trial, ggml_backend_t backend, ggml_backend_t cpu) {
    ggml_backend_t backends[] = {backend, cpu};
    trial->scheduler =
        ggml_backend_sched_new(backends, NULL, backend == cpu ? 1 : 2, GRAPH_SIZE, false, false);
    if (!ggml_backend_sched_alloc_graph(trial->scheduler, trial->graph)) {
        fail("cannot schedule the graph");
    }
}

void trial_build(struct trial *trial, case_fn *build, double working_set_bytes) {
    trial->context = new_context();
    trial->resident_context = new_context();
    trial->graph = ggml_new_graph_custom(trial->context, GRAPH_SIZE, false);
    trial->repetitions = trial->resident_copies = 1;
    add_repetition(trial, build);
    spec_require_all_read(&trial->spec);
    choose_repetitions(trial, working_set_bytes);
    while (trial->current_repetition < trial->repetitions) {
        add_repetition(trial, build);
    }
}

bool trial_load(struct trial *trial, ggml_backend_t backend, ggml_backend_t cpu) {
    if (!ggml_backend_supports_op(backend, trial->nodes[0])) {
        return false;
    }
    allocate(trial, backend);
    for (int i = 0; i < trial->input_count; i++) {
        upload(trial, i);
    }
    schedule(trial, backend, cpu);
    return true;
}

double trial_run(struct trial *trial, int runs) {
    int64_t start_us = ggml_time_us();
    for (int i = 0; i < runs; i++) {
        enum ggml_status status = ggml_backend_sched_graph_compute_async(trial->scheduler, trial->graph);
        if (status != GGML_STATUS_SUCCESS) {
            fail("%s", ggml_status_to_string(status));
        }
    }
    ggml_backend_sched_synchronize(trial->scheduler);
    return (double)(ggml_time_us() - start_us) * 1e-6 / runs / trial->repetitions;
}

void trial_save_result(const struct trial *trial, const char *path) {
    size_t bytes = ggml_nbytes(trial->nodes[0]);
    void *data = staging_memory(bytes);
    ggml_backend_tensor_get(trial->nodes[0], data, 0, bytes);
    host_write_file(path, data, bytes);
}

void trial_unload(struct trial *trial) {
    ggml_backend_sched_free(trial->scheduler);
    ggml_backend_buffer_free(trial->result_buffer);
    ggml_backend_buffer_free(trial->activation_buffer);
    ggml_backend_buffer_free(trial->resident_buffer);
    ggml_free(trial->context);
    ggml_free(trial->resident_context);
    memset(trial, 0, sizeof *trial);
}
