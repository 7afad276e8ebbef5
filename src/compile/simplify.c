// Copy elision, common subexpressions and dead code, on the lowered dispatches. Addresses are still virtual,
// so equal ranges are the same storage. A group that is barred from fusion takes part only in the last.
#include "compile/passes.h"

#define ARGUMENT_WORDS (GPU_MAX_ARGUMENT_BYTES / sizeof(uint64_t))

static size_t binding_window(const struct binding *binding) {
    return window_of(binding->range.address);
}

static size_t find_survivor(struct plan *plan, size_t window) {
    while (plan->merged_into[window] != window) {
        window = plan->merged_into[window] = plan->merged_into[plan->merged_into[window]];
    }
    return window;
}

static void follow_merges(struct plan *plan, struct bound_dispatch *dispatch) {
    for (struct binding *binding = dispatch->bindings; binding < dispatch->bindings + dispatch->binding_count;
         binding++) {
        const size_t window = binding_window(binding);
        binding->range.address += window_address(find_survivor(plan, window)) - window_address(window);
    }
}

// Whether the binding is all of a graph's storage that one node writes, at an alignment that any place has.
static bool is_whole_result(const struct plan *plan, const struct binding *binding) {
    const struct storage *storage = window_storage(plan, binding_window(binding));
    return storage->write_count == 1 && !storage->is_input && binding->range.bytes == storage->bytes &&
           storage->home % GPU_BUFFER_ALIGNMENT == 0;
}

// The source's producer then writes straight to the copy's result.
static bool elide_copy(struct plan *plan, const struct step *step) {
    const struct bound_dispatch *copy = step_dispatch(plan, step);
    if (!copy->is_copy || copy->binding_count != 2 || step->group->root->is_barred) {
        return false;
    }
    const int written = binding_writes(&copy->bindings[0]) ? 0 : 1;
    const struct binding *source = &copy->bindings[1 - written], *target = &copy->bindings[written];
    const size_t window = binding_window(source);
    if (!is_whole_result(plan, source) || !is_whole_result(plan, target) ||
        window_storage(plan, window)->escapes || plan->merged_into[window] != window) {
        return false;
    }
    plan->merged_into[window] = binding_window(target);
    return true;
}

static void elide_copies(struct plan *plan) {
    size_t kept = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        if (!elide_copy(plan, &plan->steps[i])) {
            plan->steps[kept++] = plan->steps[i];
        }
    }
    plan->step_count = kept;
}

// All that decides what a dispatch writes to a temporary. Addresses in that temporary are relative to it.
struct expression {
    const struct gpu_shader *shader;
    uint64_t kernel_hash, temporary_bytes, grid[3];
    uint64_t arguments[ARGUMENT_WORDS];
    struct {
        struct range range;
        uint64_t version; // how many dispatches had written to its storage
    } operands[DISPATCH_MAX_BINDINGS];
};

struct known_expression {
    struct expression expression;
    const struct gpu_kernel *kernel;
    size_t temporary;
};

struct numbering {
    uint32_t *write_totals, *versions; // by window
    struct known_expression *known;
    size_t known_count, known_capacity;
    size_t *slots; // open addressing into `known`, counted from 1
    size_t slot_count;
};

// The temporary that this dispatch alone fills, if it writes nothing else. Otherwise SIZE_MAX.
static size_t filled_temporary(const struct plan *plan, const struct numbering *numbering,
                               const struct bound_dispatch *dispatch) {
    size_t window = SIZE_MAX;
    for (const struct binding *binding = dispatch->bindings;
         binding < dispatch->bindings + dispatch->binding_count; binding++) {
        if (binding_writes(binding)) {
            if (window != SIZE_MAX || binding_reads(binding)) {
                return SIZE_MAX;
            }
            window = binding_window(binding);
        }
    }
    return window < plan_window_count(plan) && window_is_temporary(plan, window) &&
                   numbering->write_totals[window] == 1
               ? window
               : SIZE_MAX;
}

static uint64_t relative_to(size_t window, uint64_t word) {
    return window_of(word) == window ? ~(word - window_address(window)) : word;
}

static struct expression expression_of(const struct plan *plan, const struct numbering *numbering,
                                       const struct bound_dispatch *dispatch, size_t temporary) {
    const struct gpu_launch *launch = &dispatch->launch;
    struct expression expression = {launch->kernel.shader,
                                    gpu_kernel_hash(0, &launch->kernel),
                                    window_storage(plan, temporary)->bytes,
                                    {launch->grid[0], launch->grid[1], launch->grid[2]}};
    memcpy(expression.arguments, launch->arguments, sizeof expression.arguments);
    for (size_t i = 0; i < ARGUMENT_WORDS; i++) {
        expression.arguments[i] = relative_to(temporary, expression.arguments[i]);
    }
    for (int i = 0; i < dispatch->binding_count; i++) {
        const struct range range = dispatch->bindings[i].range;
        expression.operands[i].range = (struct range){relative_to(temporary, range.address), range.bytes};
        expression.operands[i].version = numbering->versions[window_of(range.address)];
    }
    return expression;
}

static size_t *find_slot(const struct numbering *numbering, const struct known_expression *wanted) {
    uint64_t words[sizeof wanted->expression / sizeof(uint64_t)], hash = 0;
    memcpy(words, &wanted->expression, sizeof words);
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        hash = hash_mix(hash, words[i]);
    }
    for (;; hash++) {
        size_t *slot = &numbering->slots[hash % numbering->slot_count];
        if (!*slot || (memcmp(&numbering->known[*slot - 1].expression, words, sizeof words) == 0 &&
                       gpu_kernels_equal(numbering->known[*slot - 1].kernel, wanted->kernel))) {
            return slot;
        }
    }
}

// If an earlier dispatch has computed the same, this one's readers get that temporary. Fails when out of
// memory.
static bool number_dispatch(struct plan *plan, struct numbering *numbering,
                            const struct bound_dispatch *dispatch, size_t temporary) {
    struct known_expression *known =
        array_make_room(numbering->known, numbering->known_count, &numbering->known_capacity, sizeof *known);
    if (!known) {
        return false;
    }
    numbering->known = known;
    known[numbering->known_count] = (struct known_expression){
        expression_of(plan, numbering, dispatch, temporary), &dispatch->launch.kernel, temporary};
    size_t *slot = find_slot(numbering, &known[numbering->known_count]);
    *slot = *slot ? *slot : ++numbering->known_count;
    plan->merged_into[temporary] = known[*slot - 1].temporary;
    return true;
}

static void count_writes(const struct bound_dispatch *dispatch, uint32_t *counts) {
    for (int i = 0; i < dispatch->binding_count; i++) {
        counts[binding_window(&dispatch->bindings[i])] += binding_writes(&dispatch->bindings[i]);
    }
}

// Value numbering. A merged dispatch keeps its own temporary, which nothing reads any more.
static bool merge_equal_dispatches(struct plan *plan) {
    struct numbering numbering = {.write_totals = calloc(plan_window_count(plan) + 1, sizeof(uint32_t)),
                                  .versions = calloc(plan_window_count(plan) + 1, sizeof(uint32_t)),
                                  .slot_count = 2 * plan->code.temporary_count + 1};
    numbering.slots = calloc(numbering.slot_count, sizeof *numbering.slots);
    bool ok = numbering.write_totals && numbering.versions && numbering.slots;
    for (size_t i = 0; ok && i < plan->step_count; i++) {
        count_writes(step_dispatch(plan, &plan->steps[i]), numbering.write_totals);
    }
    for (const struct step *step = plan->steps; ok && step < plan->steps + plan->step_count; step++) {
        struct bound_dispatch *dispatch = step_dispatch(plan, step);
        follow_merges(plan, dispatch);
        const size_t temporary = filled_temporary(plan, &numbering, dispatch);
        ok = temporary == SIZE_MAX || step->group->root->is_barred ||
             number_dispatch(plan, &numbering, dispatch, temporary);
        count_writes(dispatch, numbering.versions);
    }
    free(numbering.write_totals);
    free(numbering.versions);
    free(numbering.known);
    free(numbering.slots);
    return ok;
}

static bool drop_dead_steps(struct plan *plan) {
    bool *is_read = calloc(plan_window_count(plan) + 1, sizeof *is_read);
    if (!is_read) {
        return false;
    }
    size_t first_kept = plan->step_count;
    for (size_t i = plan->step_count; i-- > 0;) {
        const struct bound_dispatch *dispatch = step_dispatch(plan, &plan->steps[i]);
        bool is_live = false;
        for (int j = 0; j < dispatch->binding_count; j++) {
            const size_t window = binding_window(&dispatch->bindings[j]);
            is_live |= binding_writes(&dispatch->bindings[j]) &&
                       (is_read[window] || window_storage(plan, window)->escapes);
        }
        for (int j = 0; is_live && j < dispatch->binding_count; j++) {
            is_read[binding_window(&dispatch->bindings[j])] |= binding_reads(&dispatch->bindings[j]);
        }
        if (is_live) {
            plan->steps[--first_kept] = plan->steps[i];
        }
    }
    plan->step_count -= first_kept;
    for (size_t i = 0; i < plan->step_count; i++) {
        plan->steps[i] = plan->steps[first_kept + i];
    }
    free(is_read);
    return true;
}

bool pass_simplify(struct plan *plan) {
    const size_t windows = plan_window_count(plan);
    plan->merged_into = malloc((windows + 1) * sizeof *plan->merged_into);
    if (!plan->merged_into) {
        return false;
    }
    for (size_t window = 0; window < windows; window++) {
        plan->merged_into[window] = window;
    }
    elide_copies(plan);
    const bool ok = merge_equal_dispatches(plan) && drop_dead_steps(plan);
    for (size_t window = 0; window < windows; window++) {
        plan->merged_into[window] = find_survivor(plan, window);
    }
    return ok;
}
