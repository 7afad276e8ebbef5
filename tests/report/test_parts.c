// The report's measure of logits, its verdicts, and what it hides.
#include <math.h>

#include "base/text.h"
#include "report/privacy.h"
#include "report/results.h"
#include "support/test.h"

#define WIDTH 4

static float reference[REPORT_ROWS][WIDTH], logits[REPORT_ROWS][WIDTH];

// Each row is 2 from its mean.
static int reset_rows(void **state) {
    (void)state;
    for (size_t row = 0; row < REPORT_ROWS; row++) {
        memcpy(reference[row], (float[]){11, 9, 11, 9}, sizeof *reference);
    }
    memcpy(logits, reference, sizeof logits);
    return 0;
}

static struct distances compare(void) {
    return logits_compare(*logits, *reference, WIDTH);
}

static void a_fault_of_decode_alone_shows(void **state) {
    (void)state;
    logits[0][1] = 100; // one token may pick another expert
    for (size_t row = REPORT_PROMPT_ROWS; row < REPORT_ROWS; row++) {
        logits[row][3] += 1;
    }
    assert_true(compare().prompt == 0 && compare().decode == 0.5);
    assert_int_equal(compare().same_choices, REPORT_ROWS - 1);
}

static void one_nan_is_too_many(void **state) {
    (void)state;
    reference[1][0] = logits[1][0] = -INFINITY;
    assert_true(compare().prompt == 0);
    logits[2][0] = NAN;
    assert_true(isinf(compare().prompt));
}

static void nodes_and_logits_both_decide(void **state) {
    (void)state;
    static struct results results = {.noise = {0.01, 0.02}, .devices = {{.has_logits = true}}};
    struct record node = {0};
    results.devices->distances.decode = 0.079;
    assert_int_equal(results_judge(&results), JUDGED_RIGHT);
    results.devices->distances.decode = 0.081;
    assert_int_equal(results_judge(&results), JUDGED_WRONG);
    results.noise.prompt = 0.5;
    assert_int_equal(results_judge(&results), JUDGED_UNDECIDED);
    results.nodes.first = &node;
    assert_int_equal(results_judge(&results), JUDGED_RIGHT);
    node.outcome.fault = FAULT_ERROR;
    assert_int_equal(results_judge(&results), JUDGED_WRONG);
    node.outcome.fault = FAULT_CRASH;
    assert_int_equal(results_judge(&results), JUDGED_FAILED);
}

static void paths_are_hidden(void **state) {
    (void)state;
    static const char *const pairs[][2] = {
        {"cannot load /data/Ada L/ada.gguf: too short", "cannot load ...: too short"},
        {"cannot load /data/Ada L/ad", "cannot load ..."},
        {"after: /home/ada l/src/ggml.c:12: failed", "after: .../ggml.c:12: failed"},
        {"'/srv/ada/x.so' and C:\\Users\\ada\\y.dll", "'.../x.so' and ...\\y.dll"},
        {"heads of 576/512", "heads of 576/512"}};
    assert_true(os_set_variable("HOME", "/home/ada l"));
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        char text[100];
        TEXT_FORMAT(text, "%s", pairs[i][0]);
        privacy_scrub(text, sizeof text, (const char *const[]){"/data/Ada L/ada.gguf", "", NULL});
        assert_string_equal(text, pairs[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_fault_of_decode_alone_shows, reset_rows),
        cmocka_unit_test_setup(one_nan_is_too_many, reset_rows),
        cmocka_unit_test(nodes_and_logits_both_decide),
        cmocka_unit_test(paths_are_hidden),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
