#include "debug/dump.h"

#include <inttypes.h>

static const struct member *members_of(const struct plan *plan, const struct group *group) {
    return &plan->members[group->first_member];
}

// Names come from the model's file, so a control character must not reach the terminal or split a line.
static void print_name(FILE *file, const char *name) {
    (void)fputs(" '", file);
    for (; *name; name++) {
        (void)fputc((unsigned char)*name < ' ' ? '?' : *name, file);
    }
    (void)fputc('\'', file);
}

// The root comes first. A node that is only recomputed, and so may have a dispatch of its own too, is in
// brackets.
static void print_ops(FILE *file, const struct plan *plan, const struct group *group) {
    const struct member *members = members_of(plan, group);
    for (int i = 0; i < group->member_count; i++) {
        (void)fprintf(file, members[i].role == ROLE_RECOMPUTED ? "%s(%s)" : "%s%s", i ? "+" : "",
                      members[i].node->description);
    }
}

static bool holds(const struct value *value, struct range range) {
    return value && !value->storage->is_elided && ranges_overlap(value_range(value), range);
}

// The tensor that a binding lies in, among the group's results and sources. NULL for a temporary.
static const char *name_of(const struct plan *plan, const struct group *group,
                           const struct binding *binding) {
    const struct member *members = members_of(plan, group);
    const char *result = NULL, *source = NULL;
    for (const struct member *member = members; member < members + group->member_count; member++) {
        const struct node *node = member->node;
        result = member->role == ROLE_WRITTEN && holds(node->result, binding->range) ? node->name : result;
        for (int slot = 0; slot < NODE_SOURCES; slot++) {
            source = holds(node->sources[slot], binding->range) ? node->tensor->src[slot]->name : source;
        }
    }
    return binding_writes(binding) || !source ? result : source;
}

static const char *verb_of(const struct binding *binding) {
    return !binding_writes(binding) ? "reads" : binding_reads(binding) ? "updates" : "writes";
}

static void print_binding(FILE *file, const struct binding *binding, const char *name, struct range arena) {
    const struct range range = binding->range;
    const bool is_in_arena = range_contains(arena, range);
    (void)fprintf(file, "        %-7s %10" PRIu64 " B at %s0x%" PRIx64, verb_of(binding), range.bytes,
                  is_in_arena ? "arena+" : "", range.address - (is_in_arena ? arena.address : 0));
    if (name) {
        print_name(file, name);
    }
    (void)fputc('\n', file);
}

void dump_plan(FILE *file, const struct plan *plan, struct range arena) {
    (void)fprintf(file, "plan of %d nodes: %zu dispatches, %" PRIu32 " levels, %.1f MiB of the arena\n",
                  plan->graph->node_count, plan->step_count, plan->level_count,
                  (double)plan->arena_bytes / (double)MIB);
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const struct bound_dispatch *dispatch = step_dispatch(plan, step);
        const struct gpu_launch *launch = &dispatch->launch;
        (void)fprintf(file, "%5" PRIu32 " %s %" PRIu32 "x%" PRIu32 "x%" PRIu32 " ", step->level,
                      gpu_kernel_name(&launch->kernel), launch->grid[0], launch->grid[1], launch->grid[2]);
        print_ops(file, plan, step->group);
        print_name(file, step->group->root->name);
        (void)fputc('\n', file);
        for (int i = 0; i < dispatch->binding_count; i++) {
            print_binding(file, &dispatch->bindings[i], name_of(plan, step->group, &dispatch->bindings[i]),
                          arena);
        }
    }
}

static void write_ops(struct json *json, const char *key, const struct plan *plan, const struct group *group,
                      bool are_recomputed) {
    const struct member *members = members_of(plan, group);
    json_open(json, key, '[');
    for (int i = 0; i < group->member_count; i++) {
        if ((members[i].role == ROLE_RECOMPUTED) == are_recomputed) {
            json_string(json, NULL, members[i].node->description);
        }
    }
    json_close(json, ']');
}

static void write_binding(struct json *json, const struct binding *binding, const char *name,
                          struct range arena) {
    const bool is_in_arena = range_contains(arena, binding->range);
    json_open(json, NULL, '{');
    json_string(json, "access", verb_of(binding));
    json_integer(json, "bytes", binding->range.bytes);
    json_bool(json, "arena", is_in_arena);
    json_integer(json, "address", binding->range.address - (is_in_arena ? arena.address : 0));
    json_string(json, "name", name ? name : "");
    json_close(json, '}');
}

static void write_step(struct json *json, const struct plan *plan, const struct step *step,
                       struct range arena) {
    const struct bound_dispatch *dispatch = step_dispatch(plan, step);
    json_open(json, NULL, '{');
    json_integer(json, "level", step->level);
    json_string(json, "kernel", gpu_kernel_name(&dispatch->launch.kernel));
    json_open(json, "grid", '[');
    for (size_t axis = 0; axis < COUNT_OF(dispatch->launch.grid); axis++) {
        json_integer(json, NULL, dispatch->launch.grid[axis]);
    }
    json_close(json, ']');
    write_ops(json, "ops", plan, step->group, false);
    write_ops(json, "recomputed", plan, step->group, true);
    json_string(json, "name", step->group->root->name);
    json_open(json, "operands", '[');
    for (int i = 0; i < dispatch->binding_count; i++) {
        write_binding(json, &dispatch->bindings[i], name_of(plan, step->group, &dispatch->bindings[i]),
                      arena);
    }
    json_close(json, ']');
    json_close(json, '}');
}

void dump_plan_as_json(struct json *json, const struct plan *plan, struct range arena) {
    json_open(json, NULL, '{');
    json_integer(json, "nodes", (uint64_t)plan->graph->node_count);
    json_integer(json, "levels", plan->level_count);
    json_integer(json, "arena_bytes", plan->arena_bytes);
    json_open(json, "dispatches", '[');
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        write_step(json, plan, step, arena);
    }
    json_close(json, ']');
    json_close(json, '}');
}
