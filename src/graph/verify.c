#include "graph/verify.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "reference/compare.h"

// The CPU rounds too: it narrows a product's activations to 8 bits, and sums attention in f16.
#define ALLOWANCE 10

// A node, or the nodes of a fusion in the graph's order.
struct group {
    const struct memory_map *map;
    const struct step *steps;
    size_t step_count, member_count;
    struct mirrored_node members[FUSION_MAX_NODES];
    void *before[FUSION_MAX_NODES]; // the bytes of each result; NULL for a member that is never written
    double tolerance, worst;
    const struct ggml_tensor *worst_node;
};

static bool add_member(struct group *group, const struct ggml_tensor *node, bool is_elided,
                       struct error *error) {
    const size_t index = group->member_count++;
    struct mirrored_node *mirror = &group->members[index];
    group->tolerance = fmax(group->tolerance, ALLOWANCE * compare_tolerance(node));
    if (!mirror_init(mirror, group->map, node, group->members, index, error)) {
        return false;
    }
    group->before[index] = is_elided ? NULL : mirror_copy_result(mirror, error);
    return is_elided || group->before[index];
}

// A fusion may send a part of a result elsewhere. What no step declares as written is taken from the CPU.
static void fill_unwritten(const struct group *group, const struct mirrored_node *member, char *actual) {
    const struct range whole = tensor_range(member->original);
    for (uint64_t at = 0; at < whole.bytes;) {
        uint64_t written_to = at, next_write = whole.bytes;
        for (size_t i = 0; i < group->step_count * DISPATCH_MAX_WRITES; i++) {
            const struct range write = group->steps[i / DISPATCH_MAX_WRITES].writes[i % DISPATCH_MAX_WRITES];
            if (ranges_overlap(write, (struct range){whole.address + at, 1})) {
                written_to = max_u64(written_to, write.address + write.bytes - whole.address);
            } else if (write.bytes && write.address > whole.address + at) {
                next_write = min_u64(next_write, write.address - whole.address);
            }
        }
        if (written_to == at) {
            memcpy(actual + at, (const char *)member->node.data + at, next_write - at);
        }
        at = written_to == at ? next_write : written_to;
    }
}

// The member whose bytes on the device are this one's result: itself, or the CONT that a sort writes straight
// to. member_count if there is none.
static size_t find_holder(const struct group *group, size_t index) {
    if (group->before[index]) {
        return index;
    }
    const struct ggml_tensor *node = &group->members[index].node;
    for (size_t i = index + 1; compare_is_sort(node) && i < group->member_count; i++) {
        const struct ggml_tensor *reader = &group->members[i].node;
        if (reader->op == GGML_OP_CONT && group->before[i] && reader->src[0]->data == node->data &&
            ggml_is_contiguous(reader->src[0]) && ggml_nbytes(reader) == ggml_nbytes(node)) {
            return i;
        }
    }
    return group->member_count;
}

// Ties, and the order of TOP_K, are open. So the members after a sort must read the columns that the device
// chose.
static void adopt_columns(const struct ggml_tensor *sort, const int32_t *chosen) {
    int32_t *columns = sort->data;
    for (size_t i = 0; i < ggml_nbytes(sort) / sizeof *columns; i++) {
        if (chosen[i] >= 0 && chosen[i] < sort->src[0]->ne[0]) {
            columns[i] = chosen[i];
        }
    }
}

static bool compare_member(struct group *group, size_t index, struct error *error) {
    const size_t holder = find_holder(group, index);
    if (holder == group->member_count) {
        return true;
    }
    const struct mirrored_node *member = &group->members[index];
    void *actual = mirror_download(group->map, group->members[holder].original, error);
    if (!actual) {
        return false;
    }
    if (group->member_count > 1 && holder == index) {
        fill_unwritten(group, member, actual);
    }
    const double distance = compare_error(&member->node, actual, group->before[holder]);
    if (compare_is_sort(&member->node)) {
        adopt_columns(&member->node, actual);
    }
    free(actual);
    if (distance > group->worst) {
        group->worst = distance;
        group->worst_node = member->original;
    }
    return !isnan(distance) || error_set(error, "out of host memory");
}

static void print_divergence(const struct verifier *verifier, const struct group *group) {
    char shape[TENSOR_TEXT_BYTES];
    (void)fprintf(stderr,
                  "scoria: verify: %s '%s' of graph %" PRIu64
                  " is the first to diverge from the CPU: NMSE %.3g, above %.3g\n",
                  tensor_op_name(group->worst_node), group->worst_node->name, verifier->graphs, group->worst,
                  group->tolerance);
    for (const struct mirrored_node *member = group->members; member < group->members + group->member_count;
         member++) {
        const struct ggml_tensor *node = member->original;
        (void)fprintf(stderr, "  %s '%s': %s", tensor_op_name(node), node->name, tensor_text(node, shape));
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            if (node->src[slot]) {
                (void)fprintf(stderr, "%s%s", slot ? ", " : " from ", tensor_text(node->src[slot], shape));
            }
        }
        (void)fputc('\n', stderr);
    }
}

static void tally(struct verifier *verifier, const struct group *group, const char *op) {
    const bool is_fused = group->member_count > 1, diverged = group->worst > group->tolerance;
    struct verified_kind *kind = verifier->kinds;
    while (kind < verifier->kinds + VERIFY_KINDS - 1 && kind->op &&
           (kind->op != op || kind->is_fused != is_fused)) {
        kind++;
    }
    *kind = (struct verified_kind){op, is_fused, kind->count + 1, kind->diverged + diverged,
                                   fmax(kind->worst, group->worst)};
    if (diverged && verifier->diverged++ == 0) {
        print_divergence(verifier, group);
    }
}

static bool verify_group(struct group *group, const struct plan *plan, int root, ggml_backend_t cpu,
                         struct error *error) {
    const struct graph *graph = group->map->graph;
    bool ok = true;
    for (int node = 0; ok && node < graph->node_count; node++) {
        if (node_runs(graph->nodes[node]) && (node == root || plan->assigned[node].root == root)) {
            ok = add_member(group, graph->nodes[node], plan->assigned[node].is_elided, error);
        }
    }
    ok = ok && steps_run(group->map->device, group->steps, group->step_count, error);
    for (size_t i = 0; ok && i < group->member_count; i++) {
        ok = cpu_compute(cpu, &group->members[i].node, error) && compare_member(group, i, error);
    }
    for (size_t i = 0; i < group->member_count; i++) {
        mirror_finish(&group->members[i]);
        free(group->before[i]);
    }
    return ok;
}

bool verify_run(struct verifier *verifier, const struct plan *plan, const struct memory_map *map,
                ggml_backend_t cpu, struct error *error) {
    struct group *group = malloc(sizeof *group);
    if (!group) {
        return error_set(error, "out of host memory");
    }
    verifier->graphs++;
    const struct step *step = plan->steps;
    bool ok = true;
    for (int root = 0; ok && root < map->graph->node_count; root++) {
        const struct ggml_tensor *node = map->graph->nodes[root];
        if (node_runs(node) && (plan->assigned[root].root < 0 || plan->assigned[root].root == root)) {
            *group = (struct group){.map = map, .steps = step, .worst_node = node};
            for (; step < plan->steps + plan->step_count && step->node == node; step++) {
                group->step_count++;
            }
            ok = verify_group(group, plan, root, cpu, error);
            tally(verifier, group, tensor_op_name(node));
        }
    }
    free(group);
    return ok;
}

void verify_print_table(const struct verifier *verifier) {
    if (verifier->graphs == 0) {
        return;
    }
    (void)fprintf(stderr,
                  "scoria: verify: %" PRIu64 " results diverged in %" PRIu64 " graphs\n"
                  "   count  diverged  worst NMSE  op\n",
                  verifier->diverged, verifier->graphs);
    for (const struct verified_kind *kind = verifier->kinds;
         kind < verifier->kinds + VERIFY_KINDS && kind->op; kind++) {
        (void)fprintf(stderr, "%8" PRIu64 " %9" PRIu64 " %11.2g  %s%s\n", kind->count, kind->diverged,
                      kind->worst, kind->op, kind->is_fused ? ", fused" : "");
    }
}
