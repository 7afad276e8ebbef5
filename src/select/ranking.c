// Ranks the variants for a tuning key by their time, once the open self-tests have run.
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/log.h"
#include "select/internal.h"
#include "select/tuning_cache.h"

static uint64_t ranking_id(const struct family *family, const struct tuning_key *key) {
    uint64_t id = hash_mix(hash_mix(hash_mix(0, (uintptr_t)family), key->type), key->is_exhaustive);
    for (size_t i = 0; i < TUNING_KEY_SIZES; i++) {
        id = hash_mix(id, key->sizes[i]);
    }
    return id | 1;
}

// Such as "delta:f32:per_channel=0:head_size=128:heads=32:tokens=384".
static const char *ranking_key(const struct family *family, const struct tuning_key *key,
                               char text[TUNING_KEY_BYTES]) {
    (void)snprintf(text, TUNING_KEY_BYTES, "%s%s:%s", key->is_exhaustive ? "tuned-" : "", family->name,
                   ggml_type_name(key->type));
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

static const struct entry *find_or_request(struct stream_selector *selector, const struct family *family,
                                           const struct tuning_key *key, struct error *error) {
    struct entry *entry = entry_find_or_add(selector, ranking_id(family, key), error);
    if (entry && entry->state == STATE_UNKNOWN && load_ranking(selector, family, key, &entry->ranking)) {
        entry->state = STATE_RANKED;
    }
    if (entry && entry->state == STATE_UNKNOWN && key->is_exhaustive && !selector->is_exhaustive) {
        entry->state = STATE_ABSENT;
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

const struct entry *ranking_find_or_request(struct stream_selector *selector, const struct family *family,
                                            struct tuning_key key, struct error *error) {
    key.is_exhaustive = true;
    const struct entry *entry = find_or_request(selector, family, &key, error);
    if (!entry || entry->state != STATE_ABSENT) {
        return entry;
    }
    key.is_exhaustive = false;
    return !family->coarsen || family->coarsen(&key) ? find_or_request(selector, family, &key, error) : NULL;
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
        if (choice_applies(&choice, variant) &&
            (!family->is_plausible ||
             family->is_plausible(&choice.builder, &request->key, variant, choice.problem, choice.config)) &&
            choice_is_usable(&choice, variant)) {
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
        (run->candidate_count &&
         !case_run_time(run, &selector->timing_memory, request->key.is_exhaustive, &request->failure))) {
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
        variant_tests_drop(selector);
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
        variant_tests_compile(selector);
        for (size_t i = 0, computed = 0; ok && i < selector->self_test_count; i++) {
            computed = i < computed ? computed : variant_tests_compute_references(selector, i);
            const bool is_needed = is_first && i < needed;
            ok = variant_test_run(selector, &selector->self_tests[i], is_needed ? error : untested) ||
                 !is_needed;
        }
        variant_tests_drop(selector);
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
    const bool has_requests = selector_has_requests(selector);
    const double started = os_seconds();
    bool ok = !has_requests || run_self_tests(own, own->rankings, own->ranking_count, &untested, error);
    const double tested = os_seconds();
    for (size_t i = 0; i < own->ranking_count; i++) {
        struct ranking_request *request = &own->rankings[i];
        struct ranking ranking = {0};
        const bool is_ranked = ok && rank(own, request, &untested, &ranking);
        ok = ok && gpu_check(own->target.device, error);
        if (ok && !is_ranked) {
            warn_untimed(request);
        }
        struct entry *entry = entry_find(own, ranking_id(request->family, &request->key));
        *has_changed |= is_ranked || entry->state == STATE_OPEN;
        entry->state = is_ranked ? STATE_RANKED : STATE_UNTIMED;
        entry->ranking = ranking;
        case_run_destroy(request->run);
    }
    case_memory_release(&own->timing_memory);
    if (has_requests) {
        log_line(LOG_DEBUG, "self-tests took %.2f s, and %zu rankings %.2f s", tested - started,
                 own->ranking_count, os_seconds() - tested);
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
    case_memory_release(&own->timing_memory);
    return ok || error_set(error, "%s", request.failure.text);
}
