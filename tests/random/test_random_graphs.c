// random-graphs [SUITE [FIRST_SEED COUNT]]: random models give on Scoria what they give on the CPU.
#include <stdio.h>

#include "random/differential.h"
#include "random/plans.h"
#include "support/test.h"

#define LIST(array) array, COUNT_OF(array)

static const enum ggml_type few_types[] = {GGML_TYPE_Q8_0};
static const enum ggml_type many_types[] = {GGML_TYPE_Q8_0, GGML_TYPE_F32, GGML_TYPE_Q4_K, GGML_TYPE_F16};
static const int64_t few_tokens[] = {1, 1, 12};
static const int64_t long_prompts[] = {1, 12, 200};
static const int64_t many_tokens[] = {1, 1, 1, 2, 3, 8, 9, 12, 40, 200};

struct suite {
    const char *name;
    uint64_t seed_count;
    const enum ggml_type *types;
    size_t type_count;
    const int64_t *token_counts;
    size_t token_count_count;
    const char *tests; // a pattern of their names
    bool is_varied;
};

static const struct suite suites[] = {
    {"quick", 64, LIST(few_types), LIST(few_tokens), "models_*"},
    {"short", 6, LIST(few_types), LIST(few_tokens), "models_match_the_cpu"},
    {"small-memory", 12, LIST(few_types), LIST(long_prompts), "*_the_cpu*"},
    {"full", 24, LIST(many_types), LIST(many_tokens), "models_match_the_cpu", true},
};

static struct suite suite;
static uint64_t first_seed;

static bool seed_agrees(uint64_t seed, struct error *difference) {
    const struct trial trial = {seed, suite.types[seed % suite.type_count], suite.is_varied,
                                suite.token_counts, suite.token_count_count};
    return trial_agrees(&trial, difference);
}

static void models_match_the_cpu(void **state) {
    (void)state;
    int failures = 0;
    for (uint64_t seed = first_seed; seed < first_seed + suite.seed_count; seed++) {
        struct error difference = {0};
        if (!seed_agrees(seed, &difference)) {
            print_error("%s\n", difference.text);
            failures++;
        }
    }
    assert_int_equal(failures, 0);
}

static void models_reach_every_fusion(void **state) {
    (void)state;
    assert_every_rule_was_used();
    assert_every_optional_part_was_used();
}

static void those_that_matched_the_cpu_ran_short_of_memory(void **state) {
    (void)state;
    assert_memory_ran_short();
}

static void assert_fault_is_found(enum fault fault) {
    struct error difference = {0};
    plans_plant(fault);
    for (uint64_t seed = first_seed;
         seed < first_seed + suite.seed_count && seed_agrees(seed, &difference);) {
        seed++;
    }
    plans_plant(NO_FAULT);
    assert_true(error_is_set(&difference));
    print_message("found at %s\n", difference.text);
}

static void models_expose_a_missing_barrier(void **state) {
    (void)state;
    assert_fault_is_found(MISSING_BARRIER);
}

static void models_expose_an_unnoticed_overlap(void **state) {
    (void)state;
    assert_fault_is_found(UNNOTICED_OVERLAP);
}

static void models_expose_a_fusion_across_a_write(void **state) {
    (void)state;
    assert_fault_is_found(IGNORED_WRITE);
}

static void models_expose_an_elided_output(void **state) {
    (void)state;
    assert_fault_is_found(IGNORED_OUTSIDE_READER);
}

// Every split at a declined node would log a line.
static void log_warnings(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR) {
        (void)fputs(text, stderr);
    }
}

int main(int argc, char **argv) {
    const char *name = argc > 1 ? argv[1] : "short";
    for (size_t i = 0; (argc <= 2 || argc == 4) && i < COUNT_OF(suites); i++) {
        suite = strcmp(name, suites[i].name) == 0 ? suites[i] : suite;
    }
    if (!suite.name) {
        (void)fputs("usage: random-graphs [short|quick|small-memory|full [FIRST_SEED COUNT]]\n", stderr);
        return EXIT_FAILURE;
    }
    if (argc == 4) {
        first_seed = strtoull(argv[2], NULL, 10);
        suite.seed_count = strtoull(argv[3], NULL, 10);
        suite.tests = "models_match_the_cpu";
    }
    ggml_log_set(log_warnings, NULL);
    cmocka_set_test_filter(suite.tests);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(models_match_the_cpu),
        cmocka_unit_test(models_reach_every_fusion),
        cmocka_unit_test(those_that_matched_the_cpu_ran_short_of_memory),
        cmocka_unit_test(models_expose_a_missing_barrier),
        cmocka_unit_test(models_expose_an_unnoticed_overlap),
        cmocka_unit_test(models_expose_a_fusion_across_a_write),
        cmocka_unit_test(models_expose_an_elided_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
