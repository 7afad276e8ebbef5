// Requests and runs the self-tests of the kernels that a variant emits.
#include "base/parallel.h"
#include "select/internal.h"

// A reference may take tens of MiB.
#define MOST_REFERENCES 16

static uint64_t modes_of(const struct choice *choice) {
    return choice->family->modes ? choice->family->modes(choice->problem, choice->config) : 0;
}

// NULL on failure.
static struct case_run *create_case(struct choice *choice, const struct variant *variant,
                                    bool is_for_helpers) {
    struct error *error = &choice->builder.reason;
    void *config = malloc(choice->family->config_bytes);
    if (!config) {
        error_set(error, "out of host memory");
        return NULL;
    }
    memcpy(config, choice->config, choice->family->config_bytes);
    struct case_run *run = case_run_create(&choice->selector->target, choice->family, error);
    if (run) {
        run->tensors.is_for_helpers = is_for_helpers;
        choice->family->self_test_case(&run->tensors, choice->problem, config, run->problem);
    }
    if (run && !case_run_add(run, variant, config, error)) {
        case_run_destroy(run);
        run = NULL;
    }
    free(config);
    return run;
}

static bool dispatches(const struct case_run *run, const struct gpu_kernel *kernel) {
    bool found = false;
    for (size_t i = 0; i < run->code.dispatch_count; i++) {
        found |= gpu_kernels_equal(&run->code.dispatches[i].launch.kernel, kernel);
    }
    return found;
}

// For those of the unknown kernels that its case dispatches, which are then open.
static bool request_self_test(struct choice *choice, const struct variant *variant,
                              const struct kernel_set *wanted, bool is_for_helpers) {
    struct stream_selector *selector = choice->selector;
    struct self_test *tests = array_make_room(selector->self_tests, selector->self_test_count,
                                              &selector->self_test_capacity, sizeof *tests);
    if (!tests) {
        return builder_decline(&choice->builder, "out of host memory");
    }
    selector->self_tests = tests;
    struct self_test *test = &tests[selector->self_test_count];
    *test =
        (struct self_test){create_case(choice, variant, is_for_helpers), *wanted, .modes = modes_of(choice)};
    bool ok = test->run != NULL;
    for (int i = -1; ok && i < wanted->count; i++) {
        const struct gpu_kernel *kernel = i < 0 ? choice->config : &wanted->kernels[i];
        if (verdict_state(selector, kernel, test->modes) == STATE_UNKNOWN &&
            kernel_set_holds(wanted, kernel) && dispatches(test->run, kernel)) {
            kernel_set_add(&test->suspects, kernel);
            ok = verdict_set_state(selector, kernel, test->modes, STATE_OPEN, &choice->builder.reason);
        }
    }
    if (test->suspects.count) {
        selector->self_test_count++;
    } else {
        case_run_destroy(test->run);
    }
    return ok;
}

// NULL if there is none.
static const struct gpu_kernel *find_unknown(const struct choice *choice, const struct kernel_set *kernels) {
    for (int i = 0; i < kernels->count; i++) {
        if (verdict_state(choice->selector, &kernels->kernels[i], modes_of(choice)) == STATE_UNKNOWN) {
            return &kernels->kernels[i];
        }
    }
    return NULL;
}

static bool request_self_tests(struct choice *choice, const struct variant *variant,
                               const struct kernel_set *wanted) {
    struct stream_selector *selector = choice->selector;
    struct error *error = &choice->builder.reason;
    const uint64_t modes = modes_of(choice);
    bool ok = true;
    for (const struct gpu_kernel *kernel = wanted->kernels; ok && kernel < wanted->kernels + wanted->count;
         kernel++) {
        ok = verdict_set_state(selector, kernel, OF_A_VARIANT, STATE_CLEARED, error) &&
             (verdict_state(selector, kernel, modes) != STATE_UNKNOWN ||
              !verdict_is_cached(selector, kernel, modes) ||
              verdict_set_state(selector, kernel, modes, STATE_CLEARED, error));
    }
    const bool lacks_main = verdict_state(selector, choice->config, modes) == STATE_UNKNOWN;
    ok = ok && (!lacks_main || request_self_test(choice, variant, wanted, false)) &&
         (!find_unknown(choice, wanted) || request_self_test(choice, variant, wanted, true));
    while (ok && find_unknown(choice, wanted)) {
        ok = selector_waive(&selector->interface, find_unknown(choice, wanted), modes,
                            "its family's cases do not dispatch it", error);
    }
    return ok;
}

// Of the variant that is configured. Kernels that have not been tested yet are requested, and taken to be
// sound.
static bool has_failed(struct choice *choice, const struct variant *variant) {
    struct kernel_set wanted;
    if (!variant_list_kernels(choice->builder.target, variant, choice->problem, choice->config, &wanted)) {
        return true;
    }
    if (find_unknown(choice, &wanted)) {
        request_self_tests(choice, variant, &wanted);
    }
    return false;
}

bool choice_applies(struct choice *choice, const struct variant *variant) {
    return variant && !variant_configure(&choice->builder, variant, choice->problem, choice->config);
}

bool choice_is_usable(struct choice *choice, const struct variant *variant) {
    const struct variant *needed = variant ? variant->needs : NULL;
    return choice_applies(choice, variant) &&
           (!needed || (choice_applies(choice, needed) && !has_failed(choice, needed) &&
                        choice_applies(choice, variant))) &&
           !has_failed(choice, variant);
}

static void compute_reference(void *tests, size_t index) {
    case_compute_reference(&((struct self_test *)tests)[index].run->tensors.seeded, &(struct error){0});
}

size_t variant_tests_compute_references(const struct stream_selector *selector, size_t first) {
    const size_t count = min_u64(selector->self_test_count - first, MOST_REFERENCES);
    parallel_for(count, compute_reference, selector->self_tests + first);
    return first + count;
}

bool variant_test_run(struct stream_selector *selector, const struct self_test *test, struct error *error) {
    const struct code *code = &test->run->code;
    struct error fault = {0}, cause = {0};
    bool ok = true, is_denied = false;
    for (size_t i = 0; ok && i < code->dispatch_count; i++) {
        ok = selector_compile(&selector->interface, &code->dispatches[i].launch, &cause);
    }
    for (int i = 0; i < test->wanted.count; i++) {
        is_denied |= denylist_holds(denylist_now(), &selector->caps, &test->wanted.kernels[i]);
    }
    ok = ok && (is_denied ||
                (case_run_check(test->run, &fault, &cause) &&
                 selector_conclude(&selector->interface, &test->suspects, test->modes, &fault, &cause)));
    return ok || error_set(error, "variant %s cannot be self-tested: %s",
                           test->run->candidates->variant->name, cause.text);
}

void variant_tests_drop(struct stream_selector *selector) {
    for (const struct self_test *test = selector->self_tests;
         test < selector->self_tests + selector->self_test_count; test++) {
        for (int i = 0; i < test->suspects.count; i++) {
            struct entry *entry = entry_find(selector, verdict_id(&test->suspects.kernels[i], test->modes));
            entry->state = entry->state == STATE_OPEN ? STATE_UNKNOWN : entry->state;
        }
        case_run_destroy(test->run);
    }
    selector->self_test_count = 0;
}

void variant_tests_compile(const struct stream_selector *selector) {
    struct case_run **runs = (struct case_run **)malloc((selector->self_test_count + 1) * sizeof *runs);
    for (size_t i = 0; runs && i < selector->self_test_count; i++) {
        runs[i] = selector->self_tests[i].run;
    }
    case_runs_compile(runs, runs ? selector->self_test_count : 0);
    free((void *)runs);
}
