// One run of the checker: the cases that were tried, and what became of each.
#pragma once

#include "check/case.h"
#include "check/pool.h"

struct record {
    const char *op;             // the name of an op or of a fused group
    struct test_case test_case; // has no family for a model's node
    char text[CASE_TEXT_BYTES];
    struct outcome outcome;
    size_t finding; // its number, from 1; 0 unless it failed
    struct record *next;
};

// A warning is about something that llama.cpp does not rely on.
enum verdict { RIGHT, WRONG, DECLINED, CRASHED, WARNING, UNCHECKED, VERDICT_COUNT };
enum verdict record_verdict(const struct record *record);

struct check_run {
    struct pool pool;
    uint64_t seed;
    const char *only_op; // NULL for all
    struct record *first, *last;
    size_t count;
    size_t done, total; // for the progress line: cases, or a model's layers in both its graphs
};

void run_finish(struct check_run *run);

// These add records, whose outcomes are there after pool_drain.
bool run_add_node(struct check_run *run, const struct ggml_tensor *node, const char *text,
                  struct error *error);
bool run_add_case(struct check_run *run, const struct test_case *test_case, struct error *error);
// `count` cases of each op and fused group, or its usual number if that is 0, and then its fixed cases and
// unknown modes. A run of all ops with a given count has no fixed cases.
bool run_add_drawn_cases(struct check_run *run, size_t count, struct error *error);

// Tries a case at once, and keeps no record. One whose values do not go together is unchecked.
bool run_try(struct check_run *run, const struct test_case *test_case, struct outcome *outcome,
             struct error *error);
