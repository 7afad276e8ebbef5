#include "ops/sort/radix_select.h"

#include "shaders.h"

// A segment's counts must fit in 16 bits.
#define MOST_THREADS 1024
#define MOST_HELD 16
#define LEAST_HELD 4
// Rows that need several rounds are taken in pieces that need about this much scratch.
#define PIECE_BYTES (16 * MIB)

static uint64_t segment_columns(const struct builder *builder) {
    return (uint64_t)builder_threads(builder, MOST_THREADS) * MOST_HELD;
}

bool radix_select_applies(const struct builder *builder, uint64_t columns, uint64_t kept) {
    return columns <= segment_columns(builder) || 2 * kept <= segment_columns(builder);
}

// Returns 0 if this round is the last.
static uint64_t count_survivors(const struct builder *builder, uint64_t count, uint64_t kept) {
    const uint64_t segment = segment_columns(builder);
    return count <= segment ? 0 : count / segment * kept + min_u64(count % segment, kept);
}

// There are only three sizes, so that a growing context seldom needs a new pipeline.
static struct gpu_kernel kernel_for(const struct builder *builder, uint64_t count) {
    const uint32_t few = builder_threads(builder, MOST_THREADS / 4),
                   many = builder_threads(builder, MOST_THREADS);
    return (struct gpu_kernel){
        &shader_radix_select,
        count <= (uint64_t)few * LEAST_HELD ? few : many,
        {[RADIX_SELECT_HELD_CONSTANT] = count <= (uint64_t)many * LEAST_HELD ? LEAST_HELD : MOST_HELD}};
}

void radix_select_emit(struct builder *builder, const struct value *result, const struct value *source) {
    const struct view values = view_of(source);
    const uint64_t columns = source->ne[0], rows = value_rows(source), kept = result->ne[0];
    const uint64_t list_bytes = count_survivors(builder, columns, kept) * sizeof(int32_t);
    const uint64_t piece_rows =
        list_bytes ? min_u64(rows, divide_up(builder_scaled(builder, PIECE_BYTES), 2 * list_bytes)) : rows;
    const struct range lists[] = {builder_temporary(builder, piece_rows * list_bytes),
                                  builder_temporary(builder, piece_rows * list_bytes)};
    radix_select_arguments arguments = {.shape = walk_shape(values.extent), .kept = kept};
    for (uint64_t row = 0; row < rows; row += piece_rows) {
        arguments.first_row = row;
        arguments.count = columns;
        for (int round = 0; arguments.count > 0; round++) {
            const struct range listed = round ? lists[(round + 1) % 2] : (struct range){0};
            arguments.survivor_count = count_survivors(builder, arguments.count, kept);
            const bool is_last = arguments.survivor_count == 0;
            arguments.source = bind_strided(builder, ACCESS_READ, source);
            arguments.listed = bind_range(builder, ACCESS_READ, listed);
            arguments.result = bind_strided(builder, ACCESS_WRITE, is_last ? result : NULL);
            arguments.survivors = is_last ? 0 : bind_range(builder, ACCESS_WRITE, lists[round % 2]);
            struct dispatch dispatch = {.kernel = kernel_for(builder, arguments.count),
                                        .grid = {divide_up(arguments.count, segment_columns(builder)),
                                                 min_u64(piece_rows, rows - row)},
                                        WITH_ARGUMENTS(arguments)};
            dispatch.kernel.constants[RADIX_SELECT_LISTED_CONSTANT] = round > 0;
            dispatch.kernel.constants[RADIX_SELECT_WIDE_CONSTANT] =
                round == 0 && views_width(&values, 1) == 4;
            dispatch.bytes = 2 * sizeof(float) * arguments.count * dispatch.grid[1];
            builder_emit(builder, &dispatch);
            arguments.count = arguments.survivor_count;
        }
    }
}
