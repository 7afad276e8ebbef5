#include "kernel/state_rows.h"

#include "shaders.h"

#define THREADS 256
// Nearly always they only read the rows and leave, so they are few.
#define MOST_WORKGROUPS 256

static uint64_t row_bytes(const struct state_rows *states) {
    return sizeof(float) * (uint64_t)states->snapshots->ne[0];
}

static bool may_collide(const struct state_rows *states) {
    return states->snapshots->storage == states->cache->storage &&
           ranges_overlap(value_range(states->snapshots), value_range(states->cache));
}

bool state_rows_allow(const struct state_rows *states) {
    const struct value *cache = states->cache, *snapshots = states->snapshots;
    const uint64_t bytes = row_bytes(states), offset = snapshots->offset - cache->offset;
    if (!may_collide(states)) {
        return true;
    }
    const bool keeps_to_rows = range_contains(value_range(cache), value_range(snapshots)) &&
                               offset % bytes == 0 &&
                               (snapshots->ne[2] == 1 || snapshots->nb[2] % bytes == 0);
    return keeps_to_rows &&
           (snapshots->ne[1] == 1 || (snapshots->ne[1] <= STATE_ROWS_MOST_SEQUENCES &&
                                      snapshots->nb[1] == bytes && (value_address(cache) | bytes) % 16 == 0));
}

struct range state_rows_emit(struct builder *builder, const struct state_rows *states) {
    const struct value *snapshots = states->snapshots;
    const uint64_t sequences = (uint64_t)snapshots->ne[1], bytes = row_bytes(states);
    if (sequences == 1 || !may_collide(states)) {
        return value_range(states->rows);
    }
    const uint64_t slices = divide_up(bytes / 16, STATE_ROWS_STAGED_VEC4S / sequences);
    const struct range safe_rows = builder_temporary(builder, sizeof(int32_t) * sequences);
    bind_range(builder, ACCESS_WRITE, (struct range){value_address(snapshots), sequences * bytes});
    const state_rows_arguments arguments = {
        .cache = bind_value(builder, ACCESS_READ_OVERWRITTEN, states->cache),
        .rows = bind_value(builder, ACCESS_READ, states->rows),
        .safe_rows = bind_range(builder, ACCESS_WRITE, safe_rows),
        .row_vec4s = (u32)(bytes / 16),
        .sequences = (u32)sequences,
        .first_row = (u32)((snapshots->offset - states->cache->offset) / bytes),
        .slots = (u32)snapshots->ne[2],
        .workgroups = (u32)min_u64(slices, MOST_WORKGROUPS),
        .slot_rows = (u32)(snapshots->ne[2] > 1 ? snapshots->nb[2] / bytes : sequences)};
    builder_emit(builder,
                 &(struct dispatch){.kernel = {&shader_state_rows, builder_threads(builder, THREADS)},
                                    .grid = {arguments.workgroups},
                                    WITH_ARGUMENTS(arguments),
                                    .bytes = 2 * sequences * bytes});
    return safe_rows;
}
