// GET_ROWS from any weight format, and from i32 tables.
#include "ops/gather/get_rows.h"

#include "kernel/weights.h"
#include "ops/table.h"
#include "shaders.h"

bool decode_rows(struct builder *builder, const struct value *table, const struct value *indices,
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
    const uint64_t depth = (uint64_t)table->ne[0];
    const uint64_t row_bytes = ggml_row_size(table->type, table->ne[0]);
    const uint64_t pieces = format.is_float ? divide_up(row_bytes, 16) : depth / 32;
    const uint32_t threads = builder_threads(builder, 256);
    const get_rows_arguments arguments = {.table = value_strided(table),
                                          .indices = value_strided(indices),
                                          .result = result.address,
                                          .codebook = format.codebook,
                                          .index_report = integers ? builder_index_report(builder) : 0,
                                          .depth = (u32)depth,
                                          .table_rows = (u32)table->ne[1],
                                          .index_extent = {(u32)rows[0], (u32)rows[1]},
                                          .row_count = (u32)(rows[0] * rows[1] * rows[2]),
                                          .row_threads =
                                              (u32)min_u64(power_of_two_at_least(pieces), threads)};
    const bool wide_result = result.address % 16 == 0 && depth % 4 == 0;
    builder_emit(builder,
                 &(struct dispatch){
                     .kernel = {&shader_get_rows[format.index],
                                threads,
                                {wide_result, [WIDE_ROWS_CONSTANT] = weights_rows_are_wide(table)}},
                     .grid = {(uint32_t)divide_up(pieces, arguments.row_threads),
                              (uint32_t)divide_up(arguments.row_count, threads / arguments.row_threads)},
                     WITH_ARGUMENTS(arguments),
                     .reads = {value_range(table), value_range(indices)},
                     .writes = {result},
                     .bytes = arguments.row_count * row_bytes + result.bytes});
    return true;
}

bool lower_get_rows(struct builder *builder, struct node *node) {
    const struct value *result = node->result;
    const struct value *indices = node_source(node, 1);
    const struct value *table = node_source(node, 0);
    const bool integers = table->type == GGML_TYPE_I32;
    if (!builder_require_type(builder, indices, GGML_TYPE_I32, "the index list") ||
        !builder_require_type(builder, result, integers ? GGML_TYPE_I32 : GGML_TYPE_F32, "the result")) {
        return false;
    }
    if (!value_is_contiguous(result) || value_is_empty(table)) {
        return builder_decline(builder, "the result is not contiguous, or the table is empty");
    }
    return decode_rows(builder, table, indices, value_range(result));
}
