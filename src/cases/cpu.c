#include "cases/cpu.h"

#include "cases/elements.h"
#include "cases/float64.h"

ggml_backend_t cpu_open(unsigned threads, struct error *error) {
    ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
    if (!cpu) {
        error_set(error, "llama.cpp's CPU backend is not loaded");
        return NULL;
    }
    ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(cpu));
    const ggml_backend_set_n_threads_t set_threads =
        (ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(registry,
                                                                        "ggml_backend_set_n_threads");
    set_threads(cpu, (int)threads);
    return cpu;
}

static bool run_node(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error) {
    struct ggml_context *context =
        ggml_init((struct ggml_init_params){.mem_size = ggml_graph_overhead_custom(1, false)});
    struct ggml_cgraph *graph = ggml_new_graph_custom(context, 1, false);
    node->flags |= GGML_TENSOR_FLAG_COMPUTE;
    ggml_graph_add_node(graph, node);
    const enum ggml_status status = ggml_backend_graph_compute(cpu, graph);
    ggml_free(context);
    return status == GGML_STATUS_SUCCESS ||
           error_set(error, "the CPU backend failed: %s", ggml_status_to_string(status));
}

// The CPU backend misplaces the rows of a third dimension, so it gets one matrix at a time.
static bool count_equal(ggml_backend_t cpu, const struct ggml_tensor *node, struct error *error) {
    const int64_t *ne = node->src[0]->ne;
    int64_t total = 0;
    for (int64_t plane = 0; plane < ne[2] * ne[3]; plane++) {
        int64_t count = 0;
        struct ggml_tensor part = *node, matrices[2] = {*node->src[0], *node->src[1]};
        part.data = &count;
        for (int slot = 0; slot < 2; slot++) {
            struct ggml_tensor *matrix = part.src[slot] = &matrices[slot];
            matrix->data =
                (char *)matrix->data + plane % ne[2] * matrix->nb[2] + plane / ne[2] * matrix->nb[3];
            matrix->ne[2] = matrix->ne[3] = 1;
        }
        if (!run_node(cpu, &part, error)) {
            return false;
        }
        total += count;
    }
    memcpy(node->data, &total, sizeof total);
    return true;
}

bool cpu_compute(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error) {
    // The CPU backend would ignore raw gates and rows mode.
    if (tensor_op(node) == OP_GATED_DELTA_NET && (node->src[6] || node->src[7])) {
        return float64_compute(node, error);
    }
    return cpu_compute_as_given(cpu, node, error);
}

bool cpu_compute_as_given(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error) {
    if (!ggml_backend_supports_op(cpu, node)) {
        return error_set(error, "the CPU backend declines it");
    }
    const enum op op = tensor_op(node);
    // An optimiser updates its first source, which a copy of the graph may keep apart from the result.
    if ((op == OP_OPT_STEP_SGD || op == OP_OPT_STEP_ADAMW) && node->data != node->src[0]->data) {
        struct ggml_tensor step = *node;
        elements_copy(node, node->data, node->src[0]->data);
        step.src[0] = node;
        return run_node(cpu, &step, error);
    }
    return op == OP_COUNT_EQUAL ? count_equal(cpu, node, error) : run_node(cpu, node, error);
}
