#include "kernel/get_rows.h"

#include "kernel/weights.h"
#include "shaders.h"

bool emit_get_rows(struct builder *builder, const struct value *table, const struct value *indices,
                   struct range result) {
    // Integers are moved as the bits of f32.
    const bool integers = table->type == GGML_TYPE_I32;
    struct value as_floats = *table;
    as_floats.type = integers ? GGML_TYPE_F32 : table->type;
    struct format format;
    if (!weights_format(builder, &as_floats, &format)) {
        return false;
    }
    const int64_t *rows = indices ? indices->ne : table->ne + 1;
    const uint64_t columns = (uint64_t)table->ne[0];
    const uint64_t row_bytes = ggml_row_size(table->type, table->ne[0]);
    const uint64_t pieces = format.is_float ? divide_up(row_bytes, 16) : columns / 32;
    const uint32_t threads = builder_threads(builder, 256);
    const get_rows_arguments arguments = {.table = bind_strided(builder, ACCESS_READ, table),
                                          .indices = bind_strided(builder, ACCESS_READ, indices),
                                          .result = bind_range(builder, ACCESS_WRITE, result),
                                          .codebook = format.codebook,
                                          .index_report = integers ? builder_index_report(builder) : 0,
                                          .columns = (u32)columns,
                                          .table_rows = (u32)table->ne[1],
                                          .index_extent = {(u32)rows[0], (u32)rows[1]},
                                          .row_count = (u32)(rows[0] * rows[1] * rows[2]),
                                          .row_threads =
                                              (u32)min_u64(power_of_two_at_least(pieces), threads)};
    const bool wide_result = result.address % 16 == 0 && columns % 4 == 0;
    builder_emit(builder,
                 &(struct dispatch){
                     .kernel = {&shader_get_rows[format.index],
                                threads,
                                {[GET_ROWS_WIDE_RESULT_CONSTANT] = wide_result,
                                 [WIDE_ROWS_CONSTANT] = weights_rows_are_wide(table)}},
                     .grid = {(uint32_t)divide_up(pieces, arguments.row_threads),
                              (uint32_t)divide_up(arguments.row_count, threads / arguments.row_threads)},
                     WITH_ARGUMENTS(arguments),
                     .bytes = arguments.row_count * row_bytes + result.bytes});
    return true;
}
