// What the checker prints.
#pragma once

#include "base/json.h"
#include "check/finding.h"

struct report {
    const struct check_run *run;
    const struct findings *findings;
    const char *driver;       // empty when unknown
    const char *command;      // that repeats the run
    const char *command_stem; // without the choice of cases, to which a finding adds its --case or --op
};

// Of one op or, with NULL, of all. Returns the sum.
size_t report_count(const struct report *report, const char *op, size_t counts[VERDICT_COUNT]);

const char *verdict_name(enum verdict verdict);
// The members of its object.
void record_write(struct json *json, const struct record *record);

void report_print_markdown(const struct report *report);
void report_print_json(const struct report *report);
