#include "check/job.h"

#include "kernel/op.h"

// A node, its sources and the storage behind them, with every link to the rest of their graph cut.
struct isolated_node {
    const struct ggml_tensor *originals[2 * GGML_MAX_SRC + 2];
    struct ggml_tensor tensors[2 * GGML_MAX_SRC + 2];
    int count;
};

// The tensor as an input, or as a plain view of `storage`.
static struct ggml_tensor *isolate(struct isolated_node *isolated, const struct ggml_tensor *original,
                                   struct ggml_tensor *storage) {
    int index = 0;
    while (index < isolated->count && isolated->originals[index] != original) {
        index++;
    }
    struct ggml_tensor *tensor = &isolated->tensors[index];
    if (index == isolated->count) {
        isolated->originals[isolated->count++] = original;
        *tensor = *original;
        memset((void *)tensor->src, 0, sizeof tensor->src);
        tensor->op = op_number(storage ? OP_VIEW : OP_NONE);
        tensor->src[0] = tensor->view_src = storage;
    }
    return tensor;
}

static struct ggml_tensor *isolate_with_storage(struct isolated_node *isolated,
                                                const struct ggml_tensor *original) {
    return original ? isolate(isolated, original,
                              original->view_src ? isolate(isolated, original->view_src, NULL) : NULL)
                    : NULL;
}

bool job_of_node(struct job *job, const struct ggml_tensor *node, struct error *error) {
    struct isolated_node isolated = {0};
    struct ggml_tensor *own = isolate_with_storage(&isolated, node);
    own->op = node->op;
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        own->src[slot] = isolate_with_storage(&isolated, node->src[slot]);
    }
    *job = (struct job){graph_copy_create(&own, 1, error), .borrows_memory = true};
    for (int i = 0; job->graph && i < job->graph->count; i++) {
        struct copied_tensor *copied = &job->graph->tensors[i];
        copied->is_output = copied->original == own;
        copied->memory = tensor_op(&copied->tensor) == OP_NONE ? copied->original->data : NULL;
        copied->original = NULL;
    }
    return job->graph != NULL;
}

void job_finish(struct job *job) {
    for (int i = 0; job->graph && job->borrows_memory && i < job->graph->count; i++) {
        if (tensor_op(&job->graph->tensors[i].tensor) == OP_NONE) {
            job->graph->tensors[i].memory = NULL;
        }
    }
    graph_copy_destroy(job->graph);
}

// Both ends are the same program, so structs travel as they are: the job, its tensors, and each input's
// bytes.
bool job_send(channel to, const struct job *job) {
    const struct graph_copy *graph = job->graph;
    bool ok = channel_send(to, job, sizeof *job) && channel_send(to, &graph->count, sizeof graph->count) &&
              channel_send(to, graph->tensors, graph->count * sizeof *graph->tensors);
    for (const struct copied_tensor *copied = graph->tensors; ok && copied < graph->tensors + graph->count;
         copied++) {
        ok = !copied->memory || channel_send(to, copied->memory, ggml_nbytes(&copied->tensor));
    }
    return ok;
}

// Moves a pointer from the sender's graph to the same place in `graph`.
static void rebase(struct ggml_tensor **link, const struct graph_copy *senders, struct graph_copy *graph) {
    if (*link) {
        *link = (struct ggml_tensor *)((char *)graph + ((uintptr_t)*link - (uintptr_t)senders));
    }
}

bool job_receive(channel from, struct job *job) {
    struct graph_copy *graph = calloc(1, sizeof *graph);
    struct job sent = {0};
    int count = 0;
    bool ok = graph && channel_receive(from, &sent, sizeof sent) &&
              channel_receive(from, &count, sizeof count) &&
              channel_receive(from, graph->tensors, count * sizeof *graph->tensors);
    *job = (struct job){graph, sent.must_be_declined};
    while (ok && graph->count < count) {
        struct copied_tensor *copied = &graph->tensors[graph->count++];
        rebase(&copied->tensor.view_src, sent.graph, graph);
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            rebase(&copied->tensor.src[slot], sent.graph, graph);
        }
        if (copied->memory) {
            copied->memory = malloc(ggml_nbytes(&copied->tensor) + 1);
            ok = copied->memory && channel_receive(from, copied->memory, ggml_nbytes(&copied->tensor));
        }
    }
    return ok;
}
