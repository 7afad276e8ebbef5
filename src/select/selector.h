// Chooses among each family's kernel variants on one device (kernel/variant.h). Each stream has its own.
//
// A lowering never waits for it. What it does not know yet, a kernel's self-test or a ranking, it takes down
// as a request and answers provisionally. An answer changes only in selector_settle, whatever other streams
// learn.
#pragma once

#include "kernel/variant.h"

#define MAX_RANKED 8

// The fastest variants, as indices into their family's table.
struct ranking {
    uint16_t count, variants[MAX_RANKED];
};

// Fails if SCORIA_VARIANT has a name that no family has.
bool selector_check_settings(const struct settings *settings, struct error *error);

// Opens the device. NULL on failure.
struct selector *selector_create(struct gpu_device *device, struct error *error);
// Takes NULL.
void selector_destroy(struct selector *selector);

// From now on it requests the rankings of `scoria tune`, which it otherwise only takes from the cache.
void selector_search_exhaustively(struct selector *selector);
// Whether selector_settle has work to do.
bool selector_has_requests(const struct selector *selector);
// Whether a ranking is missing because it could not be timed.
bool selector_has_untimed(const struct selector *selector);

// Compiles, self-tests and times what the lowerings since the last call have left open, side by side. Sets
// `has_changed` if lowering the same graph again would give other dispatches. While it leaves that unset, a
// lowering makes the same choices again.
bool selector_settle(struct selector *selector, bool *has_changed, struct error *error);

// The verdicts on kernels, which the tests of whole groups share (runtime/self_test.h). `modes` stands for
// whatever else a kernel takes from its arguments. These fail only for a passing cause, such as no memory.

// Whether the kernel has been recalled, has passed or has been waived on this stream. It is quick.
bool selector_has_cleared(const struct selector *selector, const struct gpu_kernel *kernel, uint64_t modes);
// Clears the kernel if it has passed as a part of a variant, or if the tuning cache says that it has.
bool selector_recall(struct selector *selector, const struct gpu_kernel *kernel, uint64_t modes,
                     struct error *error);
// Without a fault the suspects have passed. With one it warns, and puts the first on the denylist.
bool selector_conclude(struct selector *selector, const struct kernel_set *suspects, uint64_t modes,
                       const struct error *fault, struct error *error);
// Warns that the kernel runs without a self-test.
bool selector_waive(struct selector *selector, const struct gpu_kernel *kernel, uint64_t modes,
                    const char *reason, struct error *error);
// A kernel that the driver refuses has failed its self-test, even if it passed at an earlier start.
bool selector_compile(struct selector *selector, const struct gpu_launch *launch, struct error *error);

// One ranking, outside any graph: from the cache, or else measured now.
bool selector_rank(struct selector *selector, const struct family *family, const struct tuning_key *key,
                   struct ranking *ranking, struct error *error);
