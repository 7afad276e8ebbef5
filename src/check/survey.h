// One run of the checker: the nodes that were tried, and what became of each.
#pragma once

#include "check/case.h"
#include "check/pool.h"

struct record {
    enum ggml_op op;
    struct test_case test_case; // has no family for a model's node
    char text[CASE_TEXT_BYTES];
    struct outcome outcome;
    size_t finding; // its number, from 1; 0 unless it failed
    struct record *next;
};

// A warning is about something that llama.cpp does not rely on.
enum verdict { RIGHT, WRONG, DECLINED, CRASHED, WARNING, UNCHECKED, VERDICT_COUNT };
enum verdict record_verdict(const struct record *record);

struct survey {
    struct pool pool;
    uint64_t seed;
    enum ggml_op only_op; // GGML_OP_NONE for all
    struct record *first, *last;
    size_t count;
};

void survey_finish(struct survey *survey);

// These add records, whose outcomes are there after pool_drain.
bool survey_add_node(struct survey *survey, const struct ggml_tensor *node, const char *text,
                     struct error *error);
bool survey_add_case(struct survey *survey, const struct test_case *test_case, struct error *error);
// `count` cases of each op, or its usual number if that is 0, and then its unknown modes.
bool survey_add_drawn_cases(struct survey *survey, size_t count, struct error *error);

// Tries a case at once, and keeps no record. One whose values do not go together is unchecked.
bool survey_try(struct survey *survey, const struct test_case *test_case, struct outcome *outcome,
                struct error *error);

// On a terminal, one line that is written over. An empty text clears it.
void survey_show_progress(const struct survey *survey, const char *text);
