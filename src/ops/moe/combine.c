// The MoE combine: MUL by the router's weights, and then ADDs over a view of each slot. A chain may follow,
// such as the shared expert's output and the residual. With few tokens, the experts' last matmul does all of
// this as its epilogue.
#include "ops/matmul/matmul.h"
#include "ops/moe/moe.h"
#include "ops/table.h"
#include "shaders.h"

// result = chain(sum over slots of (output * weight))
struct combine {
    const struct value *outputs; // [columns, used, tokens]
    const struct value *weights; // [1, used, tokens]
    struct value result;         // [columns, tokens]
    struct chain chain;
};

// Whether `term` is the view [columns, tokens] of one slot of the MUL's [columns, used, tokens].
static bool is_slot(const struct value *term, const struct node *mul, int64_t slot) {
    const struct value *weighted = mul->result;
    return viewed_producer_of(term, OP_MUL) == mul &&
           term->offset == weighted->offset + (uint64_t)slot * weighted->nb[1] && value_is_matrix(term) &&
           term->ne[0] == weighted->ne[0] && term->ne[1] == weighted->ne[2] &&
           term->nb[0] == weighted->nb[0] && (term->ne[1] == 1 || term->nb[1] == weighted->nb[2]);
}

// The MUL whose last slot this ADD adds, or NULL.
static struct node *weighting_of(const struct node *add) {
    struct node *mul = add ? viewed_producer_of(add->sources[1], OP_MUL) : NULL;
    return mul && mul->result->ne[1] > 1 && is_slot(add->sources[1], mul, mul->result->ne[1] - 1) ? mul
                                                                                                  : NULL;
}

static bool is_sum_of_slots(const struct value *value) {
    return weighting_of(reshaped_producer_of(value, OP_ADD)) != NULL;
}

// Walks down from the last ADD.
static bool take_slots(struct builder *builder, struct node *add, struct combine *combine) {
    struct node *mul = match_take(builder, weighting_of(add));
    if (!mul) {
        return false;
    }
    for (int64_t slot = mul->result->ne[1] - 1; slot > 0; slot--) {
        if (!match_take(builder, add) || add->result->type != GGML_TYPE_F32 ||
            !is_slot(node_source(add, 1), mul, slot) ||
            (slot == 1 && !is_slot(node_source(add, 0), mul, 0))) {
            return false;
        }
        add = producer_of(node_source(add, 0), OP_ADD);
    }
    const struct value *outputs = combine->outputs = node_source(mul, 0);
    const struct value *weights = combine->weights = node_source(mul, 1);
    return outputs->type == GGML_TYPE_F32 && weights->type == GGML_TYPE_F32 && outputs->ne[3] == 1 &&
           weights->ne[0] == 1 && weights->ne[1] == outputs->ne[1] && weights->ne[2] == outputs->ne[2];
}

static bool take_combine(struct builder *builder, const struct node *root, struct combine *combine) {
    struct chain_path path;
    if (!chain_find(root->result, &(struct chain_search){is_sum_of_slots, chain_can_elide}, &path) ||
        !value_is_contiguous(root->result)) {
        return false;
    }
    struct node *last_add = path.origin->producer;
    combine->result = value_laid_over(last_add->result, root->result);
    if (!chain_prepend(builder, &path, &(struct chain_site){combine->result.ne[0]}, &combine->chain) ||
        !chain_fits(&combine->chain, COMBINE_OPERANDS, COMBINE_PARAMETERS) ||
        !take_slots(builder, last_add, combine)) {
        return false;
    }
    combine->chain.tail = combine->chain.length;
    return chain_operands_exist(builder, &combine->chain);
}

static void emit(struct builder *builder, const struct combine *combine) {
    const struct value *result = &combine->result;
    const struct view views[] = {view_of(result), view_of(combine->outputs)};
    const uint32_t width = chain_is_aligned(&combine->chain) ? views_width(views, COUNT_OF(views)) : 1;
    combine_arguments arguments = {.result = bind_strided(builder, ACCESS_WRITE, result),
                                   .outputs = bind_strided(builder, ACCESS_READ, combine->outputs),
                                   .weights = bind_strided(builder, ACCESS_READ, combine->weights),
                                   .columns = (u32)result->ne[0]};
    const struct chain_columns all = {arguments.columns, 0, (uint64_t)result->ne[1], .is_result = true};
    chain_bind(builder, &combine->chain, &all, &all, arguments.operands, arguments.parameters);
    struct dispatch dispatch = {
        .kernel = {&shader_moe_combine, .constants = {[MOE_WIDTH_CONSTANT] = width,
                                                      [COMBINE_USED_CONSTANT] = combine->outputs->ne[1]}},
        WITH_ARGUMENTS(arguments)};
    chain_specialise(&combine->chain, &dispatch.kernel, COMBINE_CHAIN_CONSTANT);
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    builder_emit(builder, &dispatch);
}

static bool take_matmul(struct builder *builder, const struct combine *combine, struct matmul *matmul) {
    return value_is_contiguous(combine->weights) &&
           matmul_take(builder, combine->outputs, &(struct epilogue){combine->chain, combine->weights},
                       matmul) &&
           matmul->ids && matmul->weights->ne[1] == combine->outputs->ne[0] &&
           matmul->ids->ne[0] == combine->outputs->ne[1] && matmul_can_combine(builder, matmul);
}

bool fuse_moe_combine(struct builder *builder, struct node *root) {
    struct combine combine = {0};
    if (!take_combine(builder, root, &combine)) {
        return false;
    }
    const struct mark mark = match_mark(builder);
    struct matmul matmul;
    if (!match_commit(builder, &mark, take_matmul(builder, &combine, &matmul))) {
        emit(builder, &combine);
        return true;
    }
    matmul.result = &combine.result;
    matmul_lower(builder, &matmul);
    return true;
}
