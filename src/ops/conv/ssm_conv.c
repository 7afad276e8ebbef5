// SSM_CONV, alone or with the bias and the SILU that follow it.
#include "ops/conv/ssm_conv.h"

#include "ops/fusion.h"
#include "ops/table.h"
#include "shaders.h"

#define THREADS 128
// Up to here a channel's samples share a cache line or two, and need no staging.
#define DIRECT_TOKENS 8

struct epilogue {
    const struct ggml_tensor *biases;
    const struct ggml_tensor *result; // laid out like the convolution's own, whatever its shape
    bool silu;
};

static bool plan_convolution(struct planner *planner, struct node *node, struct epilogue epilogue) {
    const struct ggml_tensor *samples = node_source(node, 0);
    const struct ggml_tensor *filters = node_source(node, 1);
    const struct ggml_tensor *result = node->tensor;
    if (!planner_require_type(planner, samples, GGML_TYPE_F32, "the input") ||
        !planner_require_type(planner, filters, GGML_TYPE_F32, "the filter") ||
        !planner_require_type(planner, result, GGML_TYPE_F32, "the result")) {
        return false;
    }
    const int64_t width = filters->ne[0];
    if (width < 1 || width > SSM_CONV_MAX_WIDTH) {
        return planner_decline(planner, "a filter of width %lld is outside 1 to %d", (long long)width,
                               SSM_CONV_MAX_WIDTH);
    }
    ssm_conv_arguments arguments = {
        .samples = tensor_strided(samples),
        .filters = tensor_strided(filters),
        .result = tensor_strided(result),
        .biases = tensor_address(epilogue.biases),
        .channels = (uint32_t)result->ne[0],
        .tokens = (uint32_t)result->ne[1],
    };
    arguments.result.address = tensor_address(epilogue.result);
    const bool staged = arguments.tokens > DIRECT_TOKENS;
    planner_emit(
        planner,
        &(struct dispatch){
            .kernel = {&shader_ssm_conv,
                       THREADS,
                       {(uint32_t)width, staged, epilogue.biases != NULL, epilogue.silu}},
            .grid = {(uint32_t)divide_up(arguments.channels, staged ? SSM_CONV_TILE_CHANNELS : THREADS),
                     (uint32_t)divide_up(arguments.tokens, staged ? SSM_CONV_TILE_TOKENS : 1),
                     (uint32_t)result->ne[2]},
            WITH_ARGUMENTS(arguments),
            .reads = {tensor_range(samples), tensor_range(filters), tensor_range(epilogue.biases)},
            .writes = {tensor_range(epilogue.result)},
            .flops = 2 * (uint64_t)(width * ggml_nelements(result)),
        });
    return true;
}

bool plan_ssm_conv(struct planner *planner, struct node *node) {
    return plan_convolution(planner, node, (struct epilogue){.result = node->tensor});
}

// SILU(SSM_CONV), perhaps reshaped in between, or SILU(SSM_CONV + a bias for each channel).
bool fuse_ssm_conv_silu(struct planner *planner, struct node *node) {
    if (node_word(node, 0) != GGML_UNARY_OP_SILU) {
        return false;
    }
    struct epilogue epilogue = {.result = node->tensor, .silu = true};
    const struct ggml_tensor *input = node_source(node, 0);
    struct node *sum = fusion_absorb_producer(planner, input, GGML_OP_ADD);
    if (sum) {
        const struct ggml_tensor *biases = epilogue.biases = node_source(sum, 1);
        if (input->type != GGML_TYPE_F32 || biases->type != GGML_TYPE_F32 || !ggml_is_contiguous(biases) ||
            !ggml_is_vector(biases) || biases->ne[0] != input->ne[0]) {
            return false;
        }
        input = node_source(sum, 0);
    }
    struct node *convolution = sum ? fusion_absorb_producer(planner, input, GGML_OP_SSM_CONV)
                                   : fusion_absorb_reshaped_producer(planner, input, GGML_OP_SSM_CONV);
    return convolution && node->tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(node->tensor) &&
           ggml_is_contiguous(convolution->tensor) && plan_convolution(planner, convolution, epilogue);
}
