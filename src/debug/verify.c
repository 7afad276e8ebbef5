#include "debug/verify.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "cases/compare.h"
#include "cases/float64.h"
#include "cases/rounding.h"
#include "debug/mirror.h"

struct verdict {
    const struct node *node;
    void *before, *actual; // the device's bytes before and after the run; NULL for a result never written
    double tolerance;      // the widest so far in the group, since it inherits the errors of those before it
    double error;          // the NMSE from the latest reference
    bool is_off;
};

// A group's nodes in the graph's order, without those that it recomputes.
struct comparison {
    const struct executor *executor;
    const struct plan *plan;
    size_t first_step, step_count, member_count;
    struct mirrored_node mirrors[GROUP_MAX_MEMBERS];
    struct verdict members[GROUP_MAX_MEMBERS];
    bool is_disputed;
};

typedef bool compute_function(ggml_backend_t cpu, struct ggml_tensor *node, struct error *error);

static bool add_member(struct comparison *group, const struct node *node, bool is_elided,
                       struct error *error) {
    const size_t index = group->member_count++;
    struct verdict *member = &group->members[index];
    member->node = node;
    member->tolerance = fmax(index ? member[-1].tolerance : 0, compare_tolerance(node->tensor));
    if (!mirror_init(&group->mirrors[index], group->executor, node, group->mirrors, index, error)) {
        return false;
    }
    member->before = is_elided ? NULL : mirror_copy_result(&group->mirrors[index], error);
    return is_elided || member->before;
}

// A fusion may send a part of a result elsewhere. What no step declares as written is the reference's.
static void fill_unwritten(const struct comparison *group, const struct mirrored_node *member, char *actual) {
    const struct range whole = value_range(member->original->result);
    for (uint64_t at = 0; at < whole.bytes;) {
        uint64_t written_to = at, next_write = whole.bytes;
        for (size_t i = 0; i < group->step_count * DISPATCH_MAX_BINDINGS; i++) {
            const struct step *step = &group->plan->steps[group->first_step + i / DISPATCH_MAX_BINDINGS];
            const struct binding *binding =
                &step_dispatch(group->plan, step)->bindings[i % DISPATCH_MAX_BINDINGS];
            const struct range write = binding_writes(binding) ? binding->range : (struct range){0};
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

static bool compare_member(struct comparison *group, size_t index, struct error *error) {
    struct verdict *member = &group->members[index];
    if (!member->before) {
        return true;
    }
    const struct mirrored_node *mirror = &group->mirrors[index];
    void *actual = member->actual;
    if (group->member_count > 1) {
        fill_unwritten(group, mirror, actual);
    }
    member->error = compare_error(&mirror->node, actual, member->before);
    member->is_off = member->error > member->tolerance;
    if (compare_is_sort(&mirror->node)) {
        compare_adopt_columns(&mirror->node, actual);
    }
    return !isnan(member->error) || error_set(error, "out of host memory");
}

// Each member reads what `compute` made of those before it.
static bool compare_members(struct comparison *group, compute_function *compute, ggml_backend_t cpu,
                            struct error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < group->member_count; i++) {
        ok = compute(cpu, &group->mirrors[i].node, error) && compare_member(group, i, error);
    }
    return ok;
}

// member_count if there is none.
static size_t first_off(const struct comparison *group) {
    size_t index = 0;
    while (index < group->member_count && !group->members[index].is_off) {
        index++;
    }
    return index;
}

// A NaN of the CPU's agrees with anything, and may come only from its f16 overflowing.
static bool cpu_has_nan(const struct comparison *group) {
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
static bool excuse_rounding(struct comparison *group, ggml_backend_t cpu, struct error *error) {
    struct rounded_result results[GROUP_MAX_MEMBERS];
    for (size_t i = 0; i < group->member_count; i++) {
        const struct verdict *member = &group->members[i];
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
static bool judge(struct comparison *group, ggml_backend_t cpu, struct error *error) {
    if (!compare_members(group, cpu_compute, cpu, error)) {
        return false;
    }
    group->is_disputed = first_off(group) < group->member_count || cpu_has_nan(group);
    return !group->is_disputed ||
           (compare_members(group, reference_compute, cpu, error) && excuse_rounding(group, cpu, error));
}

static int by_node(const void *a, const void *b) {
    return ((const struct member *)a)->node->index - ((const struct member *)b)->node->index;
}

static bool verify_group(struct comparison *group, const struct group *lowered, ggml_backend_t cpu,
                         struct error *error) {
    struct member members[GROUP_MAX_MEMBERS];
    memcpy(members, &group->plan->members[lowered->first_member], lowered->member_count * sizeof *members);
    qsort(members, lowered->member_count, sizeof *members, by_node);
    bool ok = true;
    for (const struct member *member = members; ok && member < members + lowered->member_count; member++) {
        ok = member->role == ROLE_RECOMPUTED ||
             add_member(group, member->node, member->role == ROLE_ELIDED, error);
    }
    ok = ok && executor_run_steps(group->executor, group->plan, group->first_step, group->step_count, error);
    for (size_t i = 0; ok && i < group->member_count; i++) {
        struct verdict *member = &group->members[i];
        member->actual =
            member->before ? mirror_download(group->executor, member->node->result, error) : NULL;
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

static void tally(struct verifier *verifier, const struct comparison *group, const char *op) {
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

static void print_nodes(const struct comparison *group) {
    char shape[VALUE_TEXT_BYTES];
    for (size_t i = 0; i < group->member_count; i++) {
        const struct node *node = group->mirrors[i].original;
        (void)fprintf(stderr, "  %s '%s': %s", node->description, node->name,
                      value_text(node->result, shape));
        for (int slot = 0; slot < NODE_SOURCES; slot++) {
            if (node->sources[slot]) {
                (void)fprintf(stderr, "%s%s", slot ? ", " : " from ", value_text(node->sources[slot], shape));
            }
        }
        (void)fputc('\n', stderr);
    }
}

// The process may stop before the stream is freed, so the table is printed now.
static bool report_divergence(struct verifier *verifier, const struct comparison *group, size_t index,
                              struct error *error) {
    const struct node *node = group->members[index].node;
    error_set(error,
              "verify: %s '%s' of graph %" PRIu64
              " diverges from the reference by more than rounding explains: NMSE %.3g, above %.0e",
              node->description, node->name, verifier->graphs, group->members[index].error,
              group->members[index].tolerance);
    (void)fprintf(stderr, "scoria: %s\n", error->text);
    print_nodes(group);
    verify_print_table(verifier);
    *verifier = (struct verifier){0};
    return false;
}

static bool verify_plan(struct verifier *verifier, const struct executor *executor, const struct plan *plan,
                        ggml_backend_t cpu, struct error *error) {
    struct comparison *group = malloc(sizeof *group);
    if (!group) {
        return error_set(error, "out of host memory");
    }
    verifier->graphs++;
    size_t step = 0;
    bool ok = true;
    for (const struct group *lowered = plan->groups; ok && lowered < plan->groups + plan->group_count;
         lowered++) {
        *group = (struct comparison){executor, plan, step};
        for (; step < plan->step_count && plan->steps[step].group == lowered; step++) {
            group->step_count++;
        }
        ok = verify_group(group, lowered, cpu, error);
        tally(verifier, group, lowered->root->description);
        const size_t off = first_off(group);
        ok = ok && (off >= group->member_count || report_divergence(verifier, group, off, error));
    }
    free(group);
    return ok;
}

bool verify_run(struct verifier *verifier, struct executor *executor, struct graph *graph, bool fuses,
                ggml_backend_t cpu, struct error *error) {
    struct plan plan;
    const bool ok =
        executor_compile(executor, graph, (struct compile_options){.fuses = fuses}, &plan, error) &&
        verify_plan(verifier, executor, &plan, cpu, error);
    plan_finish(&plan);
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
