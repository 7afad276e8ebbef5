// ROPE and ROPE_BACK. ROPE fuses with an RMS norm of each head before it, and with a SCALE and a write to the
// KV cache after it.
#include "ops/rope/rope.h"

#include "kernel/element.h"
#include "kernel/match.h"
#include "ops/table.h"
#include "shaders.h"

// A thread takes one pair of each of a few heads.
static walk walk_pairs(const struct builder *builder, const struct value *heads, struct dispatch *dispatch) {
    const uint64_t extent[4] = {heads->ne[0] / 2, divide_up(heads->ne[1], ROPE_HEADS_PER_THREAD),
                                heads->ne[2], heads->ne[3]};
    return walk_elements(builder, extent, 1, dispatch);
}

// With `target_rows`, dimension 2 of `result` is the cache's rows.
static void emit(struct builder *builder, const struct rotated_heads *heads, struct view result,
                 const struct value *target_rows) {
    const struct rotation *rotation = &heads->rotation;
    const struct view source = view_of(&heads->norm.source);
    const uint64_t source_bytes = ggml_type_size(source.type), result_bytes = ggml_type_size(result.type);
    const bool one_access = rotation->pairs_are_neighbours && view_rows_aligned(&source, 2 * source_bytes) &&
                            view_rows_aligned(&result, 2 * result_bytes);
    // For a few tokens, most of the kernel's time would go to the angles.
    const bool reads_table = rotation->arguments.tokens <= MAX_FIXED_TOKENS && rotation->arguments.pairs > 0;
    const struct range table = reads_table ? rotation_emit_table(builder, rotation) : (struct range){0};
    rope_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &result),
                                .source = target_rows ? bind_view(builder, ACCESS_READ, &source)
                                                      : bind_elementwise(builder, &source, &result),
                                .rotation =
                                    reads_table ? rotation->arguments : rotation_bind(builder, rotation),
                                .table = bind_range(builder, ACCESS_READ, table),
                                .target_rows = bind_value(builder, ACCESS_READ, target_rows),
                                .gain = bind_value(builder, ACCESS_READ, heads->norm.gain),
                                .index_report = builder_index_report(builder),
                                .target_row_count = result.extent[2],
                                .heads = source.extent[1],
                                .norm_epsilon = heads->norm.epsilon,
                                .scale = heads->scale};
    struct dispatch dispatch = {
        .kernel = {&shader_rope,
                   .constants = {[ROPE_SOURCE_TYPE_CONSTANT] = source.type,
                                 [ROPE_RESULT_TYPE_CONSTANT] = result.type,
                                 [ROTATION_POSITIONS_CONSTANT] = reads_table ? 0 : rotation->position_rule,
                                 [ROPE_PAIRS_ARE_NEIGHBOURS_CONSTANT] = rotation->pairs_are_neighbours,
                                 [ROPE_PAIR_IS_ONE_ACCESS_CONSTANT] = one_access,
                                 [ROPE_TARGET_ROW_BYTES_CONSTANT] =
                                     target_rows ? ggml_type_size(target_rows->type) : 0,
                                 [ROPE_SCALED_CONSTANT] = heads->has_scale,
                                 [ROPE_READS_TABLE_CONSTANT] = reads_table}},
        WITH_ARGUMENTS(arguments),
        .bytes = view_elements(&source) * (source_bytes + result_bytes)};
    arguments.shape = walk_pairs(builder, &heads->norm.source, &dispatch);
    dispatch.kernel.constants[ROPE_NORM_THREADS_CONSTANT] =
        heads->has_norm ? 1U << arguments.shape.row_threads_log2 : 0;
    builder_emit(builder, &dispatch);
}

bool lower_rope(struct builder *builder, struct node *node) {
    const struct value *source = node_source(node, 0);
    struct rotated_heads heads = {.scale = 1};
    if (!builder_require_float(builder, node->result, "the result") ||
        !builder_require_type(builder, source, node->result->type, "the source") ||
        !rotation_read(builder, node, &heads.rotation)) {
        return false;
    }
    heads.norm.source = *source;
    emit(builder, &heads, view_of(node->result), NULL);
    return true;
}

// A norm sums along a head, so one workgroup must cover it.
static bool take_chain(struct builder *builder, struct node *last, struct rotated_heads *heads) {
    struct dispatch dispatch = {0};
    walk_pairs(builder, last->result, &dispatch);
    return element_is_float(last->result->type) &&
           rotated_heads_take(builder, last, dispatch.grid[0] == 1, heads);
}

// store = SET_ROWS(cache, the chain's result with each token's heads joined into one row, indices).
static bool fuse_store(struct builder *builder, struct node *store) {
    const struct value *cache = store->result, *rows = node_source(store, 0),
                       *indices = node_source(store, 1);
    node_source(store, 2); // the cache, of which the result is a view
    struct node *scale = reshaped_producer_of(rows, OP_SCALE);
    struct node *last = match_take(builder, scale ? scale : reshaped_producer_of(rows, OP_ROPE));
    struct rotated_heads rope;
    if (!last || !take_chain(builder, last, &rope)) {
        return false;
    }
    const struct value *heads = last->result;
    if (!element_is_float(cache->type) ||
        (indices->type != GGML_TYPE_I32 && indices->type != GGML_TYPE_I64) || !value_is_contiguous(indices) ||
        heads->type != GGML_TYPE_F32 || !value_is_matrix(rows) || heads->ne[3] != 1 ||
        rows->ne[0] != heads->ne[0] * heads->ne[1] || rows->ne[1] != heads->ne[2]) {
        return false;
    }
    const struct view target = {cache->type,
                                value_address(cache),
                                {heads->ne[0], heads->ne[1], cache->ne[1], 1},
                                {cache->nb[0], heads->ne[0] * cache->nb[0], cache->nb[1], 0}};
    emit(builder, &rope, target, indices);
    return true;
}

// The root is the last node of [RMS norm,] ROPE [, SCALE] [, SET_ROWS].
bool fuse_rope(struct builder *builder, struct node *root) {
    if (root->op == OP_SET_ROWS) {
        return fuse_store(builder, root);
    }
    struct rotated_heads rope;
    if (!take_chain(builder, root, &rope)) {
        return false;
    }
    emit(builder, &rope, view_of(root->result), NULL);
    return true;
}
