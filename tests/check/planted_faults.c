// Wraps some of Scoria, so that it has the fault that the variable PLANTED_FAULT names.
#include <unistd.h>

#include "ops/table.h"

static bool is_planted(const char *name) {
    const char *planted = getenv("PLANTED_FAULT");
    return planted && strcmp(planted, name) == 0;
}

// Plans `altered`, and claims to have read all of the node.
static bool plan_instead(lowering *plan, struct builder *builder, struct node *node,
                         const struct ggml_tensor *altered) {
    node->sources_read = node->words_read = UINT32_MAX;
    return plan(builder, &(struct node){altered});
}

static bool copy(struct builder *builder, struct ggml_tensor target, struct ggml_tensor source) {
    target.op = GGML_OP_DUP;
    target.src[0] = &source;
    return plan_copy(builder, &(struct node){&target});
}

static bool round_to_f16(struct builder *builder, const struct ggml_tensor *result) {
    struct ggml_tensor halves = *result;
    halves.type = GGML_TYPE_F16;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        halves.nb[dim] /= 2;
    }
    tensor_set_address(&halves, builder_temporary(builder, ggml_nbytes(&halves)).address);
    return copy(builder, halves, *result) && copy(builder, *result, halves);
}

// Makes the last token's results 6% too large.
static bool amplify(struct builder *builder, const struct ggml_tensor *result) {
    struct ggml_tensor last = *result;
    last.ne[1] = 1;
    tensor_set_address(&last, tensor_address(result) + (result->ne[1] - 1) * result->nb[1]);
    struct ggml_tensor scale = last;
    scale.op = GGML_OP_SCALE;
    scale.src[0] = &last;
    memcpy(scale.op_params, (float[]){1.06F, 0}, 2 * sizeof(float));
    return plan_unary(builder, &(struct node){&scale});
}

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
lowering __real_plan_acc, __real_plan_set, __real_plan_mul_mat, __real_plan_gated_delta_net,
    __real_plan_top_k, __real_fuse_product_add;

void __real_gpu_fill(struct gpu_span target, uint8_t value, uint64_t bytes);

void __wrap_gpu_fill(struct gpu_span target, uint8_t value, uint64_t bytes) {
    __real_gpu_fill(target, is_planted("clears-to-zero") ? 0 : value, bytes);
}

bool __wrap_plan_gated_delta_net(struct builder *builder, struct node *node) {
    if (!is_planted("raw-gates")) {
        return __real_plan_gated_delta_net(builder, node);
    }
    struct ggml_tensor altered = *node->tensor;
    altered.op_params[1] = 0;
    return plan_instead(__real_plan_gated_delta_net, builder, node, &altered);
}

bool __wrap_plan_mul_mat(struct builder *builder, struct node *node) {
    struct ggml_tensor altered = *node->tensor;
    if (is_planted("batched-experts") && altered.op == GGML_OP_MUL_MAT_ID) {
        struct ggml_tensor first_tokens_experts = *altered.src[2];
        first_tokens_experts.nb[1] = 0;
        altered.src[2] = &first_tokens_experts;
        return plan_instead(__real_plan_mul_mat, builder, node, &altered);
    }
    const bool has_gain = is_planted("gain") || (is_planted("gain-in-prompts") && altered.ne[1] > 2);
    return __real_plan_mul_mat(builder, node) &&
           (!is_planted("f16-sums") || altered.op != GGML_OP_MUL_MAT ||
            round_to_f16(builder, node->tensor)) &&
           (!has_gain || altered.op != GGML_OP_MUL_MAT || amplify(builder, node->tensor));
}

// Adds the ADD's second source once more.
bool __wrap_fuse_product_add(struct builder *builder, struct node *node) {
    if (!__real_fuse_product_add(builder, node)) {
        return false;
    }
    struct ggml_tensor again = *node->tensor, sum = again;
    again.src[0] = &sum;
    return !is_planted("double-addend") || plan_binary(builder, &(struct node){&again});
}

bool __wrap_plan_top_k(struct builder *builder, struct node *node) {
    if (!is_planted("least-picks")) {
        return __real_plan_top_k(builder, node);
    }
    struct ggml_tensor altered = *node->tensor;
    altered.op = GGML_OP_ARGSORT;
    altered.op_params[0] = GGML_SORT_ORDER_ASC;
    return plan_instead(plan_argsort, builder, node, &altered);
}

bool __wrap_plan_acc(struct builder *builder, struct node *node) {
    if (!is_planted("flat-acc")) {
        return __real_plan_acc(builder, node);
    }
    struct ggml_tensor altered = *node->tensor, update = *altered.src[1];
    update.ne[3] = 1;
    altered.src[1] = &update;
    return plan_instead(__real_plan_acc, builder, node, &altered);
}

bool __wrap_plan_set(struct builder *builder, struct node *node) {
    struct ggml_tensor altered = *node->tensor;
    const bool is_deep = altered.ne[3] > 1;
    if (is_deep && is_planted("crash")) {
        GGML_ABORT("a planted crash, whose cause takes a long line: %0200d", 0);
    }
    while (is_deep && is_planted("hang")) {
        pause();
    }
    if (is_deep && is_planted("overrun") && !altered.view_src) {
        tensor_set_address(&altered, tensor_address(&altered) + sizeof(float));
        return plan_instead(__real_plan_set, builder, node, &altered);
    }
    return __real_plan_set(builder, node);
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
