#include "debug/profile.h"

#include <inttypes.h>
#include <stdio.h>

#include "debug/trace.h"

#define SHAPE_BYTES (2 * VALUE_TEXT_BYTES + 64)

// The steps that share a kernel and a shape.
struct row {
    struct gpu_kernel kernel;
    char shape[SHAPE_BYTES];
    uint64_t calls, bytes, flops; // in one run
    uint32_t registers;
    double seconds; // over all runs
};

struct profile {
    int node_count;
    uint32_t barrier_count;
    uint64_t scratch_bytes, runs;
    size_t step_count, row_count;
    struct row *rows;
    size_t *row_of_step;
    struct gpu_launch_report *reports;
};

// The node that says most about a group's work: its matmul if it has one, and otherwise its root.
static const struct node *main_node(const struct plan *plan, const struct group *group) {
    const struct member *members = &plan->members[group->first_member];
    for (const struct member *member = members; member < members + group->member_count; member++) {
        if (member->role != ROLE_RECOMPUTED &&
            (member->node->op == OP_MUL_MAT || member->node->op == OP_MUL_MAT_ID)) {
            return member->node;
        }
    }
    return group->root;
}

static size_t find_or_add_row(struct profile *profile, const struct plan *plan, const struct step *step) {
    struct row *added = &profile->rows[profile->row_count];
    *added = (struct row){.kernel = step_dispatch(plan, step)->launch.kernel};
    const struct node *node = main_node(plan, step->group);
    int used = snprintf(added->shape, SHAPE_BYTES, "%s", node->description);
    for (int slot = 0; slot < 2 && node->sources[slot]; slot++) {
        char text[VALUE_TEXT_BYTES];
        used += snprintf(added->shape + used, SHAPE_BYTES - used, "%s%s", slot ? ", " : " ",
                         value_text(node->sources[slot], text));
    }
    size_t row = 0;
    while (!gpu_kernels_equal(&profile->rows[row].kernel, &added->kernel) ||
           strcmp(profile->rows[row].shape, added->shape) != 0) {
        row++;
    }
    profile->row_count += row == profile->row_count;
    return row;
}

struct profile *profile_create(const struct plan *plan) {
    struct profile *profile = malloc(sizeof *profile);
    if (!profile) {
        return NULL;
    }
    *profile = (struct profile){.node_count = plan->graph->node_count,
                                .scratch_bytes = plan->arena_bytes,
                                .barrier_count = plan->level_count,
                                .step_count = plan->step_count,
                                .rows = calloc(plan->step_count + 1, sizeof *profile->rows),
                                .row_of_step = calloc(plan->step_count + 1, sizeof *profile->row_of_step),
                                .reports = calloc(plan->step_count + 1, sizeof *profile->reports)};
    if (!profile->rows || !profile->row_of_step || !profile->reports) {
        profile_print_and_destroy(profile);
        return NULL;
    }
    for (size_t i = 0; i < plan->step_count; i++) {
        profile->row_of_step[i] = find_or_add_row(profile, plan, &plan->steps[i]);
        struct row *row = &profile->rows[profile->row_of_step[i]];
        row->calls++;
        row->bytes += step_dispatch(plan, &plan->steps[i])->launch.bytes;
        row->flops += step_dispatch(plan, &plan->steps[i])->launch.flops;
    }
    return profile;
}

bool profile_add_run(struct profile *profile, struct gpu_program *program, struct error *error) {
    if (!gpu_program_report(program, profile->reports, error)) {
        return false;
    }
    for (size_t i = 0; i < profile->step_count; i++) {
        struct row *row = &profile->rows[profile->row_of_step[i]];
        row->seconds += profile->reports[i].seconds;
        row->registers = profile->reports[i].registers;
    }
    profile->runs++;
    return true;
}

bool profile_trace_run(const struct profile *profile, const char *path, unsigned stream,
                       struct error *error) {
    struct trace_event *events = calloc(profile->step_count + 1, sizeof *events);
    if (!events) {
        return error_set(error, "out of host memory");
    }
    for (size_t i = 0; i < profile->step_count; i++) {
        const struct row *row = &profile->rows[profile->row_of_step[i]];
        events[i] =
            (struct trace_event){gpu_kernel_name(&row->kernel), row->shape, profile->reports[i].seconds};
    }
    const bool ok = trace_add_run(path, stream, events, profile->step_count, error);
    free(events);
    return ok;
}

static int by_falling_time(const void *a, const void *b) {
    const double difference = ((const struct row *)b)->seconds - ((const struct row *)a)->seconds;
    return (difference > 0) - (difference < 0);
}

static void print_table(struct profile *profile) {
    const double runs = (double)profile->runs;
    double total = 0;
    for (size_t i = 0; i < profile->row_count; i++) {
        total += profile->rows[i].seconds;
    }
    qsort(profile->rows, profile->row_count, sizeof *profile->rows, by_falling_time);
    (void)fprintf(stderr,
                  "scoria: graph of %d nodes: %zu dispatches, %u barriers, %.1f MiB of scratch; %.1f us a "
                  "run over %" PRIu64 " runs\n"
                  " share  calls   us/call     GB/s  TFLOP/s regs  kernel                            shape\n",
                  profile->node_count, profile->step_count, profile->barrier_count,
                  (double)profile->scratch_bytes / MIB, 1e6 * total / runs, profile->runs);
    for (const struct row *row = profile->rows; row < profile->rows + profile->row_count; row++) {
        const double seconds = row->seconds / runs;
        (void)fprintf(stderr, "%5.1f%% %6" PRIu64 " %9.1f %8.0f %8.1f %4u  %-33s %s\n",
                      100 * row->seconds / total, row->calls, 1e6 * seconds / (double)row->calls,
                      1e-9 * (double)row->bytes / seconds, 1e-12 * (double)row->flops / seconds,
                      row->registers, gpu_kernel_name(&row->kernel), row->shape);
    }
}

void profile_print_and_destroy(struct profile *profile) {
    if (!profile) {
        return;
    }
    if (profile->runs && profile->step_count) {
        print_table(profile);
    }
    free(profile->rows);
    free(profile->row_of_step);
    free(profile->reports);
    free(profile);
}
