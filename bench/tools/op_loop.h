// One case on one backend: a graph that repeats the case's node over rotating inputs.
//
// Every repetition has activations of its own, so a backend cannot share their conversion or grouping, and
// all repetitions write the same bytes, so it cannot overlap them.
#pragma once

#include "cases.h"

#include <ggml-backend.h>

enum { LOOP_MAX_INPUTS = 8, LOOP_MAX_REPETITIONS = 256 };

struct op_loop {
    struct op_case op;
    struct ggml_context *context; // activations and nodes
    struct ggml_context *resident_context;
    struct ggml_tensor *copies[LOOP_MAX_INPUTS][LOOP_MAX_REPETITIONS]; // of each input
    int repetitions;
    int resident_copies;
    double bytes; // read and written by one repetition
    struct ggml_tensor *nodes[LOOP_MAX_REPETITIONS];
    struct ggml_cgraph *graph;
    ggml_backend_buffer_t resident_buffer, activation_buffer, result_buffer;
    ggml_backend_sched_t scheduler;
};

// Builds the graph of a zeroed loop. With a working set of 0 there is one repetition.
void op_loop_build(struct op_loop *loop, const char *text, double working_set_bytes);
// False if the backend declines the node. The scheduler wants a CPU backend, but gives it no work.
bool op_loop_load(struct op_loop *loop, ggml_backend_t backend, ggml_backend_t cpu);
// Runs the graph `runs` times over, and returns the seconds for one repetition.
double op_loop_run(struct op_loop *loop, int runs);
void op_loop_save_result(const struct op_loop *loop, const char *path);
// Leaves the loop zeroed.
void op_loop_unload(struct op_loop *loop);
