#include "compile/liveness.h"

uint32_t group_end(const struct plan *plan, uint32_t step) {
    const struct group *group = group_at(plan, step);
    while (step <= plan->step_count && group_at(plan, step) == group) {
        step++;
    }
    return step;
}

static void add_use(struct liveness *liveness, size_t window, uint32_t step, uint32_t held_until) {
    struct lifetime *lifetime = &liveness->lifetimes[window];
    if (!lifetime->is_used && !window_storage(liveness->plan, window)->is_input) {
        lifetime->birth = step;
        liveness->births[liveness->birth_count++] = window;
    }
    lifetime->is_used = true;
    lifetime->last_use = step;
    lifetime->held_until = (uint32_t)max_u64(lifetime->held_until, held_until);
}

// ggml lays an unfused node's result over its source only where the op can work in place.
static bool is_as_ggml_placed(const struct liveness *liveness, uint32_t first, uint32_t end) {
    bool is_merged = false;
    for (uint32_t step = first; step < end; step++) {
        const struct bound_dispatch *dispatch = dispatch_at(liveness->plan, step);
        for (int i = 0; i < dispatch->binding_count; i++) {
            is_merged |= liveness->lifetimes[window_of(dispatch->bindings[i].range.address)].is_merged;
        }
    }
    return !group_at(liveness->plan, first)->rule && !is_merged;
}

static void keep_sources(struct liveness *liveness, uint32_t first) {
    const struct group *group = group_at(liveness->plan, first);
    const struct member *members = &liveness->plan->members[group->first_member];
    for (const struct member *member = members; member < members + group->member_count; member++) {
        for (int slot = 0; slot < NODE_SOURCES && member->role != ROLE_RECOMPUTED; slot++) {
            const struct value *source = member->node->sources[slot];
            const size_t window = source ? window_of(source->storage->address) : 0;
            if (source && (source->storage->is_input || liveness->lifetimes[window].is_used)) {
                add_use(liveness, window, first, first - 1);
            }
        }
    }
}

static void add_group(struct liveness *liveness, uint32_t first, uint32_t end, bool keeps_sources) {
    const bool is_placed = is_as_ggml_placed(liveness, first, end);
    const size_t first_birth = liveness->birth_count;
    if (keeps_sources) {
        keep_sources(liveness, first);
    }
    for (uint32_t step = first; step < end; step++) {
        const struct bound_dispatch *dispatch = dispatch_at(liveness->plan, step);
        for (const struct binding *binding = dispatch->bindings;
             binding < dispatch->bindings + dispatch->binding_count; binding++) {
            const bool is_in_place =
                !binding_writes(binding) && (is_placed || binding->access == ACCESS_READ_IN_PLACE);
            add_use(liveness, window_of(binding->range.address), step, is_in_place ? first - 1 : step);
        }
    }
    uint64_t temporary_bytes = 0;
    for (const size_t *window = liveness->births + first_birth;
         window < liveness->births + liveness->birth_count; window++) {
        if (window_is_temporary(liveness->plan, *window)) {
            temporary_bytes += round_up(window_storage(liveness->plan, *window)->bytes, GPU_BUFFER_ALIGNMENT);
        }
    }
    liveness->most_temporary_bytes = max_u64(liveness->most_temporary_bytes, temporary_bytes);
}

bool liveness_init(struct liveness *liveness, const struct plan *plan, bool keeps_sources) {
    const size_t windows = plan_window_count(plan) + 1;
    *liveness = (struct liveness){plan, calloc(windows, sizeof *liveness->lifetimes),
                                  malloc(windows * sizeof *liveness->births)};
    if (!liveness->lifetimes || !liveness->births) {
        return false;
    }
    for (size_t window = 0; plan->merged_into && window < plan->code.first_window; window++) {
        liveness->lifetimes[plan->merged_into[window]].is_merged |= plan->merged_into[window] != window;
    }
    for (uint32_t first = 1, end = 1; first <= plan->step_count; first = end) {
        end = group_end(liveness->plan, first);
        add_group(liveness, first, end, keeps_sources);
    }
    for (size_t window = 0; window < plan->code.first_window; window++) {
        const struct storage *storage = window_storage(plan, window);
        if (storage->escapes && !storage->is_reused) {
            liveness->lifetimes[window].held_until = FOREVER;
        }
    }
    return true;
}

void liveness_finish(struct liveness *liveness) {
    free(liveness->lifetimes);
    free(liveness->births);
}
