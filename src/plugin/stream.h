// Runs ggml's graphs for one backend instance: by replay, by compiling them, or under a debugging tool. One
// thread at a time.
#pragma once

#include "debug/verify.h"
#include "runtime/executor.h"

struct stream {
    struct executor executor;
    unsigned number;    // among the streams of the process
    ggml_backend_t cpu; // opened when it is first needed
    bool warned_of[OP_COUNT];
    struct verifier verifier;
};

// The device is open. Call stream_finish in either case.
bool stream_init(struct stream *stream, struct gpu_device *device, struct error *error);
void stream_finish(struct stream *stream);

// Queues the graph's work and returns without waiting for it. The CPU computes the nodes that are declined,
// except those with an unknown mode, which fail the graph.
bool stream_run(struct stream *stream, const struct ggml_cgraph *graph, struct error *error);
