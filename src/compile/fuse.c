// Matches the fusion rules backwards through the graph, so that the longest chain of producers is claimed
// first. kernel/match.c decides what is legal.
#include "compile/passes.h"

static void forget_groups(struct graph *graph) {
    for (struct node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        node->root = NULL;
        node->last_read = node->index;
    }
    for (int i = 0; i < graph->storage_count; i++) {
        graph->storages[i].address =
            window_address((size_t)i) + graph->storages[i].home % GPU_BUFFER_ALIGNMENT;
        graph->storages[i].is_elided = graph->storages[i].is_needed = false;
    }
}

static void start_match(struct match *match, struct node *root) {
    match->members[0] = (struct member){root, ROLE_WRITTEN};
    match->member_count = 1;
    match->answers = (struct answers){0};
    match->answer_count = 0;
}

// The first rule that applies, or NULL. `match` then holds its group, or the root alone.
static const struct fusion_rule *match_rules(const struct target *dry_target, struct match *match) {
    struct node *root = match->members[0].node;
    for (const struct fusion_rule *rule = table_fusions; rule->lower && !root->is_barred; rule++) {
        if (rule->root == root->op) {
            if (lower_fusion(&(struct builder){dry_target, .match = match}, rule)) {
                return rule;
            }
            start_match(match, root);
        }
    }
    return NULL;
}

static bool is_recomputed(const struct match *match, const struct node *node) {
    bool found = false;
    for (int i = 0; i < match->member_count; i++) {
        found |= match->members[i].node == node && match->members[i].role == ROLE_RECOMPUTED;
    }
    return found;
}

// Records the member's role where the groups that are matched later will see it.
static void enrol(const struct match *match, const struct member *member) {
    struct node *node = member->node, *root = match->members[0].node;
    node->last_read = node->last_read > root->index ? node->last_read : root->index;
    if (member->role != ROLE_RECOMPUTED) {
        node->root = root;
        node->result->storage->is_elided = member->role == ROLE_ELIDED;
        return;
    }
    for (int slot = 0; slot < NODE_SOURCES; slot++) {
        const struct value *source = node->sources[slot];
        if (source && !is_recomputed(match, source->producer)) {
            source->storage->is_needed = true;
        }
    }
}

static bool add_group(struct plan *plan, const struct fusion_rule *rule, const struct match *match) {
    plan->groups[plan->group_count++] =
        (struct group){match->members[0].node, rule, plan->member_count, match->member_count, match->answers};
    for (int i = 0; i < match->member_count; i++) {
        struct member *members =
            array_make_room(plan->members, plan->member_count, &plan->member_capacity, sizeof *members);
        if (!members) {
            return false;
        }
        plan->members = members;
        members[plan->member_count++] = match->members[i];
        enrol(match, &match->members[i]);
    }
    return true;
}

static int by_root(const void *a, const void *b) {
    return ((const struct group *)a)->root->index - ((const struct group *)b)->root->index;
}

bool pass_fuse(struct plan *plan, const struct target *target, bool fuses) {
    struct graph *graph = plan->graph;
    const struct target dry_target = {
        .caps = target->caps, .scratch_limit = target->scratch_limit, .denylist = target->denylist};
    struct match match = {0};
    forget_groups(graph);
    plan->groups = malloc(((size_t)graph->node_count + 1) * sizeof *plan->groups);
    bool ok = plan->groups != NULL;
    // A node that no rule is rooted at stays free for an earlier root to take, until the second turn.
    for (int turn = fuses ? 0 : 1; turn < 2; turn++) {
        for (int i = graph->node_count - 1; ok && i >= 0; i--) {
            if (!graph->nodes[i].root) {
                start_match(&match, &graph->nodes[i]);
                const struct fusion_rule *rule = turn == 0 ? match_rules(&dry_target, &match) : NULL;
                ok = (turn == 0 && !rule) || add_group(plan, rule, &match);
            }
        }
    }
    if (ok) {
        qsort(plan->groups, plan->group_count, sizeof *plan->groups, by_root);
    }
    return ok;
}
