// A family with several kernels for one problem lists them as variants, and the selector picks one
// (select/selector.h). The family never compiles, runs or times anything itself.
//
// A problem and a configuration are structs of the family's own. A problem names its operands as values. A
// configuration starts with the struct gpu_kernel of its main dispatch, and holds no address.
#pragma once

#include "kernel/builder.h"

#define TUNING_KEY_SIZES 7

struct variant_case; // cases/variant_case.h

struct variant {
    const char *name; // in profiles, in the tuning cache and in SCORIA_VARIANT
    // Returns NULL, or why the variant does not apply. It depends only on the capabilities, the scratch
    // limit, the problem and `parameters`.
    const char *(*configure)(const struct builder *builder, const void *problem, const void *parameters,
                             void *config);
    void (*emit)(struct builder *builder, const void *problem, const void *config);
    const void *parameters;      // such as a tile shape
    bool needs_timing;           // it is taken only by rank or by name, never as a default or a fallback
    const struct variant *needs; // another one, whose main kernel this one dispatches too
    double head_start; // the share of its time that a ranking overlooks, so that it wins ties within noise
};

// The problems that share one ranking. Sizes are rounded, so that prompts of every length need few of them.
struct tuning_key {
    enum ggml_type type;
    uint64_t sizes[TUNING_KEY_SIZES];
    bool is_exhaustive; // the ranking is one of `scoria tune`, which tries more variants for longer
};

struct family {
    const char *name;
    const struct variant
        *variants; // in order of preference; at least one is portable, and takes every problem
    size_t variant_count;
    size_t problem_bytes, config_bytes;

    // Optional. A variant to try before the table's order, or NULL.
    const struct variant *(*preferred)(const struct builder *builder, const void *problem);

    // Builds a small case that the kernel of `config` can compute, and describes it in `small_problem`. It
    // may change how `config` splits the work, but not its kernel. If the case lacks any of the problem's
    // other kernels, a second one is asked for with `c->is_for_helpers`, and must have them.
    void (*self_test_case)(struct variant_case *c, const void *problem, void *config, void *small_problem);
    // Optional. Tells apart the modes that the kernels take from their arguments, and that the case copies
    // from the problem. A kernel is tested once for each value.
    uint32_t (*modes)(const void *problem, const void *config);

    // A family that is autotuned has the next three. `tuning_key` returns false if a problem is not timed.
    bool (*tuning_key)(const struct builder *builder, const void *problem, struct tuning_key *key);
    const char *size_names[TUNING_KEY_SIZES];
    // Builds the dummy tensors that the variants are timed on. Integer inputs are filled, and the others hold
    // 0.
    void (*tuning_case)(struct variant_case *c, const struct tuning_key *key, void *problem);
    // Optional. Turns the key into one that serves a wider range of sizes, for a model that has not been
    // through `scoria tune`. Returns false if the default variant will do there.
    bool (*coarsen)(struct tuning_key *key);
    // Optional. Leaves out of the timing what cannot win, which saves compiling it.
    bool (*is_plausible)(const struct builder *builder, const struct tuning_key *key,
                         const struct variant *variant, const void *problem, const void *config);
};

#define WITH_VARIANTS(table) .variants = (table), .variant_count = COUNT_OF(table)

// What a lowering sees of the selector. `select` is variant_select.
struct selector {
    const struct variant *(*select)(struct selector *selector, struct builder *builder,
                                    const struct family *family, const void *problem, void *config);
};

// Returns the variant to emit, and fills in `config`. NULL if none is left, which is no decline, or after a
// decline for want of memory. A dry run and a target without a selector get the first variant that applies,
// untested.
const struct variant *variant_select(struct builder *builder, const struct family *family,
                                     const void *problem, void *config);
// Selects and emits, or declines. `config` is room for the family's configuration.
bool variant_lower(struct builder *builder, const struct family *family, const void *problem, void *config);

// A dry run of a configured variant. False if it is declined, as when one of its kernels is on the denylist.
bool variant_list_kernels(const struct target *target, const struct variant *variant, const void *problem,
                          const void *config, struct kernel_set *kernels);

// Calls the variant's `configure`, names its kernel, and checks the workgroup against the device.
const char *variant_configure(const struct builder *builder, const struct variant *variant,
                              const void *problem, void *config);

// The order in which variants are tried where no timing decides: the preferred one, and then the table. It
// has `variant_count` + 1 places, of which some are NULL.
const struct variant *variant_by_preference(const struct builder *builder, const struct family *family,
                                            const void *problem, size_t place);
