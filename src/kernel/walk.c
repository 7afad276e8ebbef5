#include "kernel/walk.h"

#define WALK_THREADS 256
#define ROW_MOST_THREADS 1024
// Over three passes this stays below the 65,535 loop iterations at which some software drivers give up.
#define ROW_MOST_VEC4S_PER_THREAD 4096
// So does this, in two nested loops.
#define MOST_TERMS_PER_THREAD 16384
#define WANTED_TERMS_PER_LANE 16

static uint32_t log2_at_least(uint64_t value) {
    uint32_t bits = 0;
    while ((1ULL << bits) < value) {
        bits++;
    }
    return bits;
}

divisor divisor_of(uint64_t value) {
    value = max_u64(value, 1);
    return (divisor){value, ((power_of_two_at_least(value) - value) << 32) / value + 1};
}

repeating repeating_of(const struct view *view) {
    repeating result = {.tensor = view_strided(view)};
    for (int dim = 0; dim < 4; dim++) {
        result.period[dim] = divisor_of(view->extent[dim]);
    }
    return result;
}

repeating bind_repeating(struct builder *builder, const struct view *view) {
    bind_view(builder, ACCESS_READ, view);
    return repeating_of(view);
}

walk walk_shape(const uint64_t extent[4]) {
    return (walk){.columns = extent[0],
                  .rows = extent[1] * extent[2] * extent[3],
                  .extent1 = divisor_of(extent[1]),
                  .extent2 = divisor_of(extent[2])};
}

static walk walk_of(const uint64_t extent[4], uint32_t row_threads, uint32_t threads,
                    struct dispatch *dispatch) {
    walk shape = walk_shape(extent);
    shape.row_threads_log2 = log2_at_least(row_threads);
    dispatch->kernel.threads = threads;
    dispatch->grid[1] = divide_up(shape.rows, threads / row_threads);
    return shape;
}

walk walk_blocks(const struct builder *builder, const uint64_t extent[4], uint32_t row_threads,
                 struct dispatch *dispatch) {
    const uint32_t threads = builder_threads(builder, WALK_THREADS);
    row_threads = min_u64(power_of_two_at_least(extent[0]), min_u64(row_threads, threads));
    dispatch->grid[0] = divide_up(extent[0], row_threads);
    return walk_of(extent, row_threads, threads, dispatch);
}

walk walk_elements(const struct builder *builder, const uint64_t extent[4], uint32_t width,
                   struct dispatch *dispatch) {
    const uint64_t steps[4] = {divide_up(extent[0], width), extent[1], extent[2], extent[3]};
    walk shape = walk_blocks(builder, steps, WALK_THREADS, dispatch);
    shape.columns = extent[0];
    return shape;
}

bool walk_teams(struct builder *builder, const uint64_t extent[4], uint64_t terms, struct dispatch *dispatch,
                walk *shape) {
    uint64_t team = min_u64(power_of_two_at_least(divide_up(terms, WANTED_TERMS_PER_LANE)),
                            builder_caps(builder)->limits.subgroup_size);
    while (extent[0] * team > INT32_MAX) {
        team /= 2;
    }
    dispatch->kernel.constants[TEAM_CONSTANT] = team;
    *shape =
        walk_elements(builder, (uint64_t[]){extent[0] * team, extent[1], extent[2], extent[3]}, 1, dispatch);
    return builder_require_few_terms(builder, divide_up(terms, team));
}

walk walk_rows(const struct builder *builder, const uint64_t extent[4], bool aligned, uint32_t held_vec4s,
               struct dispatch *dispatch) {
    const uint64_t vec4s = divide_up(extent[0], 4);
    const uint64_t wanted = power_of_two_at_least(divide_up(vec4s, held_vec4s));
    const uint32_t row_threads = builder_threads(builder, min_u64(wanted, ROW_MOST_THREADS));
    const bool by_subgroup = row_threads == builder_caps(builder)->limits.subgroup_size;
    const uint32_t threads = by_subgroup ? builder_threads(builder, WALK_THREADS / 2) : row_threads;

    dispatch->kernel.constants[ROWS_ROW_THREADS_CONSTANT] = row_threads;
    dispatch->kernel.constants[ROWS_HELD_CONSTANT] =
        min_u64(power_of_two_at_least(divide_up(vec4s, row_threads)), ROW_MOST_HELD_VEC4S);
    dispatch->kernel.constants[ROWS_ALIGNED_CONSTANT] = aligned;
    return walk_of(extent, row_threads, threads, dispatch);
}

bool builder_require_walkable_rows(struct builder *builder, uint64_t columns) {
    const uint64_t most =
        (uint64_t)builder_threads(builder, ROW_MOST_THREADS) * ROW_MOST_VEC4S_PER_THREAD * 4;
    return columns <= most || builder_decline(builder, "a row of %llu elements is longer than %llu",
                                              (unsigned long long)columns, (unsigned long long)most);
}

bool builder_require_few_terms(struct builder *builder, uint64_t terms) {
    return terms <= MOST_TERMS_PER_THREAD ||
           builder_decline(builder, "a thread would loop over more than %d terms", MOST_TERMS_PER_THREAD);
}
