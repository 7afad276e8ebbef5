// The distinct kernels of some plans, with those that the selector could put in their place.
#pragma once

#include "gpu/program.h"

struct plan;
struct target;

#define KERNEL_USE_BYTES 96

// The variants that are listed beside each problem's default one.
enum listed_variants { VARIANTS_NONE, VARIANTS_TIMED, VARIANTS_ALL };

struct listed_kernel {
    struct gpu_kernel kernel;
    uint32_t argument_bytes;
    bool is_default;            // a plan dispatches it before any timing
    char use[KERNEL_USE_BYTES]; // of the first plan that has it
};

struct kernel_list {
    // The owner sets these two before each plan.
    enum listed_variants variants;
    char use[KERNEL_USE_BYTES];

    struct listed_kernel *kernels; // for the owner to free
    size_t count, capacity;
};

// The plan was compiled for `target`, which has no selector.
bool kernel_list_add_plan(struct kernel_list *list, const struct plan *plan, const struct target *target,
                          struct error *error);
