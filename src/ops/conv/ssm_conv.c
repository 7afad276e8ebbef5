// SSM_CONV, alone or with the bias and the SILU that follow it, and the upkeep of its history.
#include "ops/conv/ssm_conv.h"

#include "ops/fusion.h"
#include "ops/notes.h"
#include "ops/table.h"
#include "ops/view.h"
#include "shaders.h"

#define THREADS 128
// Up to here a channel's samples share a cache line or two, and need no staging.
#define DIRECT_TOKENS 8

// What a thread takes of a prompt whose samples are packed along channels.
#define RUN_TOKENS 16

// The nodes around the convolution.
struct surroundings {
    const struct ggml_tensor *history, *fresh; // the two parts of the samples, if they were never joined
    const struct ggml_tensor *next_history;
    const struct ggml_tensor *biases;
    const struct ggml_tensor *result; // laid out like the convolution's own, whatever its shape
    bool silu;
};

static void leave_note(struct planner *planner, const struct ggml_tensor *filters,
                       const struct surroundings *around) {
    const struct ggml_tensor *fresh = around->fresh;
    if (fresh && fresh->ne[0] == 1 && fresh->nb[1] == sizeof(float) &&
        (fresh->ne[2] == 1 || fresh->nb[2] == fresh->ne[1] * sizeof(float)) &&
        ggml_is_contiguous(around->history) && filters->ne[0] == 4 && ggml_is_contiguous(filters) &&
        tensor_rows_aligned(filters, 16) && around->silu && !around->biases) {
        note_leave(planner, &(struct note){NOTE_CONVOLUTION, around->result,
                                           .convolution = {around->history, fresh, filters}});
    }
}

static bool plan_convolution(struct planner *planner, struct node *node, struct surroundings around) {
    const struct ggml_tensor *samples = around.history ? around.fresh : node_source(node, 0);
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
        .history = tensor_strided(around.history),
        .next_history = tensor_address(around.next_history),
        .next_stride = around.history ? around.next_history->nb[1] : 0,
        .biases = tensor_address(around.biases),
        .channels = (uint32_t)result->ne[0],
        .tokens = (uint32_t)result->ne[1],
    };
    arguments.result.address = tensor_address(around.result);
    const bool is_long = arguments.tokens > DIRECT_TOKENS, staged = is_long && !around.history;
    const uint32_t tile_tokens = staged ? SSM_CONV_TILE_TOKENS : is_long ? RUN_TOKENS : 1;
    planner_emit(
        planner,
        &(struct dispatch){
            .kernel = {&shader_ssm_conv,
                       THREADS,
                       {(uint32_t)width, staged, around.biases != NULL, around.silu, around.history != NULL,
                        tile_tokens}},
            .grid = {(uint32_t)divide_up(arguments.channels, staged ? SSM_CONV_TILE_CHANNELS : THREADS),
                     (uint32_t)divide_up(arguments.tokens, tile_tokens), (uint32_t)result->ne[2]},
            WITH_ARGUMENTS(arguments),
            .reads = {tensor_range(samples), tensor_range(filters), tensor_range(around.biases),
                      tensor_range(around.history)},
            .writes = {tensor_range(around.result), tensor_range(around.next_history)},
            .flops = 2 * (uint64_t)(width * ggml_nelements(result)),
        });
    leave_note(planner, filters, &around);
    return true;
}

bool plan_ssm_conv(struct planner *planner, struct node *node) {
    return plan_convolution(planner, node, (struct surroundings){.result = node->tensor});
}

// CPY(the last samples of each channel, target), where the target is [samples * channels, sequences].
static bool absorb_next_history(struct planner *planner, const struct ggml_tensor *samples,
                                struct surroundings *around) {
    const struct ggml_tensor *readers[2], *copied = NULL;
    if (fusion_readers(planner, samples, readers, 2) != 2) {
        return false;
    }
    const struct ggml_tensor *last = readers[readers[0]->op == GGML_OP_VIEW ? 0 : 1];
    struct node *view = fusion_absorb_producer(planner, last, GGML_OP_VIEW);
    if (!view || fusion_readers(planner, last, &copied, 1) != 1 || copied->op != GGML_OP_CPY) {
        return false;
    }
    struct node *copy = fusion_absorb_reader(planner, copied);
    if (!copy || node_source(copy, 0) != last || !tensors_coincide(node_source(copy, 1), copied)) {
        return false;
    }
    fusion_allow_overlap(planner, node_source(copy, 1));
    around->next_history = copied;
    return view_node_offset(view) == around->fresh->ne[0] * sizeof(float) &&
           ggml_are_same_shape(last, around->history) && last->nb[0] == samples->nb[0] &&
           last->nb[1] == samples->nb[1] && last->nb[2] == samples->nb[2] && copied->type == GGML_TYPE_F32 &&
           copied->ne[0] == last->ne[0] * last->ne[1] && ggml_is_matrix(copied) &&
           copied->nb[0] == sizeof(float) && copied->nb[1] >= copied->ne[0] * sizeof(float);
}

// samples = CONCAT(history, fresh) along time.
static bool absorb_history(struct planner *planner, struct node *convolution, struct surroundings *around) {
    const struct ggml_tensor *samples = node_source(convolution, 0);
    struct node *concat = fusion_absorb_producer(planner, samples, GGML_OP_CONCAT);
    if (!concat || node_word(concat, 0) != 0) {
        return false;
    }
    around->history = node_source(concat, 0);
    around->fresh = node_source(concat, 1);
    fusion_allow_sharing(planner, samples);
    return around->history->type == GGML_TYPE_F32 && around->fresh->ne[0] == convolution->tensor->ne[1] &&
           !ggml_is_empty(around->history) && absorb_next_history(planner, samples, around);
}

// SILU(SSM_CONV), perhaps reshaped in between, or SILU(SSM_CONV + a bias for each channel).
static bool fuse_silu(struct planner *planner, struct node *node, bool with_history) {
    if (node_word(node, 0) != GGML_UNARY_OP_SILU) {
        return false;
    }
    struct surroundings around = {.result = node->tensor, .silu = true};
    const struct ggml_tensor *input = node_source(node, 0);
    struct node *sum = fusion_absorb_producer(planner, input, GGML_OP_ADD);
    if (sum) {
        const struct ggml_tensor *biases = around.biases = node_source(sum, 1);
        if (input->type != GGML_TYPE_F32 || biases->type != GGML_TYPE_F32 || !ggml_is_contiguous(biases) ||
            !ggml_is_vector(biases) || biases->ne[0] != input->ne[0]) {
            return false;
        }
        input = node_source(sum, 0);
    }
    struct node *convolution = sum ? fusion_absorb_producer(planner, input, GGML_OP_SSM_CONV)
                                   : fusion_absorb_reshaped_producer(planner, input, GGML_OP_SSM_CONV);
    return convolution && node->tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(node->tensor) &&
           ggml_is_contiguous(convolution->tensor) &&
           (!with_history || absorb_history(planner, convolution, &around)) &&
           plan_convolution(planner, convolution, around);
}

bool fuse_ssm_conv_silu(struct planner *planner, struct node *node) {
    return fuse_silu(planner, node, false);
}

bool fuse_history_ssm_conv_silu(struct planner *planner, struct node *node) {
    return fuse_silu(planner, node, true);
}
