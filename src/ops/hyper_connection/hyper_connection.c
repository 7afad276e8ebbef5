// DSV4_HC_COMB, DSV4_HC_PRE and DSV4_HC_POST.
#include "ops/hyper_connection/hyper_connection.h"

#include "ops/table.h"
#include "shaders.h"

#define FIRST_LOGIT 8
#define COMB_THREADS 32
// These bound the loops of one thread.
#define MOST_ROUNDS 4096
#define MOST_STREAMS 128

static bool balancing_check(struct builder *builder, struct node *comb) {
    const struct value *mixes = node_source(comb, 0), *scales = node_source(comb, 1),
                       *biases = node_source(comb, 2);
    const int32_t rounds = node_word(comb, 1);
    node_float(comb, 0); // any epsilon will do
    if (!builder_require_type(builder, comb->result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, mixes, GGML_TYPE_F32, "the list of mixes") ||
        !builder_require_type(builder, scales, GGML_TYPE_F32, "the list of scales") ||
        !builder_require_type(builder, biases, GGML_TYPE_F32, "the list of biases")) {
        return false;
    }
    if (mixes->ne[0] != HYPER_MIXES || biases->ne[0] != HYPER_MIXES || scales->ne[0] < 3) {
        return builder_decline(builder, "the mixes are not those of %d streams", HYPER_STREAMS);
    }
    if (rounds < 1 || rounds > MOST_ROUNDS) {
        return builder_decline(builder, "%d rounds are not between 1 and %d", rounds, MOST_ROUNDS);
    }
    return true;
}

static balancing bind_balancing(struct builder *builder, struct node *comb) {
    const strided mixes = bind_strided(builder, ACCESS_READ, node_source(comb, 0)),
                  scales = bind_strided(builder, ACCESS_READ, node_source(comb, 1)),
                  biases = bind_strided(builder, ACCESS_READ, node_source(comb, 2));
    return (balancing){.logits = {mixes.address + FIRST_LOGIT * mixes.stride[0], mixes.stride[0]},
                       .token_stride = mixes.stride[1],
                       .biases = {biases.address + FIRST_LOGIT * biases.stride[0], biases.stride[0]},
                       .scale = scales.address + 2 * scales.stride[0],
                       .epsilon = node_float(comb, 0),
                       .rounds = node_word(comb, 1)};
}

bool lower_hc_comb(struct builder *builder, struct node *node) {
    const struct value *result = node->result;
    if (!balancing_check(builder, node)) {
        return false;
    }
    const hc_comb_arguments arguments = {.source = bind_balancing(builder, node),
                                         .result = bind_strided(builder, ACCESS_WRITE, result),
                                         .tokens = result->ne[2]};
    const uint32_t threads = builder_threads(builder, COMB_THREADS);
    const struct dispatch dispatch = {.kernel = {&shader_hc_comb, threads},
                                      .grid = {divide_up(arguments.tokens, threads)},
                                      WITH_ARGUMENTS(arguments),
                                      .flops =
                                          (uint64_t)value_elements(result) * arguments.source.rounds * 4};
    builder_emit(builder, &dispatch);
    return true;
}

static bool check_streams(struct builder *builder, const struct value *result, const struct value *streams) {
    return builder_require_type(builder, result, GGML_TYPE_F32, "the result") &&
           builder_require_type(builder, streams, GGML_TYPE_F32, "the residual") &&
           ((streams->ne[1] >= 1 && streams->ne[1] <= MOST_STREAMS) ||
            builder_decline(builder, "the number of streams is not between 1 and %d", MOST_STREAMS));
}

// Inserts a dimension of extent 1 into a view that has at most three.
static struct view with_unit_dimension(struct view view, int unit) {
    for (int dim = 3; dim > unit; dim--) {
        view.extent[dim] = view.extent[dim - 1];
        view.stride[dim] = view.stride[dim - 1];
    }
    view.extent[unit] = 1;
    return view;
}

bool lower_hc_pre(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *streams = node_source(node, 0),
                       *weights = node_source(node, 1);
    const int32_t gated = node_word(node, 1);
    if (gated != 0 && gated != 1) {
        return builder_decline_mode(builder, "weighting mode", gated);
    }
    if (!check_streams(builder, result, streams) ||
        !builder_require_type(builder, weights, GGML_TYPE_F32, "the list of weights")) {
        return false;
    }
    if (gated ? !same_shape(weights, streams)
              : weights->ne[0] != streams->ne[1] || weights->ne[1] != streams->ne[2]) {
        return builder_decline(builder, "the weights do not have the shape of this mode");
    }
    const struct view views[] = {with_unit_dimension(view_of(result), 1), view_of(streams),
                                 gated ? view_of(weights) : with_unit_dimension(view_of(weights), 0)};
    hc_pre_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &views[0]),
                                  .streams = bind_view(builder, ACCESS_READ, &views[1]),
                                  .weights = bind_view(builder, ACCESS_READ, &views[2]),
                                  .scale = node_float(node, 0)};
    const uint32_t width = views_width(views, COUNT_OF(views));
    struct dispatch dispatch = {
        .kernel = {&shader_hc_pre, .constants = {[HC_WIDTH_CONSTANT] = width,
                                                 [HC_STREAMS_CONSTANT] = streams->ne[1],
                                                 [HC_GATED_CONSTANT] = gated}},
        WITH_ARGUMENTS(arguments)};
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_hc_post(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *update = node_source(node, 0),
                       *streams = node_source(node, 1), *gates = node_source(node, 2),
                       *mixing = node_source(node, 3);
    if (!check_streams(builder, result, streams) ||
        !builder_require_type(builder, update, GGML_TYPE_F32, "the update") ||
        !builder_require_type(builder, gates, GGML_TYPE_F32, "the list of gates") ||
        (mixing && !builder_require_type(builder, mixing, GGML_TYPE_F32, "the mixing matrix"))) {
        return false;
    }
    const struct view views[] = {with_unit_dimension(view_of(update), 1), view_of(result), view_of(streams)};
    hc_post_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &views[1]),
                                   .streams = bind_view(builder, ACCESS_READ, &views[2]),
                                   .update = bind_view(builder, ACCESS_READ, &views[0]),
                                   .gates = bind_strided(builder, ACCESS_READ, gates),
                                   .mixing = bind_strided(builder, ACCESS_READ, mixing)};
    const uint32_t width = views_width(views, COUNT_OF(views));
    struct dispatch dispatch = {
        .kernel = {&shader_hc_post, .constants = {[HC_WIDTH_CONSTANT] = width,
                                                  [HC_STREAMS_CONSTANT] = streams->ne[1],
                                                  [HC_MIXES_CONSTANT] = mixing != NULL}},
        WITH_ARGUMENTS(arguments),
        .flops = 2 * (uint64_t)value_elements(result) * (mixing ? streams->ne[1] : 1)};
    arguments.shape = walk_elements(builder, views[0].extent, width, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}
