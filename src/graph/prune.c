#include "graph/prune.h"

static bool writes_only_its_node(const struct step *step) {
    const struct range node = tensor_range(step->node);
    for (const struct range *write = step->writes; write < step->writes + DISPATCH_MAX_WRITES; write++) {
        if (write->bytes && (write->address != node.address || write->bytes != node.bytes)) {
            return false;
        }
    }
    return true;
}

static bool reads(const struct step *step, struct range range) {
    bool found = false;
    for (size_t i = 0; i < DISPATCH_MAX_READS; i++) {
        found |= ranges_overlap(step->reads[i], range);
    }
    return found;
}

// The last node at whose place any of these is computed.
static int last_place(const struct fuser *fuser, int first, int last) {
    int place = last;
    for (int node = first; node <= last; node++) {
        place = fuser->assigned[node].root > place ? fuser->assigned[node].root : place;
    }
    return place;
}

static bool is_needed(const struct plan *plan, const struct fuser *fuser, const struct step *step) {
    const int node = flow_index_of(&fuser->flow, step->node);
    const int last_use = plan->relocation.last_uses[node];
    if (last_use < 0 || !writes_only_its_node(step)) {
        return true;
    }
    const int end = last_place(fuser, node, last_use);
    for (const struct step *later = step + 1;
         later < plan->steps + plan->step_count && flow_index_of(&fuser->flow, later->node) <= end; later++) {
        if (reads(later, tensor_range(step->node))) {
            return true;
        }
    }
    return false;
}

void prune_steps(struct plan *plan, const struct fuser *fuser) {
    if (!plan->relocation.last_uses) {
        return;
    }
    size_t kept = 0;
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (is_needed(plan, fuser, step)) {
            plan->steps[kept++] = *step;
        }
    }
    plan->step_count = kept;
}
