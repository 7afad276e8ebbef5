// A small graph with the bytes of its inputs, which the checker sends to a worker process.
#pragma once

#include "base/process.h"
#include "cases/graph_copy.h"

struct job {
    struct graph_copy *graph;
    bool must_be_declined;
    bool borrows_memory;
};

// A job of one node in host memory, whose sources become inputs. It borrows their bytes.
bool job_of_node(struct job *job, const struct ggml_tensor *node, struct error *error);
void job_finish(struct job *job);

// These fail when the other end has gone.
bool job_send(channel to, const struct job *job);
// Call job_finish in either case.
bool job_receive(channel from, struct job *job);
