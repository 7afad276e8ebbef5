// SCORIA_PROFILE=1: GPU time by kernel and shape, over the runs of one plan.
#pragma once

#include "compile/plan.h"

struct profile;

// NULL when out of memory.
struct profile *profile_create(const struct plan *plan);
// Adds the last run of the plan's timed program.
bool profile_add_run(struct profile *profile, struct gpu_program *program, struct error *error);
// Appends the run that was added last to the trace.
bool profile_trace_run(const struct profile *profile, const char *path, unsigned stream, struct error *error);
// Prints the table on standard error, since most programs silence ggml's logger. Takes NULL.
void profile_print_and_destroy(struct profile *profile);
