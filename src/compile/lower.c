// Runs the lowerings. Addresses sit in a kernel's arguments wherever its family has put them, so a plan gets
// its real ones by being lowered a second time.
#include "compile/passes.h"

static bool check_scratch(struct builder *builder) {
    return builder->scratch_bytes <= builder_scratch_limit(builder) ||
           builder_decline(builder, "it needs more than %.3g MiB of scratch",
                           (double)builder_scratch_limit(builder) / (double)MIB);
}

bool lower_node(struct builder *builder, struct node *node) {
    lowering *lower = table_find_op(node->op);
    if (!lower) {
        return builder_decline(builder, "the op is not implemented");
    }
    node->read = (struct node_marks){0};
    if (!builder_check_layouts(builder, node) || !lower(builder, node) || error_is_set(&builder->reason)) {
        return false;
    }
    builder->has_unknown_mode = !node_check_all_read(node, &builder->reason);
    return !builder->has_unknown_mode && check_scratch(builder);
}

bool lower_fusion(struct builder *builder, const struct fusion_rule *rule) {
    struct node *root = builder->match->members[0].node;
    root->read = (struct node_marks){0};
    return builder_check_layouts(builder, root) && rule->lower(builder, root) && match_finish(builder) &&
           check_scratch(builder);
}

static bool has_members(const struct match *match, const struct member *members, int count) {
    bool same = match->member_count == count;
    for (int i = 0; same && i < count; i++) {
        same = match->members[i].node == members[i].node && match->members[i].role == members[i].role;
    }
    return same;
}

static bool lower_group(struct plan *plan, const struct target *target, const struct group *group,
                        struct error *error) {
    struct builder builder = {target, &plan->code};
    bool ok = false;
    if (group->rule) {
        struct match match = {.members = {{group->root, ROLE_WRITTEN}},
                              .member_count = 1,
                              .answers = group->answers,
                              .is_settled = true};
        builder.match = &match;
        ok = (lower_fusion(&builder, group->rule) &&
              has_members(&match, &plan->members[group->first_member], group->member_count)) ||
             builder_decline(&builder, "%s does not match it a second time", group->rule->name);
    } else {
        ok = lower_node(&builder, group->root);
    }
    return ok || error_set(error, "%s '%s' is declined: %s", group->root->description, group->root->name,
                           builder.reason.text);
}

bool pass_lower(struct plan *plan, const struct target *target, struct error *error) {
    struct code *code = &plan->code;
    code->first_window = (size_t)plan->graph->storage_count;
    code->dispatch_count = code->temporary_count = code->temporaries_taken = 0;
    plan->step_count = 0;
    for (const struct group *group = plan->groups; group < plan->groups + plan->group_count; group++) {
        if (!lower_group(plan, target, group, error)) {
            return false;
        }
        while (plan->step_count < code->dispatch_count) {
            struct step *steps =
                array_make_room(plan->steps, plan->step_count, &plan->step_capacity, sizeof *steps);
            if (!steps) {
                return error_set(error, "out of host memory");
            }
            plan->steps = steps;
            steps[plan->step_count] = (struct step){plan->step_count, group};
            plan->step_count++;
        }
    }
    return true;
}

// All that memory was assigned by, and that may not depend on the addresses.
static uint64_t hash_shapes(const struct code *code) {
    uint64_t hash = hash_mix(hash_mix(0, code->dispatch_count), code->temporaries_taken);
    for (size_t i = 0; i < code->dispatch_count; i++) {
        const struct bound_dispatch *dispatch = &code->dispatches[i];
        hash = gpu_kernel_hash(hash_mix(hash, (uintptr_t)dispatch->launch.kernel.shader),
                               &dispatch->launch.kernel);
        for (int j = 0; j < dispatch->binding_count; j++) {
            hash = hash_mix(hash_mix(hash, dispatch->bindings[j].access), dispatch->bindings[j].range.bytes);
        }
    }
    return hash;
}

bool pass_bind_addresses(struct plan *plan, const struct target *target, struct error *error) {
    const uint64_t shapes = hash_shapes(&plan->code);
    plan->code.dispatch_count = plan->code.temporaries_taken = 0;
    bool ok = true;
    for (size_t i = 0; ok && i < plan->group_count; i++) {
        ok = lower_group(plan, target, &plan->groups[i], error);
    }
    return ok && (hash_shapes(&plan->code) == shapes ||
                  error_set(error, "a lowering gave other dispatches once it had its addresses"));
}
