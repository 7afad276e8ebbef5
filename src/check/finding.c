#include "check/finding.h"

#include <string.h>

// A longer list is of types, which are in no order of size.
#define MOST_ORDERED_VALUES 12
// For one op and one kind of fault. Further failures join the last, since shrinking takes time.
#define MOST_CAUSES 3

static bool are_alike(const struct record *a, const struct record *b) {
    return strcmp(a->op, b->op) == 0 && a->outcome.fault == b->outcome.fault &&
           record_verdict(a) == record_verdict(b);
}

// Gives the parameter the first of its values with which the case still fails in the same way.
static bool simplify(struct check_run *run, struct record *example, size_t index, struct error *error) {
    const struct parameter *parameter = case_parameter(example->test_case.family, index);
    const size_t tries = parameter_value_count(parameter) > MOST_ORDERED_VALUES ? 1 : MOST_ORDERED_VALUES;
    struct record simpler = *example;
    for (size_t choice = 0; choice < min_u64(tries, example->test_case.choices[index]); choice++) {
        simpler.test_case.choices[index] = choice;
        if (run_try(run, &simpler.test_case, &simpler.outcome, error) && are_alike(&simpler, example)) {
            *example = simpler;
            return true;
        }
    }
    return false;
}

static void shrink(struct check_run *run, struct record *example, struct error *error) {
    const size_t count = case_parameter_count(example->test_case.family);
    for (size_t index = 0, unchanged = 0; unchanged < count && !error_is_set(error);
         index = (index + 1) % count) {
        unchanged = simplify(run, example, index, error) ? 1 : unchanged + 1;
    }
    case_format(&example->test_case, example->text);
}

static bool can_shrink(const struct record *record) {
    return record->test_case.family && record->outcome.fault != FAULT_MODE_IGNORED;
}

// Whether the record departs from the first value wherever the example has to.
static bool explains(const struct record *example, const struct record *record) {
    bool is_explained = are_alike(example, record);
    for (size_t i = 0; can_shrink(example) && i < CASE_MAX_PARAMETERS; i++) {
        is_explained &= !example->test_case.choices[i] || record->test_case.choices[i];
    }
    return is_explained;
}

// "the", "all 3" or "2 of 3".
static const char *share_text(size_t part, size_t whole, char text[48]) {
    if (part < whole) {
        (void)snprintf(text, 48, "%zu of %zu", part, whole);
    } else {
        (void)snprintf(text, 48, whole == 1 ? "the" : "all %zu", whole);
    }
    return text;
}

// For a parameter without which the example does not fail.
static void describe(const struct check_run *run, const struct finding *finding, size_t number, size_t index,
                     char *text, size_t bytes) {
    const struct record *example = &finding->example;
    size_t same = 0, raised = 0, plain = 0, plain_right = 0;
    for (const struct record *record = run->first; record; record = record->next) {
        const uint8_t choice = record->test_case.choices[index];
        const enum fault fault = record->outcome.fault;
        same += record->finding == number && choice == example->test_case.choices[index];
        raised += record->finding == number && choice != 0;
        if (record->test_case.family == example->test_case.family && choice == 0 && fault != FAULT_DECLINED &&
            fault != FAULT_UNCHECKED && fault != FAULT_MODE_IGNORED) {
            plain++;
            plain_right +=
                fault == FAULT_NONE || (fault == FAULT_BATCH_DEPENDENT && !are_alike(record, example));
        }
    }
    const struct parameter *parameter = case_parameter(example->test_case.family, index);
    int first_length = 0, length = 0;
    const char *first = parameter_value(parameter, 0, &first_length);
    const char *value =
        parameter_value(parameter, same == raised ? example->test_case.choices[index] : 0, &length);
    char share[48];
    const int used = snprintf(text, bytes, "%s %s %s%s%.*s", share_text(raised, finding->count, share),
                              finding->count == 1 ? "failure has" : "failures have", parameter->name,
                              same == raised ? "=" : " other than ", length, value);
    if (plain > 0) {
        (void)snprintf(text + used, bytes - used, "; %s case%s with %s=%.*s pass%s",
                       share_text(plain_right, plain, share), plain == 1 ? "" : "s", parameter->name,
                       first_length, first, plain == 1 ? "es" : "");
    }
}

// The number, from 1, of the finding that the failure belongs to; 0 if it needs a new one.
static size_t find_cause(const struct findings *findings, const struct record *record) {
    size_t alike = 0;
    for (size_t i = 0; i < findings->count; i++) {
        const struct record *example = &findings->items[i].example;
        alike += are_alike(example, record);
        if (explains(example, record) || alike == MOST_CAUSES) {
            return i + 1;
        }
    }
    return 0;
}

static void add_failure(struct findings *findings, struct check_run *run, struct record *record,
                        struct error *error) {
    record->finding = find_cause(findings, record);
    if (!record->finding) {
        struct finding *items =
            array_make_room(findings->items, findings->count, &findings->capacity, sizeof *items);
        if (!items) {
            error_set(error, "out of host memory");
            return;
        }
        findings->items = items;
        struct finding *added = &items[findings->count];
        *added = (struct finding){*record};
        record->finding = ++findings->count;
        if (can_shrink(record)) {
            shrink(run, &added->example, error);
        }
    }
    findings->items[record->finding - 1].count++;
}

bool findings_make(struct findings *findings, struct check_run *run, struct error *error) {
    for (struct record *record = run->first; record && !error_is_set(error); record = record->next) {
        const enum verdict verdict = record_verdict(record);
        if (verdict == WRONG || verdict == CRASHED || verdict == WARNING) {
            add_failure(findings, run, record, error);
        }
    }
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = &findings->items[i];
        for (size_t index = 0, said = 0; can_shrink(&finding->example) && index < CASE_MAX_PARAMETERS;
             index++) {
            if (finding->example.test_case.choices[index]) {
                describe(run, finding, i + 1, index, finding->shared[said++], sizeof *finding->shared);
            }
        }
    }
    return !error_is_set(error);
}
