// DSV4_HC_COMB, DSV4_HC_PRE and DSV4_HC_POST.
#include "ops/hyper/hyper.h"

#include "ops/table.h"
#include "shaders.h"

#define FIRST_LOGIT 8
#define COMB_THREADS 32
// These bound the loops of one thread.
#define MOST_ROUNDS 4096
#define MOST_STREAMS 128

bool balancing_read(struct planner *planner, struct node *comb, balancing *source) {
    const struct ggml_tensor *mixes = node_source(comb, 0), *scales = node_source(comb, 1),
                             *biases = node_source(comb, 2);
    const int32_t rounds = node_word(comb, 1);
    if (!planner_require_type(planner, comb->tensor, GGML_TYPE_F32, "the result") ||
        !planner_require_type(planner, mixes, GGML_TYPE_F32, "the list of mixes") ||
        !planner_require_type(planner, scales, GGML_TYPE_F32, "the list of scales") ||
        !planner_require_type(planner, biases, GGML_TYPE_F32, "the list of biases")) {
        return false;
    }
    if (mixes->ne[0] != HYPER_MIXES || biases->ne[0] != HYPER_MIXES || scales->ne[0] < 3) {
        return planner_decline(planner, "the mixes are not those of %d streams", HYPER_STREAMS);
    }
    if (rounds < 1 || rounds > MOST_ROUNDS) {
        return planner_decline(planner, "%d rounds are not between 1 and %d", rounds, MOST_ROUNDS);
    }
    *source = (balancing){.logits = {tensor_address(mixes) + FIRST_LOGIT * mixes->nb[0], mixes->nb[0]},
                          .token_stride = mixes->nb[1],
                          .biases = {tensor_address(biases) + FIRST_LOGIT * biases->nb[0], biases->nb[0]},
                          .scale = tensor_address(scales) + 2 * scales->nb[0],
                          .epsilon = node_float(comb, 0),
                          .rounds = rounds};
    return true;
}

bool plan_hc_comb(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor;
    hc_comb_arguments arguments = {.result = tensor_strided(result), .tokens = result->ne[2]};
    if (!balancing_read(planner, node, &arguments.source)) {
        return false;
    }
    const uint32_t threads = planner_threads(planner, COMB_THREADS);
    const struct dispatch dispatch = {
        .kernel = {&shader_hc_comb, threads},
        .grid = {divide_up(arguments.tokens, threads)},
        WITH_ARGUMENTS(arguments),
        .reads = {tensor_range(node_source(node, 0)), tensor_range(node_source(node, 1)),
                  tensor_range(node_source(node, 2))},
        .writes = {tensor_range(result)},
        .flops = (uint64_t)ggml_nelements(result) * arguments.source.rounds * 4};
    planner_emit(planner, &dispatch);
    return true;
}

static bool check_streams(struct planner *planner, const struct ggml_tensor *result,
                          const struct ggml_tensor *streams) {
    return planner_require_type(planner, result, GGML_TYPE_F32, "the result") &&
           planner_require_type(planner, streams, GGML_TYPE_F32, "the residual") &&
           ((streams->ne[1] >= 1 && streams->ne[1] <= MOST_STREAMS) ||
            planner_decline(planner, "the number of streams is not between 1 and %d", MOST_STREAMS));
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

bool plan_hc_pre(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *streams = node_source(node, 0),
                             *weights = node_source(node, 1);
    const int32_t gated = HOST_HAS_NEWER_MODES ? node_word(node, 1) : 0;
    if (gated != 0 && gated != 1) {
        return planner_decline_mode(planner, "weighting mode", gated);
    }
    if (!check_streams(planner, result, streams) ||
        !planner_require_type(planner, weights, GGML_TYPE_F32, "the list of weights")) {
        return false;
    }
    if (gated ? !ggml_are_same_shape(weights, streams)
              : weights->ne[0] != streams->ne[1] || weights->ne[1] != streams->ne[2]) {
        return planner_decline(planner, "the weights do not have the shape of this mode");
    }
    const struct view views[] = {with_unit_dimension(view_of(result), 1), view_of(streams),
                                 gated ? view_of(weights) : with_unit_dimension(view_of(weights), 0)};
    hc_pre_arguments arguments = {.result = view_strided(&views[0]),
                                  .streams = view_strided(&views[1]),
                                  .weights = view_strided(&views[2]),
                                  .scale = HOST_HC_PRE_SCALE(node_float(node, 0))};
    const uint32_t width = views_width(views, COUNT_OF(views));
    struct dispatch dispatch = {.kernel = {&shader_hc_pre, .constants = {width, streams->ne[1], gated}},
                                WITH_ARGUMENTS(arguments),
                                .reads = {tensor_range(streams), tensor_range(weights)},
                                .writes = {tensor_range(result)}};
    arguments.shape = walk_elements(planner, views[0].extent, width, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}

bool plan_hc_post(struct planner *planner, struct node *node) {
    const struct ggml_tensor *result = node->tensor, *update = node_source(node, 0),
                             *streams = node_source(node, 1), *gates = node_source(node, 2),
                             *mixing = node_source(node, 3);
    if (!check_streams(planner, result, streams) ||
        !planner_require_type(planner, update, GGML_TYPE_F32, "the update") ||
        !planner_require_type(planner, gates, GGML_TYPE_F32, "the list of gates") ||
        (mixing && !planner_require_type(planner, mixing, GGML_TYPE_F32, "the mixing matrix"))) {
        return false;
    }
    const struct view views[] = {with_unit_dimension(view_of(update), 1), view_of(result), view_of(streams)};
    hc_post_arguments arguments = {.result = view_strided(&views[1]),
                                   .streams = view_strided(&views[2]),
                                   .update = view_strided(&views[0]),
                                   .gates = tensor_strided(gates),
                                   .mixing = tensor_strided(mixing)};
    const uint32_t width = views_width(views, COUNT_OF(views));
    struct dispatch dispatch = {
        .kernel = {&shader_hc_post, .constants = {width, streams->ne[1], mixing != NULL}},
        WITH_ARGUMENTS(arguments),
        .reads = {tensor_range(update), tensor_range(streams), tensor_range(gates), tensor_range(mixing)},
        .writes = {tensor_range(result)},
        .flops = 2 * (uint64_t)ggml_nelements(result) * (mixing ? streams->ne[1] : 1)};
    arguments.shape = walk_elements(planner, views[0].extent, width, &dispatch);
    planner_emit(planner, &dispatch);
    return true;
}
