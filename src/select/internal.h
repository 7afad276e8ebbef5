// What the files of the selector share.
#pragma once

#include "select/case_run.h"
#include "select/selector.h"

#define MAX_FORCED 64

enum state {
    STATE_UNKNOWN,
    STATE_OPEN,    // it has been requested
    STATE_CLEARED, // of a kernel in some modes; one that fails goes on the denylist
    // Of a ranking. If it cannot be timed, graphs take the default variant, and each asks for it again.
    STATE_RANKED,
    STATE_ABSENT, // an exhaustive ranking that the cache lacks; only `scoria tune` times those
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
    bool is_tuning_off, is_exhaustive;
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
    struct case_memory timing_memory; // held only during a call
};

// A problem that variants are being tried on. A passing failure goes to the builder's reason.
struct choice {
    struct stream_selector *selector;
    struct builder builder;
    const struct family *family;
    const void *problem;
    void *config;
};

static inline const struct variant *variant_named(const struct family *family, const char *name,
                                                  size_t length) {
    for (size_t i = 0; i < family->variant_count; i++) {
        if (is_word(family->variants[i].name, name, length)) {
            return &family->variants[i];
        }
    }
    return NULL;
}

// entries.c
// An empty slot if there is none.
struct entry *entry_find(const struct stream_selector *selector, uint64_t id);
bool entries_grow(struct stream_selector *selector);
// The pointer lasts until the next call. NULL when out of memory.
struct entry *entry_find_or_add(struct stream_selector *selector, uint64_t id, struct error *error);

// verdicts.c
// In place of modes: the kernel belongs to a variant, whose family knows its modes better than a group does.
#define OF_A_VARIANT UINT64_MAX
uint64_t verdict_id(const struct gpu_kernel *kernel, uint64_t modes);
enum state verdict_state(const struct stream_selector *selector, const struct gpu_kernel *kernel,
                         uint64_t modes);
bool verdict_set_state(struct stream_selector *selector, const struct gpu_kernel *kernel, uint64_t modes,
                       enum state state, struct error *error);
bool verdict_is_cached(const struct stream_selector *selector, const struct gpu_kernel *kernel,
                       uint64_t modes);

// variant_tests.c
bool choice_applies(struct choice *choice, const struct variant *variant);
// Leaves the variant configured if it is.
bool choice_is_usable(struct choice *choice, const struct variant *variant);
void variant_tests_compile(const struct stream_selector *selector);
// Computes the references of some open self-tests from `first` on, side by side, and returns the index after
// the last. That is only for speed.
size_t variant_tests_compute_references(const struct stream_selector *selector, size_t first);
// A variant with a kernel that has failed by now is not run: its other kernels would get the blame.
bool variant_test_run(struct stream_selector *selector, const struct self_test *test, struct error *error);
// The kernels that have not passed become unknown again.
void variant_tests_drop(struct stream_selector *selector);

// ranking.c
// The entry of the exhaustive ranking for a key, or else of the coarse one. NULL if the problem is not timed,
// or when out of memory.
const struct entry *ranking_find_or_request(struct stream_selector *selector, const struct family *family,
                                            struct tuning_key key, struct error *error);
