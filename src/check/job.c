#include "check/job.h"

#include <sys/socket.h>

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
        tensor->op = storage ? GGML_OP_VIEW : GGML_OP_NONE;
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
        copied->memory = copied->tensor.op == GGML_OP_NONE ? copied->original->data : NULL;
        copied->original = NULL;
    }
    return job->graph != NULL;
}

void job_finish(struct job *job) {
    for (int i = 0; job->graph && job->borrows_memory && i < job->graph->count; i++) {
        if (job->graph->tensors[i].tensor.op == GGML_OP_NONE) {
            job->graph->tensors[i].memory = NULL;
        }
    }
    graph_copy_destroy(job->graph);
}

bool channel_send(int channel, const void *data, size_t bytes) {
    ssize_t sent = 0;
    for (size_t done = 0; done < bytes && sent >= 0; done += sent) {
        sent = send(channel, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
    }
    return sent >= 0;
}

bool channel_receive(int channel, void *data, size_t bytes) {
    ssize_t received = 1;
    for (size_t done = 0; done < bytes && received > 0; done += received) {
        received = recv(channel, (char *)data + done, bytes - done, 0);
    }
    return received > 0;
}

// Both ends are the same program, so structs travel as they are: the job, its tensors, and each input's
// bytes.
bool job_send(int channel, const struct job *job) {
    const struct graph_copy *graph = job->graph;
    bool ok = channel_send(channel, job, sizeof *job) &&
              channel_send(channel, &graph->count, sizeof graph->count) &&
              channel_send(channel, graph->tensors, graph->count * sizeof *graph->tensors);
    for (const struct copied_tensor *copied = graph->tensors; ok && copied < graph->tensors + graph->count;
         copied++) {
        ok = !copied->memory || channel_send(channel, copied->memory, ggml_nbytes(&copied->tensor));
    }
    return ok;
}

// Moves a pointer from the sender's graph to the same place in `graph`.
static void rebase(struct ggml_tensor **link, const struct graph_copy *senders, struct graph_copy *graph) {
    if (*link) {
        *link = (struct ggml_tensor *)((char *)graph + ((uintptr_t)*link - (uintptr_t)senders));
    }
}

bool job_receive(int channel, struct job *job) {
    struct graph_copy *graph = calloc(1, sizeof *graph);
    struct job sent = {0};
    int count = 0;
    bool ok = graph && channel_receive(channel, &sent, sizeof sent) &&
              channel_receive(channel, &count, sizeof count) &&
              channel_receive(channel, graph->tensors, count * sizeof *graph->tensors);
    *job = (struct job){graph, sent.must_be_declined};
    while (ok && graph->count < count) {
        struct copied_tensor *copied = &graph->tensors[graph->count++];
        rebase(&copied->tensor.view_src, sent.graph, graph);
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            rebase(&copied->tensor.src[slot], sent.graph, graph);
        }
        if (copied->memory) {
            copied->memory = malloc(ggml_nbytes(&copied->tensor) + 1);
            ok = copied->memory && channel_receive(channel, copied->memory, ggml_nbytes(&copied->tensor));
        }
    }
    return ok;
}
