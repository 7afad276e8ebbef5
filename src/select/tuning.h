// Choices between kernels, measured once on the device and cached by device, driver and build.
#pragma once

#include "kernel/builder.h"
#include "select/tuning_cache.h"

// Emits one candidate's dispatches for a stand-in of the problem. Every operand must come from
// builder_temporary, which here is unbounded and holds zeros.
// Returns false if the candidate cannot run on this device, or if builder_trusts refuses its kernel.
typedef bool tuning_trial(struct builder *builder, const void *problem, int candidate);

struct tuning_question {
    char key[TUNING_KEY_BYTES]; // one word that names the question and every size that the trial depends on
    int candidate_count;
    int unmeasured; // the answer under SCORIA_TUNING=off, in supports_op, and if measuring fails
    tuning_trial *trial;
    const void *problem;
};

// Returns the fastest of the candidates that compile and pass their self-tests.
int builder_choose(struct builder *builder, const struct tuning_question *question);
