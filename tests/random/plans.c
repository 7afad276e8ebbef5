#include "random/plans.h"

#include <stdio.h>

#include "compile/passes.h"
#include "plugin/plugin.h"
#include "runtime/executor.h"
#include "support/backends.h"
#include "support/test.h"

#define MAX_RULES 256

// The optional parts of the rules. Some group of the rule must have each of the ops; one in brackets is
// recomputed.
static const struct part {
    lowering *rule;
    const char *ops[8];
} parts[] = {
    {fuse_norm, {"RMS_NORM", "NORM", "MUL", "ADD", "SCALE", "SILU"}},
    {fuse_rope, {"RMS_NORM", "MUL", "SCALE", "SET_ROWS"}},
    {fuse_ssm_conv, {"CONCAT", "CPY", "ADD"}},
    {fuse_attention, {"SET_ROWS", "ROPE", "RMS_NORM", "MUL", "SCALE", "ROPE_BACK"}},
    {fuse_ssm_step, {"CONT", "SWIGLU", "(SSM_CONV)"}},
    {fuse_gated_matmul, {"MUL_MAT", "MUL_MAT_ID", "ADD_ID", "(RMS_NORM)", "(ARGSORT)"}},
    {fuse_delta_net, {"RMS_NORM", "SOFTPLUS", "CPY", "GET_ROWS", "(SSM_CONV)"}},
    {fuse_matmul, {"(RMS_NORM)", "(MUL)", "(SILU)", "(ADD)", "(ARGSORT)", "(SOFT_MAX)"}},
    {fuse_matmul, {"MUL_MAT_ID", "SWIGLU", "SILU", "ADD", "ADD_ID", "MUL"}},
    {fuse_moe_combine, {"MUL_MAT_ID", "SWIGLU", "SIGMOID", "ADD_ID"}},
    {fuse_router, {"SOFT_MAX", "SIGMOID", "SQRT", "ADD", "DIV", "CLAMP", "SCALE"}},
    {fuse_hyper_site, {"DSV4_HC_POST"}},
    {fuse_hyper_head, {"DSV4_HC_POST"}},
    {fuse_matmul, {"(NORM)"}},
    {fuse_convolution, {"CONV_2D", "IM2COL", "CONT", "ADD"}},
    {fuse_gather, {"SCALE"}},
    {fuse_compressor, {"CONCAT"}},
};

static bool rule_was_used[MAX_RULES], part_was_used[COUNT_OF(parts)][COUNT_OF(parts->ops)];
static bool has_had_pieces, has_barred_a_fusion;
static enum fault planted;

void plans_plant(enum fault fault) {
    replay_clear(&backend_executor(scoria_backend())->recordings);
    planted = fault;
}

static void note_member(const struct fusion_rule *rule, const struct member *member) {
    char op[64];
    (void)snprintf(op, sizeof op, member->role == ROLE_RECOMPUTED ? "(%s)" : "%s", member->node->description);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (size_t j = 0; parts[i].rule == rule->lower && parts[i].ops[j]; j++) {
            part_was_used[i][j] |= strcmp(parts[i].ops[j], op) == 0;
        }
    }
}

static void note_step(const struct plan *plan, const struct step *step) {
    const struct group *group = step->group;
    has_barred_a_fusion |= group->root->is_barred;
    for (const struct step *earlier = plan->steps; earlier < step; earlier++) {
        has_had_pieces |= earlier->group == group && step_dispatch(plan, earlier)->launch.kernel.shader ==
                                                         step_dispatch(plan, step)->launch.kernel.shader;
    }
    if (!group->rule) {
        return;
    }
    for (size_t i = 0; table_fusions[i].lower; i++) { // a rule has an entry for each op that may be its root
        assert_true(i < MAX_RULES);
        rule_was_used[i] |= table_fusions[i].lower == group->rule->lower;
    }
    for (int i = 0; i < group->member_count; i++) {
        note_member(group->rule, &plan->members[group->first_member + i]);
    }
}

void assert_every_rule_was_used(void) {
    int missed = 0;
    for (const struct fusion_rule *rule = table_fusions; rule->lower; rule++) {
        if (!rule_was_used[rule - table_fusions]) {
            print_error("no plan has %s\n", rule->name);
            missed++;
        }
    }
    assert_int_equal(missed, 0);
}

void assert_every_optional_part_was_used(void) {
    int missed = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        for (size_t j = 0; parts[i].ops[j]; j++) {
            if (!part_was_used[i][j]) {
                print_error("no plan has the %s of row %zu of the optional parts\n", parts[i].ops[j], i + 1);
                missed++;
            }
        }
    }
    assert_int_equal(missed, 0);
}

void assert_memory_ran_short(void) {
    assert_true(has_had_pieces);
    assert_true(has_barred_a_fusion);
}

// A software driver runs dispatches one after another, and in the graph's order it would need no barrier.
static void reverse_levels(struct plan *plan) {
    for (size_t first = 0, end = 0; first < plan->step_count; first = end) {
        while (end < plan->step_count && plan->steps[end].level == plan->steps[first].level) {
            end++;
        }
        for (size_t low = first, high = end - 1; low < high; low++, high--) {
            const struct step step = plan->steps[low];
            plan->steps[low] = plan->steps[high];
            plan->steps[high] = step;
        }
    }
}

static void drop_barrier(struct plan *plan) {
    if (plan->level_count > 1) {
        const uint32_t middle = plan->level_count-- / 2;
        for (size_t i = 0; i < plan->step_count; i++) {
            plan->steps[i].level -= plan->steps[i].level >= middle;
        }
    }
}

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
bool __real_pass_fuse(struct plan *plan, const struct target *target, bool fuses);
enum assignment __real_pass_assign_memory(struct plan *plan, const struct compile_options *options,
                                          struct error *error);
bool __real_pass_schedule(struct plan *plan, bool reorders);

bool __wrap_pass_fuse(struct plan *plan, const struct target *target, bool fuses) {
    struct storage *storages = plan->graph->storages;
    const size_t count = (size_t)plan->graph->storage_count;
    int *write_counts = calloc(count + 1, sizeof *write_counts);
    assert_non_null(write_counts);
    for (size_t i = 0; i < count; i++) {
        struct storage *storage = &storages[i];
        write_counts[i] = storage->write_count;
        if (planted == IGNORED_OUTSIDE_READER && !storage->is_input &&
            storage->use_count > storage->write_count) {
            storage->escapes = false;
        }
        if (planted == IGNORED_WRITE && storage->write_count > 1) {
            storage->write_count = 1;
        }
    }
    const bool ok = __real_pass_fuse(plan, target, fuses);
    for (size_t i = 0; i < count; i++) {
        storages[i].write_count = write_counts[i];
    }
    free(write_counts);
    return ok;
}

enum assignment __wrap_pass_assign_memory(struct plan *plan, const struct compile_options *options,
                                          struct error *error) {
    const enum assignment assignment = __real_pass_assign_memory(plan, options, error);
    bool plants = planted == UNNOTICED_OVERLAP;
    for (int i = 0; i < plan->graph->node_count; i++) {
        plants &= plan->graph->nodes[i].op != OP_MUL_MAT_ID; // spoiled ids would stop the device
    }
    for (int i = 0; plants && assignment == MEMORY_ASSIGNED && i < plan->graph->storage_count; i++) {
        plan->graph->storages[i].address =
            window_storage(plan, plan->merged_into ? plan->merged_into[i] : (size_t)i)->home;
    }
    return assignment;
}

// This is the last pass. The audit reverses each level itself.
bool __wrap_pass_schedule(struct plan *plan, bool reorders) {
    if (!__real_pass_schedule(plan, reorders)) {
        return false;
    }
    for (size_t i = 0; i < plan->step_count; i++) {
        note_step(plan, &plan->steps[i]);
    }
    if (planted == MISSING_BARRIER) {
        drop_barrier(plan);
    }
    if (!gpu_device_settings(scoria_gpu())->audit) {
        reverse_levels(plan);
    }
    return true;
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
