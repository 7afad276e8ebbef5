// Pooling by soft max, as a compressor of keys does it for each channel and block:
//   result = CONT(PERMUTE(SUM_ROWS(CONT(values) * SOFT_MAX(CONT(scores)))))
// Values and scores may each be a transposed CONCAT of two halves that were copied out of wider rows.
#include "ops/soft_max/pool.h"

#include "ops/fusion.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_ENTRIES 1024 // a thread walks them all
#define MOST_STEP 16

struct operand {
    strided parts[POOL_MOST_PARTS];
    struct range ranges[POOL_MOST_PARTS];
};

// half = RESHAPE(CONT(rows)), where the rows are [channels, entries * blocks].
static bool absorb_half(struct planner *planner, const struct ggml_tensor *half, int part,
                        struct operand *operand) {
    struct node *copy = fusion_absorb_reshaped_producer(planner, half, GGML_OP_CONT);
    if (!copy) {
        return false;
    }
    const struct ggml_tensor *rows = node_source(copy, 0);
    operand->parts[part] =
        (strided){tensor_address(rows), {rows->nb[1], rows->nb[0], half->ne[1] * rows->nb[1]}};
    operand->ranges[part] = tensor_range(rows);
    return rows->type == GGML_TYPE_F32 && ggml_is_matrix(rows) && rows->ne[0] == half->ne[0];
}

static bool swaps_first_dimensions(const struct ggml_tensor *view, const struct ggml_tensor *source) {
    return view->ne[0] == source->ne[1] && view->nb[0] == source->nb[1] && view->ne[1] == source->ne[0] &&
           view->nb[1] == source->nb[0] && view->ne[2] == source->ne[2] && view->nb[2] == source->nb[2];
}

static bool absorb_halves(struct planner *planner, const struct ggml_tensor *entries,
                          struct operand *operand) {
    struct node *turn = fusion_absorb_producer(planner, entries, GGML_OP_PERMUTE);
    struct node *concat = turn ? fusion_absorb_producer(planner, node_source(turn, 0), GGML_OP_CONCAT) : NULL;
    return concat && node_word(concat, 0) == 1 && swaps_first_dimensions(entries, concat->tensor) &&
           ggml_are_same_shape(node_source(concat, 0), node_source(concat, 1)) &&
           absorb_half(planner, node_source(concat, 0), 0, operand) &&
           absorb_half(planner, node_source(concat, 1), 1, operand);
}

static bool absorb_operand(struct planner *planner, const struct ggml_tensor *packed, uint32_t parts,
                           struct operand *operand) {
    struct node *copy = fusion_absorb_producer(planner, packed, GGML_OP_CONT);
    if (!copy) {
        return false;
    }
    const struct ggml_tensor *entries = node_source(copy, 0);
    *operand = (struct operand){{tensor_strided(entries)}, {tensor_range(entries)}};
    return entries->type == GGML_TYPE_F32 && packed->type == GGML_TYPE_F32 &&
           ggml_are_same_shape(entries, packed) && (parts == 1 || absorb_halves(planner, entries, operand));
}

static void emit(struct planner *planner, const struct operand *values, const struct operand *scores,
                 uint32_t parts, const int64_t shape[GGML_MAX_DIMS], const struct ggml_tensor *result) {
    const pool_arguments arguments = {.values = {values->parts[0], values->parts[1]},
                                      .scores = {scores->parts[0], scores->parts[1]},
                                      .result = tensor_address(result),
                                      .entries = (uint32_t)shape[0] / parts,
                                      .channels = (uint32_t)shape[1]};
    uint32_t step = MOST_STEP / parts;
    while (arguments.entries % step != 0) {
        step /= 2;
    }
    const uint32_t threads = planner_threads(planner, 64);
    planner_emit(planner,
                 &(struct dispatch){
                     .kernel = {&shader_pool, threads, {parts, step}},
                     .grid = {(uint32_t)divide_up(arguments.channels, threads), (uint32_t)shape[2]},
                     WITH_ARGUMENTS(arguments),
                     .reads = {values->ranges[0], values->ranges[1], scores->ranges[0], scores->ranges[1]},
                     .writes = {tensor_range(result)}});
}

static bool fuse_parts(struct planner *planner, struct node *node, uint32_t parts) {
    const struct ggml_tensor *result = node->tensor, *sums = node_source(node, 0);
    struct node *turn = fusion_absorb_producer(planner, sums, GGML_OP_PERMUTE);
    struct node *sum = turn ? fusion_absorb_producer(planner, node_source(turn, 0), GGML_OP_SUM_ROWS) : NULL;
    struct node *product = sum ? fusion_absorb_producer(planner, node_source(sum, 0), GGML_OP_MUL) : NULL;
    struct node *soft_max =
        product ? fusion_absorb_producer(planner, node_source(product, 1), GGML_OP_SOFT_MAX) : NULL;
    if (!soft_max || node_float(soft_max, 0) != 1 ||
        !ggml_are_same_shape(soft_max->tensor, product->tensor)) {
        return false;
    }
    const int64_t *shape = product->tensor->ne;
    struct operand values, scores;
    if (result->type != GGML_TYPE_F32 || !ggml_is_contiguous(result) || !ggml_is_contiguous(sums) ||
        !ggml_is_contiguous(sum->tensor) || shape[0] < 1 || shape[0] > MOST_ENTRIES || shape[3] != 1 ||
        !absorb_operand(planner, node_source(product, 0), parts, &values) ||
        !absorb_operand(planner, node_source(soft_max, 0), parts, &scores)) {
        return false;
    }
    emit(planner, &values, &scores, parts, shape, result);
    return true;
}

bool fuse_pool(struct planner *planner, struct node *node) {
    return fuse_parts(planner, node, 1);
}

bool fuse_pool_of_halves(struct planner *planner, struct node *node) {
    return fuse_parts(planner, node, 2);
}
