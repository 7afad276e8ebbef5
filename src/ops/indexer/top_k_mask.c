// TOP_K_MASK.
#include "kernel/view.h"
#include "ops/indexer/indexer.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_THREADS 512
// Every workgroup goes through all of its row's, so this bounds the time of one.
#define MOST_LISTED_CELLS (1 << 20)

static bool check_optional(struct builder *builder, const struct value *value, enum ggml_type type,
                           const char *role) {
    return !value || builder_require_type(builder, value, type, role);
}

static bool has_rows_of(const struct value *value, const struct value *result) {
    return !value ||
           (value->ne[1] == result->ne[1] && value->ne[2] == result->ne[2] && value->ne[3] == result->ne[3]);
}

bool lower_top_k_mask(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *mask = node_source(node, 0), *indices = node_source(node, 1),
                       *scores = node_source(node, 2), *blocks = node_source(node, 3),
                       *extras = node_source(node, 4);
    if ((result->type != GGML_TYPE_F16 &&
         !builder_require_type(builder, result, GGML_TYPE_F32, "the result")) ||
        !builder_require_type(builder, mask, result->type, "the mask") ||
        !builder_require_type(builder, indices, GGML_TYPE_I32, "the list of indices") ||
        !check_optional(builder, scores, GGML_TYPE_F32, "the list of scores") ||
        !check_optional(builder, blocks, GGML_TYPE_I32, "the list of blocks") ||
        !check_optional(builder, extras, GGML_TYPE_I32, "the list of extra cells")) {
        return false;
    }
    if (!value_is_contiguous(result) || !has_rows_of(scores, result) || !has_rows_of(extras, result)) {
        return builder_decline(builder, "the result is not contiguous, or a list does not have its rows");
    }
    const uint64_t members = blocks ? blocks->ne[0] : 1, extra_count = extras ? extras->ne[0] : 0;
    const uint64_t listed = indices->ne[0] * members + extra_count;
    if (listed > MOST_LISTED_CELLS || members > TOP_K_MASK_CELLS) {
        return builder_decline(builder, "a row lists more than %d cells, or a block more than %d",
                               MOST_LISTED_CELLS, TOP_K_MASK_CELLS);
    }
    const top_k_mask_arguments arguments = {
        .result = bind_value(builder, ACCESS_WRITE, result),
        .mask = bind_strided(builder, ACCESS_READ, mask),
        .indices = bind_strided(builder, ACCESS_READ, indices),
        .scores = bind_strided(builder, ACCESS_READ, scores),
        .extras = bind_strided(builder, ACCESS_READ,
                               extra_count ? extras : indices), // a driver may load from it in any case
        .blocks = bind_value(builder, ACCESS_READ, blocks),
        .member_stride = blocks ? blocks->nb[0] : 0,
        .block_stride = blocks ? blocks->nb[1] : 0,
        .mask_extent = {mask->ne[1], mask->ne[2], mask->ne[3]},
        .extent1 = result->ne[1],
        .extent2 = result->ne[2],
        .cells = result->ne[0],
        .index_count = indices->ne[0],
        .candidates = blocks ? blocks->ne[1] : (scores ? scores : mask)->ne[0],
        .extra_count = extra_count};
    const struct view views[] = {view_of(result), view_of(mask)};
    const uint64_t pieces = divide_up(arguments.cells, TOP_K_MASK_CELLS);
    const struct dispatch dispatch = {
        .kernel = {&shader_top_k_mask,
                   builder_threads(builder, MOST_THREADS),
                   {[TOP_K_MASK_WIDTH_CONSTANT] = views_width(views, COUNT_OF(views)),
                    [TOP_K_MASK_TYPE_CONSTANT] = result->type,
                    [TOP_K_MASK_HAS_SCORES_CONSTANT] = scores != NULL,
                    [TOP_K_MASK_HAS_BLOCKS_CONSTANT] = blocks != NULL,
                    [TOP_K_MASK_MEMBERS_CONSTANT] = members}},
        .grid = {pieces, result->ne[1], result->ne[2] * result->ne[3]},
        WITH_ARGUMENTS(arguments),
        .bytes = value_bytes(result) + pieces * value_rows(result) * listed * sizeof(int32_t)};
    builder_emit(builder, &dispatch);
    return true;
}
