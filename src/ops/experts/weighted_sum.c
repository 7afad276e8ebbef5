// The end of a mixture of experts: MUL by the weights, a VIEW of each used expert's rows, and a chain of
// ADDs.
#include "ops/experts/experts.h"
#include "ops/fusion.h"
#include "ops/table.h"
#include "shaders.h"

// Absorbs `term` if it is the view [columns, tokens] of one slot of the product [columns, used, tokens].
static bool absorb_term(struct planner *planner, const struct ggml_tensor *term,
                        const struct ggml_tensor *product, int64_t slot) {
    struct node *view = fusion_absorb_producer(planner, term, GGML_OP_VIEW);
    return view && node_source(view, 0) == product && view_node_offset(view) == slot * product->nb[1] &&
           ggml_is_matrix(term) && term->ne[0] == product->ne[0] && term->ne[1] == product->ne[2] &&
           term->nb[0] == product->nb[0] && term->nb[1] == product->nb[2];
}

// Walks down from the last ADD.
static bool absorb_terms(struct planner *planner, struct node *sum, const struct ggml_tensor *product) {
    for (int64_t slot = product->ne[1] - 1; sum && slot > 0; slot--) {
        if (!absorb_term(planner, node_source(sum, 1), product, slot)) {
            return false;
        }
        if (slot == 1) {
            return absorb_term(planner, node_source(sum, 0), product, 0);
        }
        sum = fusion_absorb_producer(planner, node_source(sum, 0), GGML_OP_ADD);
    }
    return false;
}

bool fuse_weighted_sum(struct planner *planner, struct node *node) {
    struct node *last_term = fusion_absorb_producer(planner, node_source(node, 1), GGML_OP_VIEW);
    struct node *product =
        last_term ? fusion_absorb_producer(planner, node_source(last_term, 0), GGML_OP_MUL) : NULL;
    if (!product || !absorb_terms(planner, node, product->tensor)) {
        return false;
    }
    const struct ggml_tensor *result = node->tensor, *outputs = node_source(product, 0);
    const struct ggml_tensor *weights = node_source(product, 1);
    if (outputs->type != GGML_TYPE_F32 || weights->type != GGML_TYPE_F32 || weights->ne[0] != 1 ||
        weights->ne[1] != outputs->ne[1] || weights->ne[2] != outputs->ne[2]) {
        return false;
    }
    fusion_allow_sharing(planner, product->tensor);
    const struct view views[] = {view_of(result), view_of(outputs)};
    const uint32_t width = views_width(views, COUNT_OF(views));
    weighted_sum_arguments arguments = {.result = tensor_strided(result),
                                        .outputs = tensor_strided(outputs),
                                        .weights = tensor_strided(weights)};
    struct dispatch dispatch = {.kernel = {&shader_weighted_sum, .constants = {width, outputs->ne[1]}},
                                WITH_ARGUMENTS(arguments),
                                .reads = {tensor_range(outputs), tensor_range(weights)},
                                .writes = {tensor_range(result)}};
    arguments.shape = walk_elements(planner, views[0].extent, width, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}
