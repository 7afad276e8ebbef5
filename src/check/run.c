#include "check/run.h"

#include "base/progress.h"
#include "base/random.h"

enum verdict record_verdict(const struct record *record) {
    const bool is_foreign = record->test_case.family && case_is_foreign(&record->test_case);
    switch (record->outcome.fault) {
    case FAULT_NONE: return RIGHT;
    case FAULT_DECLINED: return DECLINED;
    case FAULT_UNCHECKED: return UNCHECKED;
    case FAULT_BATCH_DEPENDENT: return WARNING;
    case FAULT_CRASH:
    case FAULT_HANG: return is_foreign ? WARNING : CRASHED;
    default: return is_foreign ? WARNING : WRONG;
    }
}

void run_finish(struct check_run *run) {
    pool_close(&run->pool);
    while (run->first) {
        struct record *next = run->first->next;
        free(run->first);
        run->first = next;
    }
}

static struct record *add_record(struct check_run *run, const char *op, const char *text,
                                 struct error *error) {
    struct record *record = calloc(1, sizeof *record);
    if (!record) {
        error_set(error, "out of host memory");
        return NULL;
    }
    record->op = op;
    (void)snprintf(record->text, sizeof record->text, "%s", text);
    *(run->last ? &run->last->next : &run->first) = record;
    run->last = record;
    run->count++;
    return record;
}

bool run_add_node(struct check_run *run, const struct ggml_tensor *node, const char *text,
                  struct error *error) {
    struct job job;
    struct record *record =
        job_of_node(&job, node, error) ? add_record(run, ggml_op_name(node->op), text, error) : NULL;
    progress_show(run->done, run->total, text);
    const bool ok = record && pool_submit(&run->pool, &job, &record->outcome, error);
    job_finish(&job);
    return ok;
}

// Without an `outcome` the case gets a record. Returns false with no error if its values do not go together.
static bool submit(struct check_run *run, const struct test_case *test_case, struct outcome *outcome,
                   struct error *error) {
    char text[CASE_TEXT_BYTES];
    case_format(test_case, text);
    struct graph_builder builder;
    struct job job = {.must_be_declined = case_has_unknown_mode(test_case)};
    job.graph = case_build_graph(&builder, test_case, run->seed, error)
                    ? case_copy_graph(&builder.seeded, error)
                    : NULL;
    struct record *record =
        job.graph && !outcome ? add_record(run, test_case->family->name, text, error) : NULL;
    if (record) {
        record->test_case = *test_case;
        outcome = &record->outcome;
    }
    bool ok = job.graph && outcome;
    if (ok) {
        progress_show(run->done, run->total, text);
        ok = pool_submit(&run->pool, &job, outcome, error);
    }
    job_finish(&job);
    case_finish(&builder.seeded);
    return ok;
}

bool run_add_case(struct check_run *run, const struct test_case *test_case, struct error *error) {
    run->done = run->total = 1;
    if (!case_is_in_ggml(test_case)) {
        return error_set(error, "ggml %s lacks the op or the type of this case", ggml_version());
    }
    return submit(run, test_case, NULL, error) ||
           error_set(error, "the values of this case do not go together");
}

bool run_try(struct check_run *run, const struct test_case *test_case, struct outcome *outcome,
             struct error *error) {
    *outcome = (struct outcome){FAULT_UNCHECKED};
    submit(run, test_case, outcome, error);
    pool_drain(&run->pool);
    return !error_is_set(error);
}

// With `only_counts` the case just adds to the total.
static void take_case(struct check_run *run, const struct test_case *test_case, bool only_counts,
                      struct error *error) {
    run->total += only_counts;
    run->done += !only_counts;
    if (!only_counts && !error_is_set(error)) {
        submit(run, test_case, NULL, error);
    }
}

// An op's cases depend on the seed alone, and not on which other ops are checked.
static void draw_cases(struct check_run *run, const struct family *family, size_t count,
                       struct error *error) {
    uint64_t random = hash_mix(0, run->seed);
    for (const char *letter = family->name; *letter; letter++) {
        random = hash_mix(random, *letter);
    }
    const size_t first_turn = random_integer(&random, 0, UINT16_MAX), earlier = run->done;
    for (size_t done = 0; done < count && !error_is_set(error);) {
        const struct test_case drawn = case_draw(family, first_turn + done, &random);
        run->done = earlier + done + 1;
        done += !case_is_in_ggml(&drawn) || submit(run, &drawn, NULL, error);
    }
}

static void add_family(struct check_run *run, const struct family *family, size_t count, bool only_counts,
                       struct error *error) {
    const size_t drawn = count ? count : (size_t)family->case_count;
    if (only_counts) {
        run->total += drawn;
    } else {
        draw_cases(run, family, drawn, error);
    }
    struct test_case test_case;
    for (size_t i = 0; (run->only_op || !count) && case_fixed(family, i, &test_case); i++) {
        take_case(run, &test_case, only_counts, error);
    }
    const size_t unknown = case_parameter_count(family) - 1;
    test_case = (struct test_case){family};
    while (family->op != OP_NONE &&
           ++test_case.choices[unknown] < parameter_value_count(case_parameter(family, unknown))) {
        take_case(run, &test_case, only_counts, error);
    }
}

bool run_add_drawn_cases(struct check_run *run, size_t count, struct error *error) {
    for (int only_counts = 1; only_counts >= 0; only_counts--) {
        for (const struct family *family = families; family->build; family++) {
            if (!run->only_op || strcmp(run->only_op, family->name) == 0) {
                add_family(run, family, count, only_counts, error);
            }
        }
    }
    if (run->count == 0) {
        error_set(error, "there are no cases for %s; scoria check --list shows the ops", run->only_op);
    }
    return !error_is_set(error);
}
