#include "kernel/rms_norm.h"

#include "kernel/match.h"
#include "kernel/norm_prescale.h"

static bool is_gain(const struct value *gain, int64_t columns) {
    return gain->type == GGML_TYPE_F32 && value_is_vector(gain) && value_is_contiguous(gain) &&
           gain->ne[0] == columns;
}

static bool take_nodes(struct builder *builder, const struct value *value, struct rms_norm *norm) {
    struct node *mul = match_take(builder, reshaped_producer_of(value, OP_MUL));
    struct node *node =
        match_take(builder, reshaped_producer_of(mul ? node_source(mul, 0) : value, OP_RMS_NORM));
    if (!node) {
        return false;
    }
    const struct value *source = node_source(node, 0);
    const bool is_reshaped = !same_shape(source, value);
    *norm = (struct rms_norm){.source = is_reshaped ? value_laid_over(value, source) : *source,
                              .gain = mul ? node_source(mul, 1) : NULL,
                              .epsilon = node_float(node, 0)};
    return value->type == GGML_TYPE_F32 && source->type == GGML_TYPE_F32 && source->ne[0] == value->ne[0] &&
           (!is_reshaped || (value_is_contiguous(source) && value_is_contiguous(value))) &&
           (!norm->gain || is_gain(norm->gain, value->ne[0])) && norm_can_prescale(norm->epsilon);
}

bool rms_norm_take(struct builder *builder, const struct value *value, struct rms_norm *norm) {
    const struct mark mark = match_mark(builder);
    struct rms_norm taken = {0};
    if (!match_commit(builder, &mark, take_nodes(builder, value, &taken))) {
        return false;
    }
    *norm = taken;
    return true;
}
