// Assigns memory, and is the one place where aliasing is checked: no step may read bytes that another value
// has overwritten.
//
// ggml has given each tensor a home for the lifetime that it has in the unfused graph, and reuses a home at
// once. A value that does not escape may live in the arena instead. A small one does so whenever its home is
// reused, since that would cost a barrier. A large one does so only if fusion has made its lifetime overlap
// that of another value in the same bytes. Where that cannot be had, the group at fault is barred from
// fusion.
#include "compile/arena.h"
#include "compile/liveness.h"
#include "compile/passes.h"
#include "compile/range_tree.h"

// Fractions of the arena: the largest value that moves just to save a barrier, and all such that are alive.
// Of ARENA_BYTES they are 4 and 32 MiB.
#define SMALL_VALUE_SHARE 56
#define SMALL_VALUES_SHARE 7

struct assigner {
    struct plan *plan;
    const struct compile_options *options;
    struct liveness live;
    uint64_t *addresses;         // by window
    bool *leaves_home;           // by window; before a value is placed, whether it has to
    uint64_t *small_bytes_freed; // by step
    uint64_t small_bytes;
    struct range_tree homes;
    struct arena arena;
    // The arena's start is kept for the temporaries of one group at a time, so that those always fit.
    uint64_t reserved_head;
    bool is_aliased;
};

static void bar(struct assigner *assigner, struct node *root) {
    root->is_barred = assigner->is_aliased = true;
}

// Where a binding is if its storage stays at home.
static struct range at_home(const struct assigner *assigner, struct range range) {
    const struct storage *storage = window_storage(assigner->plan, window_of(range.address));
    return (struct range){storage->home + (range.address - storage->address), range.bytes};
}

// Whether, with both at home, a read in place meets the root's result element for element.
static bool coincides_with_result(const struct assigner *assigner, uint32_t step,
                                  const struct binding *read) {
    const struct bound_dispatch *dispatch = dispatch_at(assigner->plan, step);
    const struct range result = value_range(group_at(assigner->plan, step)->root->result),
                       home = at_home(assigner, read->range);
    bool coincides = false;
    for (const struct binding *write = dispatch->bindings;
         write < dispatch->bindings + dispatch->binding_count; write++) {
        coincides |= binding_writes(write) && range_contains(result, write->range) &&
                     (ranges_equal(home, at_home(assigner, result)) ||
                      ranges_equal(home, at_home(assigner, write->range)));
    }
    return read->access == ACCESS_READ_IN_PLACE && coincides;
}

// A fused group may not read a result that it elides, nor earlier contents of a storage that it overwrites.
static bool reads_lost_version(const struct assigner *assigner, uint32_t step, const struct binding *read) {
    const struct group *group = group_at(assigner->plan, step);
    const struct storage *storage = window_storage(assigner->plan, window_of(read->range.address));
    bool is_lost = storage->is_elided;
    const struct member *members = &assigner->plan->members[group->first_member];
    for (const struct member *member = members; member < members + group->member_count; member++) {
        const struct value *result = member->node->result;
        is_lost |= member->role == ROLE_WRITTEN && result->storage == storage &&
                   (storage->is_input || storage->uses->node != member->node) &&
                   ranges_overlap(value_range(result), read->range) &&
                   read->access != ACCESS_READ_OVERWRITTEN &&
                   !(member == members && coincides_with_result(assigner, step, read));
    }
    return is_lost;
}

static void check_versions(struct assigner *assigner) {
    for (uint32_t step = 1; step <= assigner->plan->step_count; step++) {
        const struct bound_dispatch *dispatch = dispatch_at(assigner->plan, step);
        for (int i = 0; i < dispatch->binding_count && group_at(assigner->plan, step)->rule; i++) {
            if (!binding_writes(&dispatch->bindings[i]) &&
                reads_lost_version(assigner, step, &dispatch->bindings[i])) {
                bar(assigner, group_at(assigner->plan, step)->root);
            }
        }
    }
}

static bool can_move(const struct plan *plan, size_t window) {
    const struct storage *storage = window_storage(plan, window);
    return !storage->escapes && storage->home % GPU_BUFFER_ALIGNMENT == 0;
}

// A value must leave if one that cannot is born in its home while it is alive. That is known only by looking
// ahead.
static void find_evictions(struct assigner *assigner) {
    for (size_t i = assigner->live.birth_count; i-- > 0;) {
        const size_t window = assigner->live.births[i];
        const struct lifetime *lifetime = &assigner->live.lifetimes[window];
        if (window_is_temporary(assigner->plan, window)) {
            continue;
        }
        const struct range home = storage_home(window_storage(assigner->plan, window));
        if (can_move(assigner->plan, window)) {
            assigner->leaves_home[window] =
                FOREVER - range_tree_max(&assigner->homes, home) <= lifetime->held_until;
        } else {
            range_tree_raise(&assigner->homes, home, FOREVER - lifetime->birth);
        }
    }
    range_tree_clear(&assigner->homes);
}

// The tree holds, for each byte, the value that keeps it longest.
static void settle_at_home(struct assigner *assigner, size_t window) {
    struct storage *storage = window_storage(assigner->plan, window);
    assigner->leaves_home[window] = false;
    range_tree_raise(&assigner->homes, storage_home(storage),
                     (uint64_t)assigner->live.lifetimes[window].held_until << 32 | window);
}

// A value at home that this one would overwrite too early if it were born at home too, or SIZE_MAX.
static size_t find_occupant(const struct assigner *assigner, size_t window) {
    const struct storage *storage = window_storage(assigner->plan, window);
    const uint32_t birth = assigner->live.lifetimes[window].birth;
    const uint64_t holder = range_tree_max(&assigner->homes, storage_home(storage));
    if (holder >> 32 >= birth) {
        return (uint32_t)holder;
    }
    const bool is_roots = group_at(assigner->plan, birth)->root->result->storage == storage;
    for (uint32_t step = birth, end = group_end(assigner->plan, birth); step < end; step++) {
        const struct bound_dispatch *dispatch = dispatch_at(assigner->plan, step);
        for (const struct binding *read = dispatch->bindings;
             read < dispatch->bindings + dispatch->binding_count; read++) {
            const size_t other = window_of(read->range.address);
            if (read->access == ACCESS_READ_IN_PLACE && other != window &&
                !window_is_temporary(assigner->plan, other) && !assigner->leaves_home[other] &&
                ranges_overlap(at_home(assigner, read->range), storage_home(storage)) &&
                !(is_roots && coincides_with_result(assigner, step, read))) {
                return other;
            }
        }
    }
    return SIZE_MAX;
}

// Bars the group that writes the storage at another moment than ggml expects, if there is one.
static bool bar_moved_write(struct assigner *assigner, size_t window) {
    const struct storage *storage = window_storage(assigner->plan, window);
    struct node *writer = storage->is_input ? NULL : storage->uses->node;
    const bool is_moved = writer && (assigner->live.lifetimes[window].is_merged || writer->root != writer);
    if (is_moved) {
        bar(assigner, writer->root);
    }
    return is_moved;
}

static bool move_to_arena(struct assigner *assigner, size_t window) {
    struct storage *storage = window_storage(assigner->plan, window);
    const struct lifetime *lifetime = &assigner->live.lifetimes[window];
    const uint64_t address = arena_allocate(&assigner->arena, round_up(storage->bytes, GPU_BUFFER_ALIGNMENT),
                                            lifetime->birth, lifetime->last_use);
    assigner->addresses[window] = address ? address : storage->home;
    assigner->leaves_home[window] = address != 0;
    return address != 0;
}

static bool moves_to_save_barriers(struct assigner *assigner, size_t window) {
    const struct storage *storage = window_storage(assigner->plan, window);
    const uint64_t arena_bytes = assigner->options->arena.bytes;
    if (!storage->is_reused || storage->bytes > arena_bytes / SMALL_VALUE_SHARE ||
        assigner->small_bytes > arena_bytes / SMALL_VALUES_SHARE || !move_to_arena(assigner, window)) {
        return false;
    }
    assigner->small_bytes += storage->bytes;
    assigner->small_bytes_freed[assigner->live.lifetimes[window].last_use] += storage->bytes;
    return true;
}

static void place_value(struct assigner *assigner, size_t window) {
    const bool is_evicted = assigner->leaves_home[window];
    const size_t occupant = find_occupant(assigner, window);
    if (can_move(assigner->plan, window) &&
        (is_evicted || occupant != SIZE_MAX ? move_to_arena(assigner, window)
                                            : moves_to_save_barriers(assigner, window))) {
        return;
    }
    settle_at_home(assigner, window);
    if (occupant != SIZE_MAX && !bar_moved_write(assigner, occupant) && !bar_moved_write(assigner, window)) {
        bar(assigner, group_at(assigner->plan, assigner->live.lifetimes[occupant].last_use)->root);
    }
}

static void place_temporary(struct assigner *assigner, size_t window) {
    const struct lifetime *lifetime = &assigner->live.lifetimes[window];
    if (move_to_arena(assigner, window)) {
        return;
    }
    if (group_at(assigner->plan, lifetime->last_use) != group_at(assigner->plan, lifetime->birth)) {
        bar(assigner, group_at(assigner->plan, lifetime->birth)->root);
    }
    assigner->addresses[window] = assigner->options->arena.address + assigner->reserved_head;
    assigner->reserved_head += round_up(window_storage(assigner->plan, window)->bytes, GPU_BUFFER_ALIGNMENT);
}

static void place_all(struct assigner *assigner) {
    const struct plan *plan = assigner->plan;
    for (size_t window = 0; window < plan->code.first_window; window++) {
        assigner->addresses[window] = window_storage(plan, window)->home;
        if (window_storage(plan, window)->is_input) {
            settle_at_home(assigner, window);
        }
    }
    for (size_t window = plan->code.first_window; window < plan_window_count(plan); window++) {
        assigner->addresses[window] = GPU_BUFFER_ALIGNMENT; // for those that no step uses
    }
    uint32_t step = 1;
    for (const size_t *window = assigner->live.births;
         window < assigner->live.births + assigner->live.birth_count; window++) {
        for (; step < assigner->live.lifetimes[*window].birth; step++) {
            assigner->small_bytes -= assigner->small_bytes_freed[step];
            assigner->reserved_head = group_at(assigner->plan, step) == group_at(assigner->plan, step + 1)
                                          ? assigner->reserved_head
                                          : 0;
        }
        if (window_is_temporary(plan, *window)) {
            place_temporary(assigner, *window);
        } else if (assigner->options->fuses) {
            place_value(assigner, *window);
        }
    }
}

static bool assigner_init(struct assigner *assigner) {
    const struct plan *plan = assigner->plan;
    const size_t windows = plan_window_count(plan) + 1;
    assigner->addresses = calloc(windows, sizeof *assigner->addresses);
    assigner->leaves_home = calloc(windows, sizeof *assigner->leaves_home);
    assigner->small_bytes_freed = calloc(plan->step_count + 1, sizeof *assigner->small_bytes_freed);
    if (!assigner->addresses || !assigner->leaves_home || !assigner->small_bytes_freed ||
        !liveness_init(&assigner->live, plan, !assigner->options->simplifies) ||
        !range_tree_init(&assigner->homes, plan->code.first_window)) {
        return false;
    }
    for (size_t window = 0; window < plan->code.first_window; window++) {
        range_tree_declare(&assigner->homes, storage_home(window_storage(plan, window)));
    }
    const struct range arena = assigner->options->arena;
    const uint64_t reserved = min_u64(assigner->live.most_temporary_bytes, arena.bytes);
    return range_tree_seal(&assigner->homes) &&
           arena_init(&assigner->arena, (struct range){arena.address + reserved, arena.bytes - reserved},
                      assigner->live.birth_count);
}

static void assigner_finish(struct assigner *assigner) {
    liveness_finish(&assigner->live);
    free(assigner->addresses);
    free(assigner->leaves_home);
    free(assigner->small_bytes_freed);
    range_tree_finish(&assigner->homes);
    arena_finish(&assigner->arena);
}

static enum assignment assign(struct assigner *assigner, struct error *error) {
    struct plan *plan = assigner->plan;
    if (assigner->live.most_temporary_bytes > assigner->options->arena.bytes) {
        plan->arena_bytes = assigner->live.most_temporary_bytes;
        error_set(error, "the graph needs %.1f MiB of scratch", (double)plan->arena_bytes / (double)MIB);
        return MEMORY_FAILED;
    }
    check_versions(assigner);
    find_evictions(assigner);
    place_all(assigner);
    if (assigner->is_aliased) {
        return MEMORY_ALIASED;
    }
    for (size_t window = 0; window < plan_window_count(plan); window++) {
        window_storage(plan, window)->address =
            assigner->addresses[plan->merged_into ? plan->merged_into[window] : window];
    }
    plan->arena_bytes = assigner->arena.high_water - assigner->options->arena.address;
    return MEMORY_ASSIGNED;
}

enum assignment pass_assign_memory(struct plan *plan, const struct compile_options *options,
                                   struct error *error) {
    struct assigner assigner = {plan, options};
    const enum assignment assignment = assigner_init(&assigner) ? assign(&assigner, error) : MEMORY_FAILED;
    if (assignment == MEMORY_FAILED) {
        error_set(error, "out of host memory");
    }
    assigner_finish(&assigner);
    return assignment;
}
