#include "check/finding.h"

#include <string.h>

// A longer list is of types, which are in no order of size.
#define MOST_ORDERED_VALUES 12

static bool are_alike(const struct record *a, const struct record *b) {
    return a->op == b->op && a->outcome.fault == b->outcome.fault && record_verdict(a) == record_verdict(b);
}

// Gives the parameter the first of its values with which the case still fails in the same way.
static bool simplify(struct survey *survey, struct record *example, size_t index, struct error *error) {
    const struct parameter *parameter = case_parameter(example->test_case.family, index);
    const size_t tries = parameter_value_count(parameter) > MOST_ORDERED_VALUES ? 1 : MOST_ORDERED_VALUES;
    struct record simpler = *example;
    for (size_t choice = 0; choice < min_u64(tries, example->test_case.choices[index]); choice++) {
        simpler.test_case.choices[index] = choice;
        if (survey_try(survey, &simpler.test_case, &simpler.outcome, error) && are_alike(&simpler, example)) {
            *example = simpler;
            return true;
        }
    }
    return false;
}

static void shrink(struct survey *survey, struct record *example, struct error *error) {
    const size_t count = case_parameter_count(example->test_case.family);
    for (size_t index = 0, unchanged = 0; unchanged < count && !error_is_set(error); index = (index + 1) % count) {
        unchanged = simplify(survey, example, index, error) ? 1 : unchanged + 1;
    }
    case_format(&example->test_case, example->text);
}

// For a parameter without which the example does not fail.
static void describe(const struct survey *survey, const struct finding *finding, size_t index, char *text, size_t bytes) {
    const struct record *example = &finding->example;
    size_t same = 0, raised = 0, plain = 0, plain_right = 0;
    for (const struct record *record = survey->first; record; record = record->next) {
        const uint8_t choice = record->test_case.choices[index];
        const enum verdict verdict = record_verdict(record);
        same += are_alike(record, example) && choice == example->test_case.choices[index];
        raised += are_alike(record, example) && choice != 0;
        if (record->op == example->op && choice == 0) {
            plain += verdict == RIGHT || verdict == record_verdict(example);
            plain_right += verdict == RIGHT;
        }
    }
    const struct parameter *parameter = case_parameter(example->test_case.family, index);
    int first_length = 0, length = 0;
    const char *first = parameter_value(parameter, 0, &first_length);
    const char *value = parameter_value(parameter, same == raised ? example->test_case.choices[index] : 0, &length);
    int used = raised == finding->count ? snprintf(text, bytes, "all %zu", raised)
                                        : snprintf(text, bytes, "%zu of %zu", raised, finding->count);
    used += snprintf(text + used, bytes - used, " failures have %s%s%.*s", parameter->name,
                     same == raised ? "=" : " other than ", length, value);
    if (plain > 0) {
        used += plain_right == plain ? snprintf(text + used, bytes - used, "; all %zu", plain)
                                     : snprintf(text + used, bytes - used, "; %zu of %zu", plain_right, plain);
        (void)snprintf(text + used, bytes - used, " cases with %s=%.*s pass", parameter->name, first_length, first);
    }
}

static void explain(struct survey *survey, struct finding *finding, struct error *error) {
    shrink(survey, &finding->example, error);
    for (size_t index = 0, said = 0; index < case_parameter_count(finding->example.test_case.family); index++) {
        if (finding->example.test_case.choices[index]) {
            describe(survey, finding, index, finding->shared[said++], sizeof *finding->shared);
        }
    }
}

static bool add_failure(struct findings *findings, const struct record *record, struct error *error) {
    struct finding *items = array_make_room(findings->items, findings->count, &findings->capacity, sizeof *items);
    if (!items) {
        return error_set(error, "out of host memory");
    }
    findings->items = items;
    items[findings->count] = (struct finding){*record};
    while (!are_alike(&items->example, record)) {
        items++;
    }
    findings->count += items->count++ == 0;
    return true;
}

bool findings_make(struct findings *findings, struct survey *survey, struct error *error) {
    for (const struct record *record = survey->first; record && !error_is_set(error); record = record->next) {
        const enum verdict verdict = record_verdict(record);
        if (verdict == WRONG || verdict == CRASHED || verdict == WARNING) {
            add_failure(findings, record, error);
        }
    }
    for (size_t i = 0; i < findings->count && !error_is_set(error); i++) {
        const struct record *example = &findings->items[i].example;
        if (example->test_case.family && example->outcome.fault != FAULT_MODE_IGNORED) {
            explain(survey, &findings->items[i], error);
        }
    }
    return !error_is_set(error);
}
