#include "graph/verify.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "cases/compare.h"
#include "cases/float64.h"
#include "cases/rounding.h"

struct member {
    void *before, *actual; // the device's bytes before and after the run; NULL for a result never written
    double tolerance;      // the widest so far in the group, since it inherits the errors of those before it
    double error;          // the NMSE from the latest reference
    bool is_off;
};

// A node, or the nodes of a fusion in the graph's order.
struct group {
    const struct memory_map *map;
    const struct step *steps;
    size_t step_count, member_count;
    struct mirrored_node mirrors[FUSION_MAX_NODES];
    struct member members[FUSION_MAX_NODES];
    bool is_disputed;
};

typedef bool compute_function(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error);

static bool add_member(struct group *group, const struct ggml_tensor *node, bool is_elided,
                       struct error *error) {
    const size_t index = group->member_count++;
    struct member *member = &group->members[index];
    member->tolerance = fmax(index ? member[-1].tolerance : 0, compare_tolerance(node));
    if (!mirror_init(&group->mirrors[index], group->map, node, group->mirrors, index, error)) {
        return false;
    }
    member->before = is_elided ? NULL : mirror_copy_result(&group->mirrors[index], error);
    return is_elided || member->before;
}

// A fusion may send a part of a result elsewhere. What no step declares as written is the reference's.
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
    if (group->members[index].before) {
        return index;
    }
    const struct ggml_tensor *node = &group->mirrors[index].node;
    for (size_t i = index + 1; compare_is_sort(node) && i < group->member_count; i++) {
        const struct ggml_tensor *reader = &group->mirrors[i].node;
        if (reader->op == GGML_OP_CONT && group->members[i].before && reader->src[0]->data == node->data &&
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
    const struct mirrored_node *mirror = &group->mirrors[index];
    void *actual = group->members[holder].actual;
    if (group->member_count > 1 && holder == index) {
        fill_unwritten(group, mirror, actual);
    }
    struct member *member = &group->members[index];
    member->error = compare_error(&mirror->node, actual, group->members[holder].before);
    member->is_off = member->error > member->tolerance;
    if (compare_is_sort(&mirror->node)) {
        adopt_columns(&mirror->node, actual);
    }
    return !isnan(member->error) || error_set(error, "out of host memory");
}

// Each member reads what `compute` made of those before it.
static bool compare_members(struct group *group, compute_function *compute, ggml_backend_t cpu,
                            struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < group->member_count; i++) {
        ok = compute(cpu, &group->mirrors[i].node, error) && compare_member(group, i, error);
    }
    return ok;
}

// member_count if there is none.
static size_t first_off(const struct group *group) {
    size_t index = 0;
    while (index < group->member_count && !group->members[index].is_off) {
        index++;
    }
    return index;
}

// A NaN of the CPU's agrees with anything, and may come only from its f16 overflowing.
static bool cpu_has_nan(const struct group *group) {
    bool found = false;
    for (size_t index = 0; index < group->member_count; index++) {
        const struct ggml_tensor *node = &group->mirrors[index].node;
        const int64_t count = float64_covers(node) ? ggml_nelements(node) : 0;
        for (int64_t i = 0; i < count; i++) {
            found |= isnan(((const float *)node->data)[i]) != 0;
        }
    }
    return found;
}

// A sort's verdict stands: it has taken the device's columns by now, and near ties are within its tolerance.
static bool excuse_rounding(struct group *group, ggml_backend_t cpu, struct error *error) {
    struct rounded_result results[FUSION_MAX_NODES];
    for (size_t i = 0; i < group->member_count; i++) {
        const struct member *member = &group->members[i];
        struct ggml_tensor *node = &group->mirrors[i].node;
        const bool is_open = member->is_off && !compare_is_sort(node);
        results[i] =
            (struct rounded_result){node, is_open ? member->actual : NULL, member->before, member->tolerance};
    }
    const bool ok = rounding_find_wrong(cpu, results, group->member_count, error);
    for (size_t i = 0; ok && i < group->member_count; i++) {
        if (results[i].actual) {
            group->members[i].is_off = results[i].is_wrong;
        }
    }
    return ok;
}

// The CPU is quick, but it rounds more than the device does. So it can clear a result, and never blames one.
static bool judge(struct group *group, ggml_backend_t cpu, struct error *error) {
    if (!compare_members(group, cpu_compute, cpu, error)) {
        return false;
    }
    group->is_disputed = first_off(group) < group->member_count || cpu_has_nan(group);
    return !group->is_disputed ||
           (compare_members(group, reference_compute, cpu, error) && excuse_rounding(group, cpu, error));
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
        struct member *member = &group->members[i];
        member->actual =
            member->before ? mirror_download(group->map, group->mirrors[i].original, error) : NULL;
        ok = !member->before || member->actual;
    }
    ok = ok && judge(group, cpu, error);
    for (size_t i = 0; i < group->member_count; i++) {
        mirror_finish(&group->mirrors[i]);
        free(group->members[i].before);
        free(group->members[i].actual);
    }
    return ok;
}

static void tally(struct verifier *verifier, const struct group *group, const char *op) {
    const bool is_fused = group->member_count > 1, diverged = first_off(group) < group->member_count;
    struct verified_kind *kind = verifier->kinds;
    while (kind < verifier->kinds + VERIFY_KINDS - 1 && kind->op &&
           (kind->op != op || kind->is_fused != is_fused)) {
        kind++;
    }
    *kind = (struct verified_kind){op, is_fused, kind->count + 1, kind->diverged + diverged, kind->worst};
    for (size_t i = 0; i < group->member_count; i++) {
        kind->worst = fmax(kind->worst, group->members[i].error);
    }
    verifier->disputed += group->is_disputed;
    verifier->diverged += diverged;
}

static void print_nodes(const struct group *group) {
    char shape[TENSOR_TEXT_BYTES];
    for (size_t i = 0; i < group->member_count; i++) {
        const struct ggml_tensor *node = group->mirrors[i].original;
        (void)fprintf(stderr, "  %s '%s': %s", tensor_op_name(node), node->name, tensor_text(node, shape));
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            if (node->src[slot]) {
                (void)fprintf(stderr, "%s%s", slot ? ", " : " from ", tensor_text(node->src[slot], shape));
            }
        }
        (void)fputc('\n', stderr);
    }
}

// The process may stop before the stream is freed, so the table is printed now.
static bool report_divergence(struct verifier *verifier, const struct group *group, struct error *error) {
    const size_t index = first_off(group);
    const struct ggml_tensor *node = &group->mirrors[index].node;
    error_set(error,
              "verify: %s '%s' of graph %" PRIu64
              " diverges from the reference by more than rounding explains: NMSE %.3g, above %.0e",
              tensor_op_name(node), node->name, verifier->graphs, group->members[index].error,
              group->members[index].tolerance);
    (void)fprintf(stderr, "scoria: %s\n", error->text);
    print_nodes(group);
    verify_print_table(verifier);
    *verifier = (struct verifier){0};
    return false;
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
            *group = (struct group){.map = map, .steps = step};
            for (; step < plan->steps + plan->step_count && step->node == node; step++) {
                group->step_count++;
            }
            ok = verify_group(group, plan, root, cpu, error);
            tally(verifier, group, tensor_op_name(node));
            ok = ok && (verifier->diverged == 0 || report_divergence(verifier, group, error));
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
                  "scoria: verify: the CPU disagreed with %" PRIu64
                  " results, so the reference decided them\n"
                  "   count  diverged  worst NMSE  op\n",
                  verifier->diverged, verifier->graphs, verifier->disputed);
    for (const struct verified_kind *kind = verifier->kinds;
         kind < verifier->kinds + VERIFY_KINDS && kind->op; kind++) {
        (void)fprintf(stderr, "%8" PRIu64 " %9" PRIu64 " %11.2g  %s%s\n", kind->count, kind->diverged,
                      kind->worst, kind->op, kind->is_fused ? ", fused" : "");
    }
}
