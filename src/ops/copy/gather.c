// GET_ROWS of a table that CONCAT puts together from rows, read from the parts themselves. A part may be a
// SCALE of an earlier part's first row, which is how a model appends a row of constants.
#include "ops/copy/gather.h"

#include "kernel/match.h"
#include "ops/table.h"
#include "shaders.h"

#define THREADS 256

struct table {
    struct part {
        struct value rows;
        bool is_scaled;
        float scale, bias;
    } parts[GATHER_MOST_PARTS];
    int count;
};

static bool has_packed_f32_rows(const struct value *value) {
    return value->type == GGML_TYPE_F32 && value_is_matrix(value) && value->nb[0] == sizeof(float) &&
           !value_is_empty(value);
}

// Whether the SCALE's source is the first row of the table so far.
static bool scales_first_row(const struct node *scale, const struct value *so_far) {
    struct value row = *so_far;
    row.ne[1] = 1;
    return scale && producer_of(so_far, OP_CONCAT) && same_value(scale->sources[0], &row);
}

static bool take_scaled_row(struct builder *builder, struct node *scale, struct table *table) {
    if (!match_take(builder, scale)) {
        return false;
    }
    node_source(scale, 0);
    struct part *part = &table->parts[table->count++];
    *part = (struct part){table->parts[0].rows, true, node_float(scale, 0), node_float(scale, 1)};
    part->rows.ne[1] = 1;
    return true;
}

// `room` is the parts that the value may add.
static bool take_parts(struct builder *builder, const struct value *value, int room, struct table *table) {
    struct node *concat = producer_of(value, OP_CONCAT);
    if (!concat || room == 1) {
        table->parts[table->count++] = (struct part){*value};
        return has_packed_f32_rows(value);
    }
    if (!match_take(builder, concat) || node_word(concat, 0) != 1) {
        return false;
    }
    const struct value *first = node_source(concat, 0), *last = node_source(concat, 1);
    struct node *scale = reshaped_producer_of(last, OP_SCALE);
    return take_parts(builder, first, room - 1, table) &&
           (scales_first_row(scale, first) ? take_scaled_row(builder, scale, table)
                                           : take_parts(builder, last, 1, table));
}

bool fuse_gather(struct builder *builder, struct node *node) {
    const struct value *source = node_source(node, 0), *indices = node_source(node, 1),
                       *result = node->result;
    struct table table = {0};
    if (!producer_of(source, OP_CONCAT) || !has_packed_f32_rows(result) || !value_is_contiguous(result) ||
        indices->type != GGML_TYPE_I32 || !value_is_contiguous(indices) ||
        !take_parts(builder, source, GATHER_MOST_PARTS, &table)) {
        return false;
    }
    gather_arguments arguments = {.indices = bind_value(builder, ACCESS_READ, indices),
                                  .result = bind_value(builder, ACCESS_WRITE, result),
                                  .width = (u32)result->ne[0],
                                  .part_count = (u32)table.count};
    uint32_t end = 0;
    for (int i = 0; i < table.count; i++) {
        const struct part *part = &table.parts[i];
        end += (uint32_t)part->rows.ne[1];
        arguments.parts[i] = (gather_part){bind_value(builder, ACCESS_READ, &part->rows),
                                           part->rows.nb[1],
                                           end,
                                           part->is_scaled,
                                           part->scale,
                                           part->bias};
    }
    const uint32_t threads = builder_threads(builder, THREADS);
    builder_emit(builder, &(struct dispatch){.kernel = {&shader_gather, threads},
                                             .grid = {(uint32_t)divide_up(arguments.width, threads),
                                                      (uint32_t)result->ne[1]},
                                             WITH_ARGUMENTS(arguments),
                                             .bytes = 2 * value_bytes(result)});
    return true;
}
