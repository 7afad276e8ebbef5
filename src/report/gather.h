// The steps of `scoria report`.
#pragma once

#include "report/results.h"

struct report_job {
    const char *llama_folder, *backend, *device, *other_backend; // as report_worker_run takes them
    double timeout_seconds;                                      // of one step
    bool fits_layers; // as many as the device has room for, in place of the request's
};

// The caller has set `request`, and zeroed the rest. It prints each step on standard error, and fails only if
// there is nothing to report. Call run_finish on `nodes` in either case.
bool results_gather(struct results *results, const struct report_job *job, struct error *error);
