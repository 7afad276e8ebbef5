// TOP_K_MASK.
#include "kernel/view.h"
#include "ops/indexer/indexer.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_THREADS 512
// Every workgroup goes through all of its row's, so this bounds the time of one.
#define MOST_LISTED_CELLS (1 << 20)

static bool check_optional(struct builder *builder, const struct value *tensor, enum ggml_type type,
                           const char *role) {
    return !tensor || builder_require_type(builder, tensor, type, role);
}

static bool has_rows_of(const struct value *tensor, const struct value *result) {
    return !tensor || (tensor->ne[1] == result->ne[1] && tensor->ne[2] == result->ne[2] &&
                       tensor->ne[3] == result->ne[3]);
}

bool lower_top_k_mask(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *mask = node_source(node, 0), *picks = node_source(node, 1),
                       *scores = node_source(node, 2), *blocks = node_source(node, 3),
                       *extras = node_source(node, 4);
    if ((result->type != GGML_TYPE_F16 &&
         !builder_require_type(builder, result, GGML_TYPE_F32, "the result")) ||
        !builder_require_type(builder, mask, result->type, "the mask") ||
        !builder_require_type(builder, picks, GGML_TYPE_I32, "the list of picks") ||
        !check_optional(builder, scores, GGML_TYPE_F32, "the list of scores") ||
        !check_optional(builder, blocks, GGML_TYPE_I32, "the list of blocks") ||
        !check_optional(builder, extras, GGML_TYPE_I32, "the list of extra cells")) {
        return false;
    }
    if (!value_is_contiguous(result) || !has_rows_of(scores, result) || !has_rows_of(extras, result)) {
        return builder_decline(builder, "the result is not contiguous, or a list does not have its rows");
    }
    const uint64_t members = blocks ? blocks->ne[0] : 1, extra_count = extras ? extras->ne[0] : 0;
    const uint64_t listed = picks->ne[0] * members + extra_count;
    if (listed > MOST_LISTED_CELLS || members > PICK_MASK_CELLS) {
        return builder_decline(builder, "a row lists more than %d cells, or a block more than %d",
                               MOST_LISTED_CELLS, PICK_MASK_CELLS);
    }
    const pick_mask_arguments arguments = {
        .result = value_address(result),
        .mask = value_strided(mask),
        .picks = value_strided(picks),
        .scores = value_strided(scores),
        .extras = value_strided(extra_count ? extras : picks), // a driver may load from it in any case
        .blocks = value_address(blocks),
        .member_stride = blocks ? blocks->nb[0] : 0,
        .block_stride = blocks ? blocks->nb[1] : 0,
        .mask_extent = {mask->ne[1], mask->ne[2], mask->ne[3]},
        .extent1 = result->ne[1],
        .extent2 = result->ne[2],
        .cells = result->ne[0],
        .pick_count = picks->ne[0],
        .candidates = blocks ? blocks->ne[1] : (scores ? scores : mask)->ne[0],
        .extra_count = extra_count};
    const struct view views[] = {view_of(result), view_of(mask)};
    const uint64_t pieces = divide_up(arguments.cells, PICK_MASK_CELLS);
    const struct dispatch dispatch = {.kernel = {&shader_pick_mask,
                                                 builder_threads(builder, MOST_THREADS),
                                                 {views_width(views, COUNT_OF(views)), result->type,
                                                  scores != NULL, blocks != NULL, members}},
                                      .grid = {pieces, result->ne[1], result->ne[2] * result->ne[3]},
                                      WITH_ARGUMENTS(arguments),
                                      .reads = {value_range(mask), value_range(picks), value_range(scores),
                                                value_range(blocks), value_range(extras)},
                                      .writes = {value_range(result)},
                                      .bytes = value_bytes(result) +
                                               pieces * value_rows(result) * listed * sizeof(int32_t)};
    builder_emit(builder, &dispatch);
    return true;
}
