// SCORIA_VERIFY=1: compares each node or fusion with the CPU, on the inputs that the device really has. Where
// the two disagree, float64 decides.
#pragma once

#include "ggml-backend.h"
#include "runtime/executor.h"

#define VERIFY_KINDS 128

// The tally of one stream. It starts as zeros.
struct verifier {
    struct verified_kind {
        const char *op; // NULL for a free one
        bool is_fused;
        uint64_t count, diverged;
        double worst;
    } kinds[VERIFY_KINDS];
    uint64_t graphs, disputed, diverged; // a result is disputed if the CPU disagrees with it
};

// Runs the graph group by group, without simplification, since the CPU needs every source of a node. At a
// divergence it prints the report and the table, clears the tally and fails.
bool verify_run(struct verifier *verifier, struct executor *executor, struct graph *graph, bool fuses,
                ggml_backend_t cpu, struct error *error);
// On standard error, since most programs silence ggml's logger. Prints nothing if nothing was verified.
void verify_print_table(const struct verifier *verifier);
