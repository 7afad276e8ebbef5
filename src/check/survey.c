#include "check/survey.h"

#include <unistd.h>

#include "check/builder.h"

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

void survey_finish(struct survey *survey) {
    pool_close(&survey->pool);
    while (survey->first) {
        struct record *next = survey->first->next;
        free(survey->first);
        survey->first = next;
    }
}

void survey_show_progress(const struct survey *survey, const char *text) {
    if (isatty(STDERR_FILENO)) {
        (void)fprintf(stderr, *text ? "\r\033[K%zu  %.70s" : "\r\033[K", survey->count, text);
    }
}

static struct record *add_record(struct survey *survey, enum ggml_op op, const char *text,
                                 struct error *error) {
    struct record *record = calloc(1, sizeof *record);
    if (!record) {
        error_set(error, "out of host memory");
        return NULL;
    }
    record->op = op;
    (void)snprintf(record->text, sizeof record->text, "%s", text);
    *(survey->last ? &survey->last->next : &survey->first) = record;
    survey->last = record;
    survey->count++;
    return record;
}

bool survey_add_node(struct survey *survey, const struct ggml_tensor *node, const char *text,
                     struct error *error) {
    struct specimen specimen;
    specimen_init(&specimen, node);
    struct record *record = add_record(survey, node->op, text, error);
    survey_show_progress(survey, text);
    return record && pool_submit(&survey->pool, &specimen, &record->outcome, error);
}

// Without an `outcome` the case gets a record. Returns false with no error if its values do not go together.
static bool submit(struct survey *survey, const struct test_case *test_case, struct outcome *outcome,
                   struct error *error) {
    char text[CASE_TEXT_BYTES];
    case_format(test_case, text);
    struct builder builder;
    const struct ggml_tensor *node = builder_run(&builder, test_case, survey->seed);
    struct record *record = node && !outcome ? add_record(survey, node->op, text, error) : NULL;
    if (record) {
        record->test_case = *test_case;
        outcome = &record->outcome;
    }
    bool ok = node && outcome;
    if (ok) {
        struct specimen specimen;
        specimen_init(&specimen, node);
        specimen.must_be_declined = given_choice(&builder, "unknown");
        survey_show_progress(survey, text);
        ok = pool_submit(&survey->pool, &specimen, outcome, error);
    }
    builder_finish(&builder);
    return ok;
}

bool survey_add_case(struct survey *survey, const struct test_case *test_case, struct error *error) {
    return submit(survey, test_case, NULL, error) ||
           error_set(error, "the values of this case do not go together");
}

bool survey_try(struct survey *survey, const struct test_case *test_case, struct outcome *outcome,
                struct error *error) {
    *outcome = (struct outcome){FAULT_UNCHECKED};
    submit(survey, test_case, outcome, error);
    pool_drain(&survey->pool);
    return !error_is_set(error);
}

// An op's cases depend on the seed alone, and not on which other ops are checked.
static void add_family(struct survey *survey, const struct family *family, size_t count,
                       struct error *error) {
    uint64_t random = hash_mix(hash_mix(0, survey->seed), family->op);
    const size_t first_turn = random_integer(&random, 0, UINT16_MAX);
    for (size_t done = 0; done < count && !error_is_set(error);) {
        const struct test_case drawn = case_draw(family, first_turn + done, &random);
        done += submit(survey, &drawn, NULL, error);
    }
    const size_t unknown = case_parameter_count(family) - 1;
    struct test_case simplest = {family};
    while (++simplest.choices[unknown] < parameter_value_count(case_parameter(family, unknown)) &&
           !error_is_set(error)) {
        submit(survey, &simplest, NULL, error);
    }
}

bool survey_add_drawn_cases(struct survey *survey, size_t count, struct error *error) {
    for (const struct family *family = families; family->build; family++) {
        if (survey->only_op == GGML_OP_NONE || survey->only_op == family->op) {
            add_family(survey, family, count ? count : (size_t)family->case_count, error);
        }
    }
    if (survey->count == 0) {
        error_set(error, "there are no cases for %s; scoria check --list shows the ops",
                  ggml_op_name(survey->only_op));
    }
    return !error_is_set(error);
}
