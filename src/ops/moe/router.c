// The router of a mixture of experts as one dispatch, rooted at its ARGSORT or, if the ids are given, at its
// GET_ROWS:
//   scores  = [SQRT of] SOFT_MAX(logits), UNARY(logits), or given
//   ids     = ARGSORT(scores [+ biases])
//   weights = GET_ROWS(scores, first ids) [/ CLAMP(SUM_ROWS(weights))] [* scale]
#include <math.h>

#include "kernel/activation.h"
#include "kernel/match.h"
#include "ops/moe/moe.h"
#include "ops/sort/sort.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_READERS 4

struct router {
    const struct value *logits, *biases, *scores, *ids;
    const struct value *weights;  // the last node absorbed so far that computes them
    const struct value *gathered; // the GET_ROWS, if the ids are given
    bool is_soft_max, takes_root, normalises;
    uint32_t function;
    float least_sum, greatest_sum, scale;
};

// The first `op` node that reads the tensor, or NULL.
static const struct value *find_reader(struct builder *builder, const struct value *tensor, enum op op) {
    const struct value *readers[MOST_READERS];
    const int count = tensor ? fusion_readers(builder, tensor, readers, MOST_READERS) : 0;
    for (int i = 0; i < count; i++) {
        if (readers[i]->op == op) {
            return readers[i];
        }
    }
    return NULL;
}

// Takes that node over. Its result will not be written unless the fusion ends there.
static struct node *absorb_next(struct builder *builder, const struct value *tensor, enum op op) {
    return match_take(builder, producer_of(find_reader(builder, tensor, op), op));
}

// The same for a reader of the tensor's RESHAPE, if it has one.
static struct node *absorb_after_reshape(struct builder *builder, const struct value *tensor, enum op op) {
    const struct value *reshaped = find_reader(builder, tensor, OP_RESHAPE);
    if (!find_reader(builder, reshaped, op)) {
        return absorb_next(builder, tensor, op);
    }
    return match_take(builder, producer_of(reshaped, OP_RESHAPE)) ? absorb_next(builder, reshaped, op) : NULL;
}

static bool absorb_scores(struct builder *builder, struct router *router) {
    struct node *root = match_take(builder, producer_of(router->scores, OP_SQRT));
    const struct value *scores = root ? node_source(root, 0) : router->scores;
    struct node *soft_max = match_take(builder, producer_of(scores, OP_SOFT_MAX));
    struct node *unary = match_take(builder, producer_of(scores, OP_UNARY));
    struct activation activation = {0};
    if ((soft_max && node_float(soft_max, 0) != 1) ||
        (unary &&
         (!activation_read(builder, unary, &activation) || activation.function == ACTIVATION_XIELU))) {
        return false;
    }
    router->logits = soft_max || unary ? node_source(soft_max ? soft_max : unary, 0) : scores;
    router->is_soft_max = soft_max != NULL;
    router->takes_root = root != NULL;
    router->function = activation.function;
    return true;
}

static bool absorb_ranked(struct builder *builder, const struct value *ranked, struct router *router) {
    struct node *biased =
        find_reader(builder, ranked, OP_RESHAPE) ? NULL : match_take(builder, producer_of(ranked, OP_ADD));
    router->scores = biased ? node_source(biased, 0) : ranked;
    router->biases = biased ? node_source(biased, 1) : NULL;
    const bool absorbed = absorb_scores(builder, router);
    fusion_allow_sharing(builder, router->scores);
    return absorbed && router->biases != router->scores;
}

static bool absorb_gather(struct builder *builder, struct router *router) {
    struct node *gather = absorb_after_reshape(builder, router->scores, OP_GET_ROWS);
    if (!gather) {
        return false;
    }
    const struct value *table = node_source(gather, 0), *best = node_source(gather, 1), *ids = router->ids;
    struct node view = {.tensor = best};
    router->weights = gather->result;
    return table->ne[0] == 1 && table->ne[1] == ids->ne[0] && best->op == OP_VIEW &&
           node_source(&view, 0) == ids && view_node_offset(&view) == 0 && best->ne[0] <= ids->ne[0] &&
           value_is_matrix(best) && best->ne[1] == ids->ne[1] && best->nb[0] == ids->nb[0] &&
           best->nb[1] == ids->nb[1];
}

// Returns true also if the weights are not normalised.
static bool absorb_normalisation(struct builder *builder, struct router *router) {
    struct node *sum = absorb_after_reshape(builder, router->weights, OP_SUM_ROWS);
    if (!sum) {
        return true;
    }
    const struct value *rows = node_source(sum, 0), *total = sum->result;
    struct node *clamp = absorb_next(builder, total, OP_CLAMP);
    if (clamp) {
        node_source(clamp, 0);
        router->least_sum = node_float(clamp, 0);
        router->greatest_sum = node_float(clamp, 1);
        total = clamp->result;
    }
    struct node *quotient = absorb_next(builder, total, OP_DIV);
    if (!quotient || node_source(quotient, 0) != rows || node_source(quotient, 1) != total ||
        rows->ne[0] != router->weights->ne[1]) {
        return false;
    }
    fusion_allow_sharing(builder, rows);
    router->normalises = true;
    router->weights = quotient->result;
    return true;
}

static void absorb_scale(struct builder *builder, struct router *router) {
    struct node *scale = absorb_after_reshape(builder, router->weights, OP_SCALE);
    if (scale) {
        node_source(scale, 0);
        router->scale = node_float(scale, 0);
        router->weights = scale->result;
    }
}

static bool kernel_fits(const struct router *router, uint32_t threads) {
    const struct value *logits = router->logits, *biases = router->biases;
    return logits->type == GGML_TYPE_F32 && value_is_matrix(logits) && logits->ne[0] <= threads &&
           router->ids->ne[0] <= threads && value_is_contiguous(router->ids) &&
           value_is_contiguous(router->weights) &&
           (!biases || (biases->type == GGML_TYPE_F32 && value_is_vector(biases) &&
                        value_is_contiguous(biases) && biases->ne[0] == logits->ne[0]));
}

// Scores that rise with their logits are ranked by those, which any other kernel can do with the same
// outcome.
static bool ranks_logits(const struct router *router) {
    return !router->gathered && !router->biases && !router->takes_root &&
           (router->function == ACTIVATION_IDENTITY || router->function == ACTIVATION_SIGMOID);
}

static void emit(struct builder *builder, const struct router *router, uint32_t threads) {
    const uint32_t tokens = router->ids->ne[1];
    const router_arguments arguments = {.logits = value_strided(router->logits),
                                        .biases = value_address(router->biases),
                                        .ids = value_address(router->ids),
                                        .weights = value_address(router->weights),
                                        .gathered = value_address(router->gathered),
                                        .experts = router->logits->ne[0],
                                        .used = value_elements(router->weights) / tokens,
                                        .least_sum = router->least_sum,
                                        .greatest_sum = router->greatest_sum,
                                        .scale = router->scale};
    const struct dispatch dispatch = {
        .kernel = {&shader_router,
                   threads,
                   {router->is_soft_max, router->function, router->normalises, ranks_logits(router),
                    router->takes_root, router->gathered != NULL}},
        .grid = {tokens},
        WITH_ARGUMENTS(arguments),
        .reads = {value_range(router->logits), value_range(router->biases),
                  value_range(router->gathered ? router->ids : NULL)},
        .writes = {value_range(router->gathered ? router->gathered : router->ids),
                   value_range(router->weights)}};
    builder_emit(builder, &dispatch);
    if (ranks_logits(router) && router->logits->nb[0] == sizeof(float) &&
        !ranges_overlap(value_range(router->weights), value_range(router->logits))) {
        note_leave(builder, &(struct note){NOTE_RANKING, router->ids, .logits = router->logits});
    }
}

static bool absorb_weights_and_emit(struct builder *builder, struct router *router) {
    router->least_sum = -INFINITY;
    router->greatest_sum = INFINITY;
    router->scale = 1;
    if (!absorb_normalisation(builder, router)) {
        return false;
    }
    absorb_scale(builder, router);
    const uint32_t threads =
        builder_threads(builder, min_u64(power_of_two_at_least(router->logits->ne[0]), SORT_MOST_THREADS));
    if (router->weights == router->gathered || !match_take_result(builder, router->weights) ||
        !kernel_fits(router, threads)) {
        return false;
    }
    // A lone workgroup has read everything before it writes.
    if (router->ids->ne[1] == 1) {
        fusion_allow_overlap(builder, router->logits);
    }
    emit(builder, router, threads);
    return true;
}

bool fuse_router(struct builder *builder, struct node *node) {
    struct router router = {.ids = node->result};
    return node_word(node, 0) == GGML_SORT_ORDER_DESC &&
           absorb_ranked(builder, node_source(node, 0), &router) && absorb_gather(builder, &router) &&
           absorb_weights_and_emit(builder, &router);
}

bool fuse_router_with_ids(struct builder *builder, struct node *node) {
    const struct value *table = node_source(node, 0), *ids = node_source(node, 1);
    struct node *reshape = match_take(builder, producer_of(table, OP_RESHAPE));
    if (!reshape || tensor_behind_views(ids)->op == OP_ARGSORT) {
        return false;
    }
    struct router router = {
        .scores = node_source(reshape, 0), .ids = ids, .weights = node->result, .gathered = node->result};
    return table->ne[0] == 1 && table->ne[1] == router.scores->ne[0] && ids->type == GGML_TYPE_I32 &&
           value_is_matrix(ids) && ids->ne[1] == router.scores->ne[1] && value_is_contiguous(node->result) &&
           absorb_scores(builder, &router) && absorb_weights_and_emit(builder, &router);
}
