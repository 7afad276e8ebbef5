// What the checker prints.
#pragma once

#include "check/finding.h"

struct report {
    const struct survey *survey;
    const struct findings *findings;
    const char *driver;       // empty when unknown
    const char *command;      // that repeats the run
    const char *command_stem; // without the choice of cases, to which a finding adds its --case or --op
};

// Of one op or, with GGML_OP_NONE, of all. Returns the sum.
size_t report_count(const struct report *report, enum ggml_op op, size_t counts[VERDICT_COUNT]);

void report_print_markdown(const struct report *report);
void report_print_json(const struct report *report);
