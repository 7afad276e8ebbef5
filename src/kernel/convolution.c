#include "kernel/convolution.h"

#include "kernel/activation.h"
#include "kernel/match.h"

#define TAPS 4

uint64_t convolution_token_stride(const struct convolution *convolution) {
    const struct value *fresh = convolution->fresh;
    return fresh->ne[0] > 1   ? fresh->nb[0]
           : fresh->ne[2] > 1 ? fresh->nb[2]
                              : sizeof(float) * (uint64_t)fresh->ne[1];
}

uint64_t convolution_sample_address(const struct convolution *convolution, const struct value *vectors) {
    return value_address(convolution->fresh) + (vectors->offset - convolution->result->offset);
}

static bool kernels_fit(const struct convolution *convolution) {
    const struct value *fresh = convolution->fresh, *filters = convolution->filters,
                       *biases = convolution->biases;
    const int64_t tokens = fresh->ne[0], channels = fresh->ne[1], sequences = fresh->ne[2];
    return fresh->type == GGML_TYPE_F32 && fresh->nb[1] == sizeof(float) &&
           value_bytes(fresh) <= UINT32_MAX / TAPS &&
           (sequences == 1 || fresh->nb[2] == (uint64_t)tokens * convolution_token_stride(convolution)) &&
           value_is_f32_array(convolution->result, tokens * channels * sequences) &&
           value_is_f32_array(convolution->history, (TAPS - 1) * channels * sequences) &&
           filters->ne[0] == TAPS && value_is_f32_array(filters, TAPS * channels) &&
           value_rows_aligned(filters, 16) &&
           (!biases || (value_is_f32_array(biases, channels) && value_is_vector(biases)));
}

bool convolution_recompute(struct builder *builder, const struct value *view,
                           struct convolution *convolution) {
    struct node *silu = match_recompute(builder, viewed_producer_of(view, OP_UNARY));
    if (!silu || node_word(silu, 0) != ACTIVATION_SILU) {
        return false;
    }
    const struct value *input = node_source(silu, 0);
    struct node *sum = match_recompute(builder, producer_of(input, OP_ADD));
    struct node *filtered = match_recompute(builder, sum ? producer_of(node_source(sum, 0), OP_SSM_CONV)
                                                         : reshaped_producer_of(input, OP_SSM_CONV));
    struct node *concat =
        filtered ? match_recompute(builder, producer_of(node_source(filtered, 0), OP_CONCAT)) : NULL;
    if (!concat || node_word(concat, 0) != 0) {
        return false;
    }
    *convolution = (struct convolution){silu->result, node_source(concat, 0), node_source(concat, 1),
                                        node_source(filtered, 1), sum ? node_source(sum, 1) : NULL};
    return kernels_fit(convolution);
}

bool convolution_covers(const struct convolution *convolution, const struct value *vectors) {
    const struct value *fresh = convolution->fresh;
    const uint64_t token_bytes = sizeof(float) * (uint64_t)fresh->ne[1];
    const uint64_t head_end = vectors->offset - convolution->result->offset +
                              (uint64_t)(vectors->ne[1] - 1) * vectors->nb[1] +
                              sizeof(float) * (uint64_t)vectors->ne[0];
    return viewed_producer_of(vectors, OP_UNARY) == convolution->result->producer &&
           vectors->ne[2] == fresh->ne[0] && head_end <= token_bytes && vectors->ne[3] == fresh->ne[2] &&
           (vectors->ne[2] == 1 || vectors->nb[2] == token_bytes) &&
           (vectors->ne[3] == 1 || vectors->nb[3] == token_bytes * (uint64_t)fresh->ne[0]);
}
