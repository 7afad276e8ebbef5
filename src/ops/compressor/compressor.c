// DeepSeek-V4's KV compressor pools the entries of each block by a softmax, channel by channel:
//   result = CONT(PERMUTE(SUM_ROWS(CONT(values) * SOFT_MAX(CONT(scores)))))
// Values and scores may each be a transposed CONCAT of two halves that were copied out of wider rows.
#include "ops/compressor/compressor.h"

#include "kernel/match.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_ENTRIES 1024 // a thread walks them all
#define MOST_STEP 16

// The values or the scores, as one or two parts of [entries, channels, blocks].
struct operand {
    struct value parts[COMPRESSOR_MOST_PARTS];
};

// half = RESHAPE(CONT(rows)), where the rows are [channels, entries * blocks].
static bool take_half(struct builder *builder, const struct value *half, struct value *part) {
    struct node *copy = match_take(builder, reshaped_producer_of(half, OP_CONT));
    if (!copy) {
        return false;
    }
    const struct value *rows = node_source(copy, 0);
    const struct value layout = {.type = GGML_TYPE_F32,
                                 .ne = {half->ne[1], half->ne[0], half->ne[2], 1},
                                 .nb = {rows->nb[1], rows->nb[0], half->ne[1] * rows->nb[1]}};
    *part = value_laid_over(&layout, rows);
    return rows->type == GGML_TYPE_F32 && value_is_matrix(rows) && rows->ne[0] == half->ne[0];
}

static bool is_transpose_of(const struct value *view, const struct value *source) {
    return view->offset == source->offset && view->ne[0] == source->ne[1] && view->nb[0] == source->nb[1] &&
           view->ne[1] == source->ne[0] && view->nb[1] == source->nb[0] && view->ne[2] == source->ne[2] &&
           view->nb[2] == source->nb[2];
}

// Splits an operand of one part into the halves that it was joined from.
static bool take_halves(struct builder *builder, struct operand *operand) {
    const struct value entries = operand->parts[0];
    struct node *concat = match_take(builder, viewed_producer_of(&entries, OP_CONCAT));
    return concat && node_word(concat, 0) == 1 && is_transpose_of(&entries, concat->result) &&
           same_shape(node_source(concat, 0), node_source(concat, 1)) &&
           take_half(builder, node_source(concat, 0), &operand->parts[0]) &&
           take_half(builder, node_source(concat, 1), &operand->parts[1]);
}

static bool take_operand(struct builder *builder, const struct value *packed, struct operand *operand) {
    struct node *copy = match_take(builder, producer_of(packed, OP_CONT));
    if (!copy) {
        return false;
    }
    const struct value *entries = node_source(copy, 0);
    *operand = (struct operand){{*entries}};
    return entries->type == GGML_TYPE_F32 && packed->type == GGML_TYPE_F32 && same_shape(entries, packed);
}

static void emit(struct builder *builder, const struct operand *values, const struct operand *scores,
                 uint32_t parts, const struct value *result) {
    const int64_t *shape = values->parts[0].ne;
    compressor_arguments arguments = {.result = bind_value(builder, ACCESS_WRITE, result),
                                      .entries = (uint32_t)shape[0],
                                      .channels = (uint32_t)shape[1]};
    for (uint32_t part = 0; part < parts; part++) {
        arguments.values[part] = bind_strided(builder, ACCESS_READ, &values->parts[part]);
        arguments.scores[part] = bind_strided(builder, ACCESS_READ, &scores->parts[part]);
    }
    uint32_t step = MOST_STEP / parts;
    while (arguments.entries % step != 0) {
        step /= 2;
    }
    const uint32_t threads = builder_threads(builder, 64);
    builder_emit(builder,
                 &(struct dispatch){
                     .kernel = {&shader_compressor,
                                threads,
                                {[COMPRESSOR_PARTS_CONSTANT] = parts, [COMPRESSOR_STEP_CONSTANT] = step}},
                     .grid = {(uint32_t)divide_up(arguments.channels, threads), (uint32_t)shape[2]},
                     WITH_ARGUMENTS(arguments)});
}

bool fuse_compressor(struct builder *builder, struct node *root) {
    const struct value *result = root->result;
    struct node *sum = match_take(builder, reshaped_producer_of(node_source(root, 0), OP_SUM_ROWS));
    struct node *mul = sum ? match_take(builder, producer_of(node_source(sum, 0), OP_MUL)) : NULL;
    struct node *soft_max = mul ? match_take(builder, producer_of(node_source(mul, 1), OP_SOFT_MAX)) : NULL;
    if (!soft_max || node_float(soft_max, 0) != 1 || !same_shape(soft_max->result, mul->result)) {
        return false;
    }
    const int64_t *shape = mul->result->ne;
    struct operand values, scores;
    if (result->type != GGML_TYPE_F32 || !value_is_contiguous(result) || !value_is_contiguous(sum->result) ||
        shape[0] < 1 || shape[0] > MOST_ENTRIES || shape[3] != 1 ||
        !take_operand(builder, node_source(mul, 0), &values) ||
        !take_operand(builder, node_source(soft_max, 0), &scores)) {
        return false;
    }
    const struct mark mark = match_mark(builder);
    struct operand value_halves = values, score_halves = scores;
    if (match_commit(builder, &mark,
                     take_halves(builder, &value_halves) && take_halves(builder, &score_halves))) {
        emit(builder, &value_halves, &score_halves, 2, result);
    } else {
        emit(builder, &values, &scores, 1, result);
    }
    return true;
}
