#include "select/selector.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/log.h"
#include "ops/table.h"
#include "select/case_run.h"
#include "select/tile_layout.h"
#include "select/tuning_cache.h"

#define FIRST_TABLE_SIZE 256
#define MAX_FORCED 64

enum state {
    STATE_UNKNOWN,
    STATE_OPEN,    // it has been requested
    STATE_CLEARED, // of a kernel in some modes; one that fails goes on the denylist
    // Of a ranking. If it cannot be timed, graphs take the default variant, and each asks for it again.
    STATE_RANKED,
    STATE_UNTIMED,
    STATE_REOPENED,
};

struct entry {
    uint64_t id; // a hash of the kernel or of the tuning key; 0 in an empty slot
    enum state state;
    struct ranking ranking;
};

struct ranking_request {
    const struct family *family;
    struct tuning_key key;
    struct case_run *run; // while it is being settled
    struct error failure;
};

struct self_test {
    struct case_run *run;
    struct kernel_set wanted;   // all that the variant emits for the graph's problem
    struct kernel_set suspects; // those of them that this case is to clear, the main kernel first
    uint64_t modes;
};

struct stream_selector {
    struct selector interface;       // first, so that a lowering's pointer is ours
    struct gpu_caps caps;            // the device's, with its tile layout
    struct target target;            // of the cases
    const struct denylist *denylist; // as of the last settling
    bool is_tuning_off;
    struct forced {
        const struct family *family;
        const struct variant *variant;
    } forced[MAX_FORCED];
    size_t forced_count;

    struct entry *entries; // a hash table with open addressing, at most half full
    size_t entry_count, entry_capacity;
    struct self_test *self_tests;
    size_t self_test_count, self_test_capacity;
    struct ranking_request *rankings;
    size_t ranking_count, ranking_capacity;
};

// A problem that variants are being tried on. A passing failure goes to the builder's reason.
struct choice {
    struct stream_selector *selector;
    struct builder builder;
    const struct family *family;
    const void *problem;
    void *config;
};

static struct entry *slot_of(struct entry *entries, size_t capacity, uint64_t id) {
    size_t slot = id % capacity;
    while (entries[slot].id && entries[slot].id != id) {
        slot = (slot + 1) % capacity;
    }
    return &entries[slot];
}

static struct entry *find_entry(const struct stream_selector *selector, uint64_t id) {
    return slot_of(selector->entries, selector->entry_capacity, id);
}

static bool grow_table(struct stream_selector *selector) {
    const size_t capacity = max_u64(FIRST_TABLE_SIZE, 2 * selector->entry_capacity);
    struct entry *entries = calloc(capacity, sizeof *entries);
    if (!entries) {
        return false;
    }
    for (size_t i = 0; i < selector->entry_capacity; i++) {
        if (selector->entries[i].id) {
            *slot_of(entries, capacity, selector->entries[i].id) = selector->entries[i];
        }
    }
    free(selector->entries);
    selector->entries = entries;
    selector->entry_capacity = capacity;
    return true;
}

// The pointer lasts until the next call. NULL when out of memory.
static struct entry *find_or_add_entry(struct stream_selector *selector, uint64_t id, struct error *error) {
    if (!find_entry(selector, id)->id) {
        if (2 * selector->entry_count >= selector->entry_capacity && !grow_table(selector)) {
            error_set(error, "out of host memory");
            return NULL;
        }
        selector->entry_count++;
        find_entry(selector, id)->id = id;
    }
    return find_entry(selector, id);
}

static const struct variant *variant_named(const struct family *family, const char *name, size_t length) {
    for (size_t i = 0; i < family->variant_count; i++) {
        if (is_word(family->variants[i].name, name, length)) {
            return &family->variants[i];
        }
    }
    return NULL;
}

// Verdicts

// Only a pass goes into the file, so that every process tests a faulty kernel again, and warns of it.
static const char passed[] = "passed";
// In place of modes: the kernel belongs to a variant, whose family knows its modes better than a group does.
#define OF_A_VARIANT UINT64_MAX

static uint64_t kernel_id(const struct gpu_kernel *kernel, uint64_t modes) {
    return hash_mix(gpu_kernel_hash((uintptr_t)kernel->shader, kernel), modes) | 1;
}

static const char *kernel_key(const struct gpu_kernel *kernel, uint64_t modes, char key[TUNING_KEY_BYTES]) {
    (void)snprintf(key, TUNING_KEY_BYTES, "self-test:%s:%016" PRIx64 ":%" PRIx64, kernel->shader->name,
                   gpu_kernel_hash(0, kernel), modes);
    return key;
}

static enum state state_of(const struct stream_selector *selector, const struct gpu_kernel *kernel,
                           uint64_t modes) {
    return find_entry(selector, kernel_id(kernel, modes))->state;
}

static bool set_state(struct stream_selector *selector, const struct gpu_kernel *kernel, uint64_t modes,
                      enum state state, struct error *error) {
    struct entry *entry = find_or_add_entry(selector, kernel_id(kernel, modes), error);
    if (entry) {
        entry->state = state;
    }
    return entry != NULL;
}

static bool is_cached(const struct stream_selector *selector, const struct gpu_kernel *kernel,
                      uint64_t modes) {
    char key[TUNING_KEY_BYTES], verdict[TUNING_VALUE_BYTES];
    return tuning_cache_find(&selector->caps, kernel_key(kernel, modes, key), verdict);
}

bool selector_has_cleared(const struct selector *selector, const struct gpu_kernel *kernel, uint64_t modes) {
    return state_of((const struct stream_selector *)selector, kernel, modes) == STATE_CLEARED;
}

bool selector_recall(struct selector *selector, const struct gpu_kernel *kernel, uint64_t modes,
                     struct error *error) {
    struct stream_selector *own = (struct stream_selector *)selector;
    return !(selector_has_cleared(selector, kernel, OF_A_VARIANT) || is_cached(own, kernel, modes)) ||
           set_state(own, kernel, modes, STATE_CLEARED, error);
}

// Nothing tells which of the suspects is at fault, so the warning names them all.
static bool deny(const struct stream_selector *selector, const struct kernel_set *suspects,
                 const struct error *fault, struct error *error) {
    const struct gpu_kernel *first = suspects->kernels;
    char names[MAX_LOWERING_KERNELS * 48] = "";
    for (int i = 0; i < suspects->count; i++) {
        const size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s%s", i ? " with " : "",
                       suspects->kernels[i].shader->name);
    }
    if (first->variant) {
        log_line(LOG_WARNING, "variant %s (kernel %s) failed its self-test on %s, and is not used: %s",
                 first->variant, names, selector->caps.name, fault->text);
    } else {
        log_line(LOG_WARNING, "kernel %s failed its self-test on %s, and is not used: %s", names,
                 selector->caps.name, fault->text);
    }
    return denylist_add(&selector->caps, first) || error_set(error, "out of host memory");
}

bool selector_conclude(struct selector *selector, const struct kernel_set *suspects, uint64_t modes,
                       const struct error *fault, struct error *error) {
    struct stream_selector *own = (struct stream_selector *)selector;
    if (error_is_set(fault)) {
        return deny(own, suspects, fault, error);
    }
    bool ok = true;
    for (int i = 0; ok && i < suspects->count; i++) {
        char key[TUNING_KEY_BYTES];
        tuning_cache_store(&own->caps, kernel_key(&suspects->kernels[i], modes, key), passed);
        ok = set_state(own, &suspects->kernels[i], modes, STATE_CLEARED, error);
    }
    return ok;
}

bool selector_waive(struct selector *selector, const struct gpu_kernel *kernel, uint64_t modes,
                    const char *reason, struct error *error) {
    log_line(LOG_WARNING, "kernel %s runs without a self-test: %s", kernel->shader->name, reason);
    return set_state((struct stream_selector *)selector, kernel, modes, STATE_CLEARED, error);
}

bool selector_compile(struct selector *selector, const struct gpu_launch *launch, struct error *error) {
    const struct stream_selector *own = (struct stream_selector *)selector;
    struct error cause = {0};
    const enum gpu_compilation compilation = gpu_compile(own->target.device, launch, 1, &cause);
    if (compilation == GPU_INTERRUPTED) {
        return error_set(error, "%s", cause.text);
    }
    struct kernel_set refused = {0};
    kernel_set_add(&refused, &launch->kernel);
    return compilation == GPU_COMPILED || denylist_holds(denylist_now(), &own->caps, &launch->kernel) ||
           deny(own, &refused, &cause, error);
}

// The self-tests of variants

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
        if (state_of(selector, kernel, test->modes) == STATE_UNKNOWN && kernel_set_holds(wanted, kernel) &&
            dispatches(test->run, kernel)) {
            kernel_set_add(&test->suspects, kernel);
            ok = set_state(selector, kernel, test->modes, STATE_OPEN, &choice->builder.reason);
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
        if (state_of(choice->selector, &kernels->kernels[i], modes_of(choice)) == STATE_UNKNOWN) {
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
        ok = set_state(selector, kernel, OF_A_VARIANT, STATE_CLEARED, error) &&
             (state_of(selector, kernel, modes) != STATE_UNKNOWN || !is_cached(selector, kernel, modes) ||
              set_state(selector, kernel, modes, STATE_CLEARED, error));
    }
    const bool lacks_main = state_of(selector, choice->config, modes) == STATE_UNKNOWN;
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

static bool applies(struct choice *choice, const struct variant *variant) {
    return variant && !variant_configure(&choice->builder, variant, choice->problem, choice->config);
}

// Leaves the variant configured if it is.
static bool is_usable(struct choice *choice, const struct variant *variant) {
    const struct variant *needed = variant ? variant->needs : NULL;
    return applies(choice, variant) &&
           (!needed ||
            (applies(choice, needed) && !has_failed(choice, needed) && applies(choice, variant))) &&
           !has_failed(choice, variant);
}

// A variant with a kernel that has failed by now is not run: its other kernels would get the blame.
static bool run_self_test(struct stream_selector *selector, const struct self_test *test,
                          struct error *error) {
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

// The kernels that have not passed become unknown again.
static void drop_self_tests(struct stream_selector *selector) {
    for (const struct self_test *test = selector->self_tests;
         test < selector->self_tests + selector->self_test_count; test++) {
        for (int i = 0; i < test->suspects.count; i++) {
            struct entry *entry = find_entry(selector, kernel_id(&test->suspects.kernels[i], test->modes));
            entry->state = entry->state == STATE_OPEN ? STATE_UNKNOWN : entry->state;
        }
        case_run_destroy(test->run);
    }
    selector->self_test_count = 0;
}

static void compile_self_tests(const struct stream_selector *selector) {
    struct case_run **runs = (struct case_run **)malloc((selector->self_test_count + 1) * sizeof *runs);
    for (size_t i = 0; runs && i < selector->self_test_count; i++) {
        runs[i] = selector->self_tests[i].run;
    }
    case_runs_compile(runs, runs ? selector->self_test_count : 0);
    free((void *)runs);
}

// Rankings

static uint64_t ranking_id(const struct family *family, const struct tuning_key *key) {
    uint64_t id = hash_mix((uintptr_t)family, key->type);
    for (size_t i = 0; i < TUNING_KEY_SIZES; i++) {
        id = hash_mix(id, key->sizes[i]);
    }
    return id | 1;
}

// Such as "delta:f32:per_channel=0:head_size=128:heads=32:tokens=384".
static const char *ranking_key(const struct family *family, const struct tuning_key *key,
                               char text[TUNING_KEY_BYTES]) {
    (void)snprintf(text, TUNING_KEY_BYTES, "%s:%s", family->name, ggml_type_name(key->type));
    for (size_t i = 0; i < TUNING_KEY_SIZES && family->size_names[i]; i++) {
        const size_t used = strlen(text);
        (void)snprintf(text + used, TUNING_KEY_BYTES - used, ":%s=%" PRIu64, family->size_names[i],
                       key->sizes[i]);
    }
    return text;
}

// The cache holds the variants' names, each followed by a comma.
static bool load_ranking(const struct stream_selector *selector, const struct family *family,
                         const struct tuning_key *key, struct ranking *ranking) {
    char text[TUNING_KEY_BYTES], names[TUNING_VALUE_BYTES];
    if (!tuning_cache_find(&selector->caps, ranking_key(family, key, text), names)) {
        return false;
    }
    *ranking = (struct ranking){0};
    for (const char *name = names; strchr(name, ',') && ranking->count < MAX_RANKED;
         name = strchr(name, ',') + 1) {
        const struct variant *variant = variant_named(family, name, strcspn(name, ","));
        if (variant) {
            ranking->variants[ranking->count++] = (uint16_t)(variant - family->variants);
        }
    }
    return true;
}

// Returns the ranking's entry, or NULL when out of memory.
static const struct entry *request_ranking(struct stream_selector *selector, const struct family *family,
                                           const struct tuning_key *key, struct error *error) {
    struct entry *entry = find_or_add_entry(selector, ranking_id(family, key), error);
    if (entry && entry->state == STATE_UNKNOWN && load_ranking(selector, family, key, &entry->ranking)) {
        entry->state = STATE_RANKED;
    }
    if (entry && (entry->state == STATE_UNKNOWN || entry->state == STATE_UNTIMED)) {
        struct ranking_request *requests = array_make_room(selector->rankings, selector->ranking_count,
                                                           &selector->ranking_capacity, sizeof *requests);
        if (!requests) {
            error_set(error, "out of host memory");
            return NULL;
        }
        selector->rankings = requests;
        requests[selector->ranking_count++] = (struct ranking_request){family, *key};
        entry->state = entry->state == STATE_UNKNOWN ? STATE_OPEN : STATE_REOPENED;
    }
    return entry;
}

// Builds the dummy tensors, and gives them every plausible variant that has not failed. That requests the
// self-tests that are missing.
static void find_candidates(struct stream_selector *selector, struct ranking_request *request) {
    const struct family *family = request->family;
    case_run_destroy(request->run);
    struct case_run *run = request->run = case_run_create(&selector->target, family, &request->failure);
    struct target target = selector->target;
    target.denylist = denylist_now();
    struct choice choice = {selector, {&target}, family, NULL, malloc(family->config_bytes)};
    if (run && choice.config) {
        family->tuning_case(&run->tensors, &request->key, run->problem);
        choice.problem = run->problem;
        choice.builder.reason = run->tensors.builder.reason;
    } else {
        builder_decline(&choice.builder, "out of host memory");
    }
    for (size_t i = 0; i < family->variant_count && !error_is_set(&choice.builder.reason); i++) {
        const struct variant *variant = &family->variants[i];
        if (applies(&choice, variant) &&
            (!family->is_plausible ||
             family->is_plausible(&choice.builder, &request->key, variant, choice.problem, choice.config)) &&
            is_usable(&choice, variant)) {
            case_run_add(run, variant, choice.config, &choice.builder.reason);
        }
    }
    if (error_is_set(&choice.builder.reason)) {
        error_set(&request->failure, "%s", choice.builder.reason.text);
    }
    free(choice.config);
}

// A self-test has compiled only the kernels of its own small case.
static bool drop_uncompilable(struct case_run *run, const char *key, struct error *error) {
    case_runs_compile(&run, 1);
    for (size_t i = run->candidate_count; i-- > 0;) {
        struct error cause = {0};
        const enum gpu_compilation compilation = case_run_compile_candidate(run, &run->candidates[i], &cause);
        if (compilation == GPU_INTERRUPTED) {
            return error_set(error, "%s", cause.text);
        }
        if (compilation == GPU_REFUSED) {
            log_line(LOG_WARNING, "variant %s is not used for %s: %s", run->candidates[i].variant->name, key,
                     cause.text);
            free(run->candidates[i].config);
            run->candidates[i] = run->candidates[--run->candidate_count];
        }
    }
    return true;
}

static int compare_candidates(const void *left, const void *right) {
    const struct candidate *a = left, *b = right;
    const double first = a->seconds * (1 - a->variant->head_start),
                 second = b->seconds * (1 - b->variant->head_start);
    return first != second ? (first > second ? 1 : -1) : (int)(a->variant - b->variant);
}

static void print_times(const struct case_run *run, const char *key) {
    (void)fprintf(stderr, "scoria: measured %s:", key);
    for (size_t i = 0; i < run->candidate_count; i++) {
        (void)fprintf(stderr, "%s %s %.1f us", i ? "," : "", run->candidates[i].variant->name,
                      1e6 * run->candidates[i].seconds);
    }
    (void)fputs("\n", stderr);
}

static bool measure(struct stream_selector *selector, struct ranking_request *request,
                    struct ranking *ranking) {
    struct case_run *run = request->run;
    char key[TUNING_KEY_BYTES], names[TUNING_VALUE_BYTES] = "";
    ranking_key(request->family, &request->key, key);
    if (!drop_uncompilable(run, key, &request->failure) ||
        (run->candidate_count && !case_run_time(run, &request->failure))) {
        return false;
    }
    qsort(run->candidates, run->candidate_count, sizeof *run->candidates, compare_candidates);
    if (gpu_device_settings(selector->target.device)->profile) {
        print_times(run, key);
    }
    for (size_t i = 0; i < min_u64(run->candidate_count, MAX_RANKED); i++) {
        const size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, "%s,", run->candidates[i].variant->name);
    }
    tuning_cache_store(&selector->caps, key, names);
    return load_ranking(selector, request->family, &request->key, ranking);
}

// Only variants that have passed are timed: a miscompiled one could win by doing nothing, or hang the device.
// One that could not be tested may be sound and the fastest, so then there is no ranking.
static bool rank(struct stream_selector *selector, struct ranking_request *request,
                 const struct error *untested, struct ranking *ranking) {
    // Two logical devices may share a GPU, and two streams must not measure different rankings.
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    if (!error_is_set(&request->failure)) {
        find_candidates(selector, request);
    }
    if (selector->self_test_count) {
        drop_self_tests(selector);
        error_set(&request->failure, "%s", untested->text);
    }
    pthread_mutex_lock(&one_at_a_time);
    const bool is_ranked = load_ranking(selector, request->family, &request->key, ranking) ||
                           (!error_is_set(&request->failure) && measure(selector, request, ranking));
    pthread_mutex_unlock(&one_at_a_time);
    return is_ranked;
}

// Runs the open self-tests together with those of the requests' candidates. It fails if one of the former
// cannot run. For the latter it sets `untested`.
static bool run_self_tests(struct stream_selector *selector, struct ranking_request *requests, size_t count,
                           struct error *untested, struct error *error) {
    const size_t needed = selector->self_test_count;
    bool ok = true;
    // A kernel that shared its case with one that has failed is still untested, so it takes another round.
    for (bool is_first = true, has_failure = true; ok && has_failure; is_first = false) {
        const struct denylist *before = denylist_now();
        for (size_t i = 0; i < count; i++) {
            find_candidates(selector, &requests[i]);
        }
        compile_self_tests(selector);
        for (size_t i = 0; ok && i < selector->self_test_count; i++) {
            const bool is_needed = is_first && i < needed;
            ok =
                run_self_test(selector, &selector->self_tests[i], is_needed ? error : untested) || !is_needed;
        }
        drop_self_tests(selector);
        has_failure = denylist_now() != before;
    }
    return ok;
}

static void warn_untimed(const struct ranking_request *request) {
    static atomic_bool has_warned;
    char key[TUNING_KEY_BYTES];
    log_line(atomic_exchange(&has_warned, true) ? LOG_DEBUG : LOG_WARNING,
             "kernels could not be timed for %s, so it and others like it may be slow: %s",
             ranking_key(request->family, &request->key, key), request->failure.text);
}

bool selector_settle(struct selector *selector, bool *has_changed, struct error *error) {
    struct stream_selector *own = (struct stream_selector *)selector;
    *has_changed = false;
    struct error untested = {0};
    bool ok = (!own->self_test_count && !own->ranking_count) ||
              run_self_tests(own, own->rankings, own->ranking_count, &untested, error);
    for (size_t i = 0; i < own->ranking_count; i++) {
        struct ranking_request *request = &own->rankings[i];
        struct ranking ranking = {0};
        const bool is_ranked = ok && rank(own, request, &untested, &ranking);
        ok = ok && gpu_check(own->target.device, error);
        if (ok && !is_ranked) {
            warn_untimed(request);
        }
        struct entry *entry = find_entry(own, ranking_id(request->family, &request->key));
        *has_changed |= is_ranked || entry->state == STATE_OPEN;
        entry->state = is_ranked ? STATE_RANKED : STATE_UNTIMED;
        entry->ranking = ranking;
        case_run_destroy(request->run);
    }
    own->ranking_count = 0;
    const struct denylist *denylist = denylist_now();
    *has_changed |= denylist != own->denylist;
    own->denylist = denylist;
    return ok;
}

bool selector_rank(struct selector *selector, const struct family *family, const struct tuning_key *key,
                   struct ranking *ranking, struct error *error) {
    struct stream_selector *own = (struct stream_selector *)selector;
    struct ranking_request request = {family, *key};
    struct error untested = {0};
    const bool ok =
        load_ranking(own, family, key, ranking) ||
        (run_self_tests(own, &request, 1, &untested, error) && rank(own, &request, &untested, ranking));
    case_run_destroy(request.run);
    return ok || error_set(error, "%s", request.failure.text);
}

// The choice

static const struct variant *first_usable(struct choice *choice) {
    struct stream_selector *selector = choice->selector;
    const struct family *family = choice->family;
    for (const struct forced *forced = selector->forced; forced < selector->forced + selector->forced_count;
         forced++) {
        if (forced->family != family) {
            continue;
        }
        const char *obstacle =
            variant_configure(&choice->builder, forced->variant, choice->problem, choice->config);
        if (obstacle) {
            log_line(LOG_DEBUG, "variant %s does not apply: %s", forced->variant->name, obstacle);
        } else if (is_usable(choice, forced->variant)) {
            return forced->variant;
        }
    }
    struct tuning_key key = {0};
    const struct entry *found = !selector->is_tuning_off && family->tuning_key &&
                                        family->tuning_key(&choice->builder, choice->problem, &key)
                                    ? request_ranking(selector, family, &key, &choice->builder.reason)
                                    : NULL;
    const struct entry timed = found ? *found : (struct entry){0};
    for (size_t place = 0; place < timed.ranking.count; place++) {
        if (is_usable(choice, &family->variants[timed.ranking.variants[place]])) {
            ((struct gpu_kernel *)choice->config)->is_ranked = true;
            return &family->variants[timed.ranking.variants[place]];
        }
    }
    // While the ranking is open this choice will not stand, so it is not worth a self-test.
    for (size_t place = 0; place <= family->variant_count; place++) {
        const struct variant *variant =
            variant_by_preference(&choice->builder, family, choice->problem, place);
        if (timed.state == STATE_OPEN ? applies(choice, variant) : is_usable(choice, variant)) {
            return variant;
        }
    }
    return NULL;
}

static const struct variant *select_variant(struct selector *interface, struct builder *builder,
                                            const struct family *family, const void *problem, void *config) {
    struct stream_selector *selector = (struct stream_selector *)interface;
    struct target target = *builder->target;
    target.caps = &selector->caps;
    target.denylist = selector->denylist;
    struct choice choice = {selector, {&target, .match = builder->match}, family, problem, config};
    const struct variant *variant = first_usable(&choice);
    if (error_is_set(&choice.builder.reason)) {
        builder_decline(builder, "%s", choice.builder.reason.text);
        return NULL;
    }
    return variant;
}

static bool read_forced(const char *list, struct forced forced[MAX_FORCED], size_t *count,
                        struct error *error) {
    for (const char *name = list; *name; (*count)++) {
        const size_t length = strcspn(name, ",");
        const struct family *const *family = table_families;
        while (*family && !variant_named(*family, name, length)) {
            family++;
        }
        if (!*family) {
            return error_set(
                error, "SCORIA_VARIANT holds '%.*s', which names no variant; docs/settings.md lists them",
                (int)min_u64(length, 100), name);
        }
        if (*count == MAX_FORCED) {
            return error_set(error, "SCORIA_VARIANT holds more than %d names", MAX_FORCED);
        }
        forced[*count] = (struct forced){*family, variant_named(*family, name, length)};
        name += length + (name[length] == ',');
    }
    return true;
}

bool selector_check_settings(const struct settings *settings, struct error *error) {
    struct forced forced[MAX_FORCED];
    return read_forced(settings->variants, forced, &(size_t){0}, error);
}

struct selector *selector_create(struct gpu_device *device, struct error *error) {
    const struct settings *settings = gpu_device_settings(device);
    struct stream_selector *selector = calloc(1, sizeof *selector);
    if (!selector || !grow_table(selector)) {
        free(selector);
        error_set(error, "out of host memory");
        return NULL;
    }
    selector->interface.select = select_variant;
    selector->caps = *gpu_device_caps(device);
    selector->target = (struct target){&selector->caps, device, .scratch_limit = MAX_SCRATCH_BYTES};
    selector->denylist = denylist_now();
    selector->is_tuning_off = settings->tuning_off;
    // No default variant needs the tile layout.
    const bool needs_layout =
        selector->caps.tier == GPU_TIER_COOPMAT && (!settings->tuning_off || *settings->variants);
    if (!read_forced(settings->variants, selector->forced, &selector->forced_count, error) ||
        !gpu_device_open(device, error) ||
        (needs_layout && !tile_layout_find(device, &selector->caps.tile_layout, error))) {
        selector_destroy(&selector->interface);
        return NULL;
    }
    return &selector->interface;
}

void selector_destroy(struct selector *selector) {
    struct stream_selector *own = (struct stream_selector *)selector;
    if (!own) {
        return;
    }
    drop_self_tests(own);
    free(own->self_tests);
    free(own->rankings);
    free(own->entries);
    free(own);
}
