// SSM_CONV, alone or with the bias and the SILU that follow it, and the upkeep of its history.
#include "ops/ssm_conv/ssm_conv.h"

#include "kernel/activation.h"
#include "kernel/match.h"
#include "ops/table.h"
#include "shaders.h"

#define THREADS 128
// Up to here a channel's samples share a cache line or two, and need no staging.
#define DIRECT_TOKENS 8

// A thread takes this many tokens of a prompt whose samples are packed along channels.
#define RUN_TOKENS 16

// The nodes around the convolution.
struct surroundings {
    const struct value *history, *fresh; // the two parts of the samples, if they were never joined
    const struct value *next_history;
    const struct value *biases;
    const struct value *result; // laid out like the convolution's own, whatever its shape
    bool silu;
};

static bool lower_convolution(struct builder *builder, struct node *node, struct surroundings around) {
    const struct value *samples = around.history ? around.fresh : node_source(node, 0);
    const struct value *filters = node_source(node, 1);
    const struct value *result = node->result;
    if (!builder_require_type(builder, samples, GGML_TYPE_F32, "the input") ||
        !builder_require_type(builder, filters, GGML_TYPE_F32, "the filter") ||
        !builder_require_type(builder, result, GGML_TYPE_F32, "the result")) {
        return false;
    }
    const int64_t width = filters->ne[0];
    if (width < 1 || width > SSM_CONV_MAX_WIDTH) {
        return builder_decline(builder, "a filter of width %lld is outside 1 to %d", (long long)width,
                               SSM_CONV_MAX_WIDTH);
    }
    ssm_conv_arguments arguments = {
        .samples = bind_strided(builder, ACCESS_READ, samples),
        .filters = bind_strided(builder, ACCESS_READ, filters),
        .result = value_strided(result),
        .history = bind_strided(builder, ACCESS_READ, around.history),
        .next_history = bind_value(builder, ACCESS_WRITE, around.next_history),
        .next_stride = around.next_history ? around.next_history->nb[1] : 0,
        .biases = bind_value(builder, ACCESS_READ, around.biases),
        .channels = (uint32_t)result->ne[0],
        .tokens = (uint32_t)result->ne[1],
    };
    arguments.result.address = bind_value(builder, ACCESS_WRITE, around.result);
    const bool is_long = arguments.tokens > DIRECT_TOKENS, staged = is_long && !around.history;
    const uint32_t tile_tokens = staged ? SSM_CONV_TILE_TOKENS : is_long ? RUN_TOKENS : 1;
    builder_emit(
        builder,
        &(struct dispatch){
            .kernel = {&shader_ssm_conv,
                       THREADS,
                       {[SSM_CONV_WIDTH_CONSTANT] = (uint32_t)width,
                        [SSM_CONV_STAGED_CONSTANT] = staged,
                        [SSM_CONV_BIASED_CONSTANT] = around.biases != NULL,
                        [SSM_CONV_SILU_CONSTANT] = around.silu,
                        [SSM_CONV_HAS_HISTORY_CONSTANT] = around.history != NULL,
                        [SSM_CONV_TOKENS_CONSTANT] = tile_tokens}},
            .grid = {(uint32_t)divide_up(arguments.channels, staged ? SSM_CONV_TILE_CHANNELS : THREADS),
                     (uint32_t)divide_up(arguments.tokens, tile_tokens), (uint32_t)result->ne[2]},
            WITH_ARGUMENTS(arguments),
            .flops = 2 * (uint64_t)(width * value_elements(result)),
        });
    return true;
}

bool lower_ssm_conv(struct builder *builder, struct node *node) {
    return lower_convolution(builder, node, (struct surroundings){.result = node->result});
}

// CPY(the last samples of each channel, target), where the target is [samples * channels, sequences].
static bool take_next_history(struct builder *builder, const struct node *concat,
                              struct surroundings *around) {
    struct node *readers[2];
    if (node_readers(concat, readers, 2) != 2) {
        return false;
    }
    struct node *reader = readers[readers[0]->op == OP_CPY ? 0 : 1];
    struct node *copy = reader->op == OP_CPY ? match_take_result(builder, reader) : NULL;
    if (!copy) {
        return false;
    }
    const struct value *samples = concat->result, *last = node_source(copy, 0), *copied = copy->result;
    around->next_history = copied;
    return viewed_producer_of(last, OP_CONCAT) == concat && values_coincide(node_source(copy, 1), copied) &&
           last->offset - samples->offset == around->fresh->ne[0] * sizeof(float) &&
           same_shape(last, around->history) && last->nb[0] == samples->nb[0] &&
           last->nb[1] == samples->nb[1] && last->nb[2] == samples->nb[2] && copied->type == GGML_TYPE_F32 &&
           copied->ne[0] == last->ne[0] * last->ne[1] && value_is_matrix(copied) &&
           copied->nb[0] == sizeof(float) && copied->nb[1] >= copied->ne[0] * sizeof(float);
}

// samples = CONCAT(history, fresh) along time.
static bool take_history(struct builder *builder, struct node *convolution, struct surroundings *around) {
    struct node *concat = match_take(builder, producer_of(node_source(convolution, 0), OP_CONCAT));
    if (!concat || node_word(concat, 0) != 0) {
        return false;
    }
    around->history = node_source(concat, 0);
    around->fresh = node_source(concat, 1);
    return around->history->type == GGML_TYPE_F32 && around->fresh->ne[0] == convolution->result->ne[1] &&
           !value_is_empty(around->history) && take_next_history(builder, concat, around);
}

// The root is SILU(SSM_CONV), perhaps reshaped in between, or SILU(SSM_CONV + a bias for each channel).
bool fuse_ssm_conv(struct builder *builder, struct node *root) {
    if (node_word(root, 0) != ACTIVATION_SILU) {
        return false;
    }
    struct surroundings around = {.result = root->result, .silu = true};
    const struct value *input = node_source(root, 0);
    struct node *sum = match_take(builder, producer_of(input, OP_ADD));
    if (sum) {
        const struct value *biases = around.biases = node_source(sum, 1);
        if (input->type != GGML_TYPE_F32 || biases->type != GGML_TYPE_F32 || !value_is_contiguous(biases) ||
            !value_is_vector(biases) || biases->ne[0] != input->ne[0]) {
            return false;
        }
        input = node_source(sum, 0);
    }
    struct node *convolution =
        match_take(builder, sum ? producer_of(input, OP_SSM_CONV) : reshaped_producer_of(input, OP_SSM_CONV));
    if (!convolution || root->result->type != GGML_TYPE_F32 || !value_is_contiguous(root->result) ||
        !value_is_contiguous(convolution->result)) {
        return false;
    }
    const struct mark mark = match_mark(builder);
    struct surroundings with_history = around;
    if (match_commit(builder, &mark, take_history(builder, convolution, &with_history))) {
        around = with_history;
    }
    return lower_convolution(builder, convolution, around);
}
