#include "check/judge.h"

#include <math.h>
#include <string.h>

#include "cases/compare.h"
#include "cases/float64.h"
#include "cases/rounding.h"
#include "kernel/op.h"

// Speculative decoding checks a few tokens at once against what one at a time would give.
#define MOST_INVARIANT_TOKENS 8

// The dimension that counts tokens in each of the first sources, or 0, and in the result.
static const struct token_dims {
    int sources[4], result;
} token_dims[OP_COUNT] = {
    [OP_MUL_MAT] = {{0, 1}, 1}, [OP_MUL_MAT_ID] = {{0, 2, 1}, 2}, [OP_FLASH_ATTN_EXT] = {{1, 0, 0, 1}, 2}};

// Cuts a graph of one node down to its first token, whose results are the start of the batch's.
static bool keep_first_token(struct device_graph *graph) {
    const int last = graph->copy->count - 1;
    for (int i = 0; i < last; i++) {
        if (tensor_is_computed(graph->tensors[i])) {
            return false;
        }
    }
    struct ggml_tensor *node = graph->tensors[last];
    const struct token_dims *dims = &token_dims[tensor_op(node)];
    const int64_t tokens = node->ne[dims->result];
    if (!dims->result || tokens == 1 || tokens > MOST_INVARIANT_TOKENS ||
        ggml_n_dims(node) != dims->result + 1) {
        return false;
    }
    for (size_t slot = 0; slot < COUNT_OF(dims->sources); slot++) {
        if (dims->sources[slot] && node->src[slot]) {
            node->src[slot] = device_graph_view(graph, node->src[slot]);
            node->src[slot]->ne[dims->sources[slot]] = 1;
        }
    }
    node->ne[dims->result] = 1;
    for (int dim = dims->result + 1; dim < GGML_MAX_DIMS; dim++) {
        node->nb[dim] = node->nb[dims->result];
    }
    return true;
}

// Notes `fault` unless each output is the start of the expected one.
static void run_again(struct device_graph *graph, const struct outputs *expected, enum fault fault,
                      const char *detail, struct outcome *outcome) {
    struct outputs outputs = {0};
    device_graph_run(graph, &outputs, outcome);
    for (int i = 0; i < graph->copy->count; i++) {
        if (outputs.bytes[i] && expected->bytes[i] &&
            memcmp(outputs.bytes[i], expected->bytes[i], ggml_nbytes(graph->tensors[i])) != 0) {
            outcome->fault = fault;
            error_set(&outcome->detail, "%s", detail);
        }
    }
    outputs_finish(&outputs);
}

bool judge_run(const struct job *job, ggml_backend_t device, struct outputs *outputs,
               struct outcome *outcome) {
    struct device_graph graph;
    device_graph_init(&graph, job->graph, device);
    bool has_run = false;
    if (!device_graph_is_supported(&graph)) {
        outcome->fault = FAULT_DECLINED;
    } else if (job->must_be_declined) {
        outcome->fault = FAULT_MODE_IGNORED;
        error_set(&outcome->detail, "it accepts a node whose mode it cannot know");
    } else {
        has_run = device_graph_run(&graph, outputs, outcome);
    }
    if (has_run) {
        run_again(&graph, outputs, FAULT_UNREPEATABLE, "a second run gives other bits", outcome);
    }
    device_graph_finish(&graph);

    if (has_run && outcome->fault == FAULT_NONE) {
        device_graph_init(&graph, job->graph, device);
        if (keep_first_token(&graph) && device_graph_is_supported(&graph)) {
            run_again(&graph, outputs, FAULT_BATCH_DEPENDENT,
                      "the first token has other bits when it is alone", outcome);
        }
        device_graph_finish(&graph);
    }
    return has_run;
}

// Returns the number of nodes.
static size_t list_results(struct graph_copy *graph, const struct outputs *outputs,
                           struct rounded_result *results) {
    size_t count = 0;
    for (int i = 0; i < graph->count; i++) {
        struct copied_tensor *copied = &graph->tensors[i];
        GGML_ASSERT(tensor_is_computed(&copied->tensor) || !copied->is_output);
        if (tensor_is_computed(&copied->tensor)) {
            results[count++] = (struct rounded_result){&copied->tensor, outputs->bytes[i], copied->before,
                                                       copied->tolerance};
        }
    }
    return count;
}

void judge_outputs(const struct job *job, const struct outputs *outputs, ggml_backend_t cpu,
                   struct outcome *outcome) {
    struct error cause = {0};
    bool is_checked = graph_copy_compute(job->graph, cpu, &cause), is_disputed = false, is_float64 = true;
    struct rounded_result results[GRAPH_COPY_MAX_TENSORS];
    double errors[GRAPH_COPY_MAX_TENSORS] = {0};
    const size_t count = is_checked ? list_results(job->graph, outputs, results) : 0;
    for (size_t i = 0; i < count; i++) {
        errors[i] =
            results[i].actual ? compare_error(results[i].node, results[i].actual, results[i].before) : 0;
        outcome->error = fmax(outcome->error, errors[i]);
        is_disputed |= !(errors[i] <= results[i].tolerance);
        is_float64 &= float64_covers(results[i].node);
    }
    if (!is_checked || (is_disputed && !rounding_find_wrong(cpu, results, count, &cause))) {
        *outcome = (struct outcome){FAULT_UNCHECKED, .detail = cause};
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (results[i].is_wrong) {
            *outcome = (struct outcome){FAULT_ERROR, errors[i]};
            error_set(&outcome->detail, "%s%sNMSE %.3g from %s, above %.0e",
                      count > 1 ? ggml_op_desc(results[i].node) : "", count > 1 ? " has " : "", errors[i],
                      is_float64 ? "float64" : "the CPU", results[i].tolerance);
            return;
        }
    }
}
