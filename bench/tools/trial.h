// One case on one backend: a graph that repeats the case's node over rotating inputs.
//
// Every repetition has activations of its own, so a backend cannot share their conversion or grouping, and
// all repetitions write the same bytes, so it cannot overlap them.
#pragma once

#include "fill.h"
#include "spec.h"

#include <ggml-backend.h>

enum { TRIAL_MAX_INPUTS = 8, TRIAL_MAX_REPETITIONS = 256 };

enum input_role {
    INPUT_RESIDENT,   // weights or a cache: as many copies as fill the working set
    INPUT_ACTIVATION, // a copy for each repetition
    INPUT_ROUTING,    // the same for a ranking of experts, which are renumbered in each
};

struct trial_input {
    enum input_role role;
    fill_fn *fill;
    struct ggml_tensor *copies[TRIAL_MAX_REPETITIONS];
};

struct trial {
    struct spec spec;
    struct ggml_context *context; // activations and nodes
    double flops;                 // of one repetition; set by the case
    double unread_bytes;          // input bytes that one repetition skips; set by the case

    struct ggml_context *resident_context;
    struct trial_input inputs[TRIAL_MAX_INPUTS];
    int input_count;
    int repetitions;
    int resident_copies;
    int current_repetition;
    double bytes; // read and written by one repetition
    struct ggml_tensor *nodes[TRIAL_MAX_REPETITIONS];
    struct ggml_cgraph *graph;
    ggml_backend_buffer_t resident_buffer, activation_buffer, result_buffer;
    ggml_backend_sched_t scheduler;
};

// Builds one repetition from the trial's spec and inputs, and returns its only computing node.
typedef struct ggml_tensor *case_fn(struct trial *trial);

struct ggml_tensor *trial_input(struct trial *trial, enum input_role role, fill_fn *fill, enum ggml_type type,
                                int64_t ne0, int64_t ne1, int64_t ne2, int64_t ne3);

// Builds the graph of a zeroed trial whose spec is set. With a working set of 0 there is one repetition.
void trial_build(struct trial *trial, case_fn *build, double working_set_bytes);
// False if the backend declines the node. The scheduler wants a CPU backend, but gives it no work.
bool trial_load(struct trial *trial, ggml_backend_t backend, ggml_backend_t cpu);
// Runs the graph `runs` times over, and returns the seconds for one repetition.
double trial_run(struct trial *trial, int runs);
void trial_save_result(const struct trial *trial, const char *path);
// Leaves the trial zeroed.
void trial_unload(struct trial *trial);
