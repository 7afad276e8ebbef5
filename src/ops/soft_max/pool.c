// Pooling by soft max, as a compressor of keys does it for each channel and block:
//   result = CONT(PERMUTE(SUM_ROWS(CONT(values) * SOFT_MAX(CONT(scores)))))
// Values and scores may each be a transposed CONCAT of two halves that were copied out of wider rows.
#include "ops/soft_max/pool.h"

#include "kernel/match.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_ENTRIES 1024 // a thread walks them all
#define MOST_STEP 16

struct operand {
    strided parts[POOL_MOST_PARTS];
    struct range ranges[POOL_MOST_PARTS];
};

// half = RESHAPE(CONT(rows)), where the rows are [channels, entries * blocks].
static bool absorb_half(struct builder *builder, const struct value *half, int part,
                        struct operand *operand) {
    struct node *copy = match_take(builder, reshaped_producer_of(half, OP_CONT));
    if (!copy) {
        return false;
    }
    const struct value *rows = node_source(copy, 0);
    operand->parts[part] =
        (strided){value_address(rows), {rows->nb[1], rows->nb[0], half->ne[1] * rows->nb[1]}};
    operand->ranges[part] = value_range(rows);
    return rows->type == GGML_TYPE_F32 && value_is_matrix(rows) && rows->ne[0] == half->ne[0];
}

static bool swaps_first_dimensions(const struct value *view, const struct value *source) {
    return view->ne[0] == source->ne[1] && view->nb[0] == source->nb[1] && view->ne[1] == source->ne[0] &&
           view->nb[1] == source->nb[0] && view->ne[2] == source->ne[2] && view->nb[2] == source->nb[2];
}

static bool absorb_halves(struct builder *builder, const struct value *entries, struct operand *operand) {
    struct node *turn = match_take(builder, producer_of(entries, OP_PERMUTE));
    struct node *concat = turn ? match_take(builder, producer_of(node_source(turn, 0), OP_CONCAT)) : NULL;
    return concat && node_word(concat, 0) == 1 && swaps_first_dimensions(entries, concat->result) &&
           same_shape(node_source(concat, 0), node_source(concat, 1)) &&
           absorb_half(builder, node_source(concat, 0), 0, operand) &&
           absorb_half(builder, node_source(concat, 1), 1, operand);
}

static bool absorb_operand(struct builder *builder, const struct value *packed, uint32_t parts,
                           struct operand *operand) {
    struct node *copy = match_take(builder, producer_of(packed, OP_CONT));
    if (!copy) {
        return false;
    }
    const struct value *entries = node_source(copy, 0);
    *operand = (struct operand){{value_strided(entries)}, {value_range(entries)}};
    return entries->type == GGML_TYPE_F32 && packed->type == GGML_TYPE_F32 && same_shape(entries, packed) &&
           (parts == 1 || absorb_halves(builder, entries, operand));
}

static void emit(struct builder *builder, const struct operand *values, const struct operand *scores,
                 uint32_t parts, const int64_t shape[GGML_MAX_DIMS], const struct value *result) {
    const pool_arguments arguments = {.values = {values->parts[0], values->parts[1]},
                                      .scores = {scores->parts[0], scores->parts[1]},
                                      .result = value_address(result),
                                      .entries = (uint32_t)shape[0] / parts,
                                      .channels = (uint32_t)shape[1]};
    uint32_t step = MOST_STEP / parts;
    while (arguments.entries % step != 0) {
        step /= 2;
    }
    const uint32_t threads = builder_threads(builder, 64);
    builder_emit(builder,
                 &(struct dispatch){
                     .kernel = {&shader_pool, threads, {parts, step}},
                     .grid = {(uint32_t)divide_up(arguments.channels, threads), (uint32_t)shape[2]},
                     WITH_ARGUMENTS(arguments),
                     .reads = {values->ranges[0], values->ranges[1], scores->ranges[0], scores->ranges[1]},
                     .writes = {value_range(result)}});
}

static bool fuse_parts(struct builder *builder, struct node *node, uint32_t parts) {
    const struct value *result = node->result, *sums = node_source(node, 0);
    struct node *turn = match_take(builder, producer_of(sums, OP_PERMUTE));
    struct node *sum = turn ? match_take(builder, producer_of(node_source(turn, 0), OP_SUM_ROWS)) : NULL;
    struct node *product = sum ? match_take(builder, producer_of(node_source(sum, 0), OP_MUL)) : NULL;
    struct node *soft_max =
        product ? match_take(builder, producer_of(node_source(product, 1), OP_SOFT_MAX)) : NULL;
    if (!soft_max || node_float(soft_max, 0) != 1 || !same_shape(soft_max->result, product->result)) {
        return false;
    }
    const int64_t *shape = product->result->ne;
    struct operand values, scores;
    if (result->type != GGML_TYPE_F32 || !value_is_contiguous(result) || !value_is_contiguous(sums) ||
        !value_is_contiguous(sum->result) || shape[0] < 1 || shape[0] > MOST_ENTRIES || shape[3] != 1 ||
        !absorb_operand(builder, node_source(product, 0), parts, &values) ||
        !absorb_operand(builder, node_source(soft_max, 0), parts, &scores)) {
        return false;
    }
    emit(builder, &values, &scores, parts, shape, result);
    return true;
}

bool fuse_pool(struct builder *builder, struct node *node) {
    return fuse_parts(builder, node, 1);
}

bool fuse_pool_of_halves(struct builder *builder, struct node *node) {
    return fuse_parts(builder, node, 2);
}
