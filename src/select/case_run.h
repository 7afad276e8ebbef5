// Runs variants of one family on a case of its own: one to check its results, or several to time them.
#pragma once

#include "cases/variant_case.h"
#include "kernel/variant.h"

struct candidate {
    const struct variant *variant;
    void *config;
    size_t first_dispatch, dispatch_count;
    double seconds; // the least of its rounds
};

struct case_run {
    const struct family *family;
    struct variant_case tensors; // the family's function fills in these two
    void *problem;
    struct candidate *candidates;
    size_t candidate_count;
    struct code code;
};

// Device memory that one timing leaves to the next, since allocating it takes longer than most timings. The
// zero value holds none.
struct case_memory {
    struct gpu_buffer *tensors, *filler;
};

void case_memory_release(struct case_memory *memory);

// The target has a device and no selector, and outlives the run. NULL when out of memory.
struct case_run *case_run_create(const struct target *target, const struct family *family,
                                 struct error *error);
// Takes NULL.
void case_run_destroy(struct case_run *run);

// Copies the configuration, and emits the variant on virtual addresses. Add each variant at most once.
bool case_run_add(struct case_run *run, const struct variant *variant, const void *config,
                  struct error *error);

// Compiles all the kernels of these runs side by side. That is only for speed, so it has no result.
void case_runs_compile(struct case_run *const runs[], size_t count);
enum gpu_compilation case_run_compile_candidate(const struct case_run *run, const struct candidate *candidate,
                                                struct error *error);

// These fail only for a passing cause, such as no memory, or because the device has failed.
// Runs the one candidate. Sets `fault` if it does not compile, or if its results are not the reference's.
bool case_run_check(struct case_run *run, struct error *fault, struct error *error);
// Sets each candidate's `seconds`. Only one thread may time at once.
bool case_run_time(struct case_run *run, struct case_memory *memory, bool is_exhaustive, struct error *error);
