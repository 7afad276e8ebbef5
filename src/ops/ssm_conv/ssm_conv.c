// SSM_CONV, alone or with the bias and the SILU that follow it, and the upkeep of its history.
#include "ops/ssm_conv/ssm_conv.h"

#include "kernel/activation.h"
#include "kernel/match.h"
#include "kernel/snapshots.h"
#include "ops/table.h"
#include "shaders.h"

#define THREADS 128
// Up to here a channel's samples share a cache line or two, and need no staging.
#define DIRECT_TOKENS 8

// A thread takes this many tokens of a prompt whose samples are packed along channels.
#define RUN_TOKENS 16
#define MOST_COPIES 16 // of the history

// The nodes around the convolution.
struct surroundings {
    const struct value *history, *fresh; // the two parts of the samples, if they were never joined
    struct next_history {
        struct value slots; // [samples x channels, sequences, slots]
        const struct value *window_slots;
        int64_t windows;
    } next;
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
        .next_history = bind_value(builder, ACCESS_WRITE, around.history ? &around.next.slots : NULL),
        .next_stride = around.next.slots.nb[1],
        .window_slots = bind_value(builder, ACCESS_READ, around.next.window_slots),
        .slot_stride = around.next.slots.nb[2],
        .index_report = builder_index_report(builder),
        .biases = bind_value(builder, ACCESS_READ, around.biases),
        .channels = (uint32_t)result->ne[0],
        .tokens = (uint32_t)result->ne[1],
        .windows = (uint32_t)around.next.windows,
        .slots = (uint32_t)around.next.slots.ne[2],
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
                        [SSM_CONV_TOKENS_CONSTANT] = tile_tokens,
                        [SSM_CONV_NAMES_SLOTS_CONSTANT] = around.next.window_slots != NULL}},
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

// Whether `window` is the history as it was `age` tokens before the last.
static bool is_window(const struct value *window, const struct node *concat, int64_t age) {
    struct value expected = *concat->result;
    expected.ne[0] = concat->sources[0]->ne[0];
    expected.offset += (uint64_t)(concat->sources[1]->ne[0] - age) * sizeof(float);
    return age <= concat->sources[1]->ne[0] && same_value(window, &expected);
}

// CPY(a window, a slot) for each age, where the slots are evenly spaced.
static bool take_copies(struct builder *builder, const struct node *concat, struct node *const copies[],
                        int count, struct next_history *next) {
    const struct value *history = concat->sources[0], *first = copies[0]->result;
    *next = (struct next_history){.windows = count};
    const int64_t distance = count > 1 ? (int64_t)(copies[1]->result->offset - first->offset) : 0;
    bool fits = snapshots_lay_out(first, (int64_t[]){history->ne[0] * history->ne[1], history->ne[2], 1},
                                  &next->slots) &&
                (count == 1 || distance >= (int64_t)value_bytes(first));
    next->slots.ne[2] = count;
    next->slots.nb[2] = (uint64_t)distance;
    for (int age = 0; fits && age < count; age++) {
        struct value slot = *first;
        slot.offset += (uint64_t)age * next->slots.nb[2];
        struct node *copy = copies[age]->op == OP_CPY ? match_take_result(builder, copies[age]) : NULL;
        fits = copy && is_window(node_source(copy, 0), concat, age) && values_coincide(copy->result, &slot) &&
               values_coincide(node_source(copy, 1), &slot);
    }
    return fits;
}

// SET_ROWS([samples, slots, channels, sequences], the last windows, a slot for each).
static bool take_windows(struct builder *builder, const struct node *concat, struct node *store,
                         struct next_history *next) {
    if (!match_take_result(builder, store)) {
        return false;
    }
    const struct value *windows = node_source(store, 0), *indices = node_source(store, 1),
                       *slots = store->result;
    node_source(store, 2); // the slots, of which the result is a view
    struct value oldest = *windows;
    oldest.ne[1] = windows->ne[2];
    oldest.nb[1] = windows->nb[2];
    oldest.ne[2] = windows->ne[3];
    oldest.nb[2] = windows->nb[3];
    oldest.ne[3] = 1;
    *next = (struct next_history){*slots, indices, windows->ne[1]};
    memcpy(next->slots.ne, (int64_t[]){slots->ne[0] * slots->ne[2], slots->ne[3], slots->ne[1], 1},
           sizeof slots->ne);
    memcpy(next->slots.nb, (uint64_t[]){sizeof(float), slots->nb[3], slots->nb[1], 0}, sizeof slots->nb);
    return is_window(&oldest, concat, windows->ne[1] - 1) && windows->nb[1] == sizeof(float) &&
           slots->type == GGML_TYPE_F32 && slots->nb[0] == sizeof(float) &&
           slots->nb[2] == (uint64_t)slots->ne[0] * sizeof(float) && indices->type == GGML_TYPE_I32 &&
           value_is_vector(indices) && value_is_contiguous(indices);
}

// Takes the readers of the samples that come before or after the convolution.
static bool take_next_history(struct builder *builder, const struct node *concat,
                              const struct node *convolution, struct next_history *next) {
    struct node *readers[MOST_COPIES + 1];
    const int reader_count = node_readers(concat, readers, COUNT_OF(readers));
    int count = 0;
    for (int i = 0; i < reader_count; i++) {
        readers[count] = readers[i];
        count += readers[i] != convolution;
    }
    return count == 1 && readers[0]->op == OP_SET_ROWS
               ? take_windows(builder, concat, readers[0], next)
               : count > 0 && take_copies(builder, concat, readers, count, next);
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
           !value_is_empty(around->history) && take_next_history(builder, concat, convolution, &around->next);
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
