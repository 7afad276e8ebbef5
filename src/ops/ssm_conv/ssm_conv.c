// SSM_CONV, alone or with the bias and the SILU that follow it, and the upkeep of its history.
#include "ops/ssm_conv/ssm_conv.h"

#include "kernel/match.h"
#include "kernel/view.h"
#include "ops/table.h"
#include "shaders.h"

#define THREADS 128
// Up to here a channel's samples share a cache line or two, and need no staging.
#define DIRECT_TOKENS 8

// What a thread takes of a prompt whose samples are packed along channels.
#define RUN_TOKENS 16

// The nodes around the convolution.
struct surroundings {
    const struct value *history, *fresh; // the two parts of the samples, if they were never joined
    const struct value *next_history;
    const struct value *biases;
    const struct value *result; // laid out like the convolution's own, whatever its shape
    bool silu;
};

static void leave_note(struct builder *builder, const struct value *filters,
                       const struct surroundings *around) {
    const struct value *fresh = around->fresh;
    if (fresh && fresh->ne[0] == 1 && fresh->nb[1] == sizeof(float) &&
        (fresh->ne[2] == 1 || fresh->nb[2] == fresh->ne[1] * sizeof(float)) &&
        value_is_contiguous(around->history) && filters->ne[0] == 4 && value_is_contiguous(filters) &&
        value_rows_aligned(filters, 16) && around->silu && !around->biases) {
        note_leave(builder, &(struct note){NOTE_CONVOLUTION, around->result,
                                           .convolution = {around->history, fresh, filters}});
    }
}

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
        .samples = value_strided(samples),
        .filters = value_strided(filters),
        .result = value_strided(result),
        .history = value_strided(around.history),
        .next_history = value_address(around.next_history),
        .next_stride = around.history ? around.next_history->nb[1] : 0,
        .biases = value_address(around.biases),
        .channels = (uint32_t)result->ne[0],
        .tokens = (uint32_t)result->ne[1],
    };
    arguments.result.address = value_address(around.result);
    const bool is_long = arguments.tokens > DIRECT_TOKENS, staged = is_long && !around.history;
    const uint32_t tile_tokens = staged ? SSM_CONV_TILE_TOKENS : is_long ? RUN_TOKENS : 1;
    builder_emit(
        builder,
        &(struct dispatch){
            .kernel = {&shader_ssm_conv,
                       THREADS,
                       {(uint32_t)width, staged, around.biases != NULL, around.silu, around.history != NULL,
                        tile_tokens}},
            .grid = {(uint32_t)divide_up(arguments.channels, staged ? SSM_CONV_TILE_CHANNELS : THREADS),
                     (uint32_t)divide_up(arguments.tokens, tile_tokens), (uint32_t)result->ne[2]},
            WITH_ARGUMENTS(arguments),
            .reads = {value_range(samples), value_range(filters), value_range(around.biases),
                      value_range(around.history)},
            .writes = {value_range(around.result), value_range(around.next_history)},
            .flops = 2 * (uint64_t)(width * value_elements(result)),
        });
    leave_note(builder, filters, &around);
    return true;
}

bool lower_ssm_conv(struct builder *builder, struct node *node) {
    return lower_convolution(builder, node, (struct surroundings){.result = node->result});
}

// CPY(the last samples of each channel, target), where the target is [samples * channels, sequences].
static bool absorb_next_history(struct builder *builder, const struct value *samples,
                                struct surroundings *around) {
    const struct value *readers[2], *copied = NULL;
    if (fusion_readers(builder, samples, readers, 2) != 2) {
        return false;
    }
    const struct value *last = readers[readers[0]->op == OP_VIEW ? 0 : 1];
    struct node *view = match_take(builder, producer_of(last, OP_VIEW));
    if (!view || fusion_readers(builder, last, &copied, 1) != 1 || copied->op != OP_CPY) {
        return false;
    }
    struct node *copy = match_take_result(builder, copied);
    if (!copy || node_source(copy, 0) != last || !values_coincide(node_source(copy, 1), copied)) {
        return false;
    }
    fusion_allow_overlap(builder, node_source(copy, 1));
    around->next_history = copied;
    return view_node_offset(view) == around->fresh->ne[0] * sizeof(float) &&
           same_shape(last, around->history) && last->nb[0] == samples->nb[0] &&
           last->nb[1] == samples->nb[1] && last->nb[2] == samples->nb[2] && copied->type == GGML_TYPE_F32 &&
           copied->ne[0] == last->ne[0] * last->ne[1] && value_is_matrix(copied) &&
           copied->nb[0] == sizeof(float) && copied->nb[1] >= copied->ne[0] * sizeof(float);
}

// samples = CONCAT(history, fresh) along time.
static bool absorb_history(struct builder *builder, struct node *convolution, struct surroundings *around) {
    const struct value *samples = node_source(convolution, 0);
    struct node *concat = match_take(builder, producer_of(samples, OP_CONCAT));
    if (!concat || node_word(concat, 0) != 0) {
        return false;
    }
    around->history = node_source(concat, 0);
    around->fresh = node_source(concat, 1);
    fusion_allow_sharing(builder, samples);
    return around->history->type == GGML_TYPE_F32 && around->fresh->ne[0] == convolution->result->ne[1] &&
           !value_is_empty(around->history) && absorb_next_history(builder, samples, around);
}

// SILU(SSM_CONV), perhaps reshaped in between, or SILU(SSM_CONV + a bias for each channel).
static bool fuse_silu(struct builder *builder, struct node *node, bool with_history) {
    if (node_word(node, 0) != GGML_UNARY_OP_SILU) {
        return false;
    }
    struct surroundings around = {.result = node->result, .silu = true};
    const struct value *input = node_source(node, 0);
    struct node *sum = match_take(builder, producer_of(input, OP_ADD));
    if (sum) {
        const struct value *biases = around.biases = node_source(sum, 1);
        if (input->type != GGML_TYPE_F32 || biases->type != GGML_TYPE_F32 || !value_is_contiguous(biases) ||
            !value_is_vector(biases) || biases->ne[0] != input->ne[0]) {
            return false;
        }
        input = node_source(sum, 0);
    }
    struct node *convolution = sum ? match_take(builder, producer_of(input, OP_SSM_CONV))
                                   : match_take(builder, reshaped_producer_of(input, OP_SSM_CONV));
    return convolution && node->result->type == GGML_TYPE_F32 && value_is_contiguous(node->result) &&
           value_is_contiguous(convolution->result) &&
           (!with_history || absorb_history(builder, convolution, &around)) &&
           lower_convolution(builder, convolution, around);
}

bool fuse_ssm_conv_silu(struct builder *builder, struct node *node) {
    return fuse_silu(builder, node, false);
}

bool fuse_history_ssm_conv_silu(struct builder *builder, struct node *node) {
    return fuse_silu(builder, node, true);
}
