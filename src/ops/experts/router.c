// The router of a mixture of experts as one dispatch, rooted at its ARGSORT or, if the ids are given, at its
// GET_ROWS:
//   scores  = [SQRT of] SOFT_MAX(logits), UNARY(logits), or given
//   ids     = ARGSORT(scores [+ biases])
//   weights = GET_ROWS(scores, first ids) [/ CLAMP(SUM_ROWS(weights))] [* scale]
#include <math.h>

#include "ops/activation.h"
#include "ops/experts/experts.h"
#include "ops/fusion.h"
#include "ops/notes.h"
#include "ops/sort/sort.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_READERS 4

struct router {
    const struct ggml_tensor *logits, *biases, *scores, *ids;
    const struct ggml_tensor *weights;  // the last node absorbed so far that computes them
    const struct ggml_tensor *gathered; // the GET_ROWS, if the ids are given
    bool is_soft_max, takes_root, normalises;
    uint32_t function;
    float least_sum, greatest_sum, scale;
};

// The first `op` node that reads the tensor, or NULL.
static const struct ggml_tensor *find_reader(struct planner *planner, const struct ggml_tensor *tensor,
                                             enum ggml_op op) {
    const struct ggml_tensor *readers[MOST_READERS];
    const int count = tensor ? fusion_readers(planner, tensor, readers, MOST_READERS) : 0;
    for (int i = 0; i < count; i++) {
        if (readers[i]->op == op) {
            return readers[i];
        }
    }
    return NULL;
}

// Takes that node over. Its result will not be written unless the fusion ends there.
static struct node *absorb_next(struct planner *planner, const struct ggml_tensor *tensor, enum ggml_op op) {
    return fusion_absorb_producer(planner, find_reader(planner, tensor, op), op);
}

// The same for a reader of the tensor's RESHAPE, if it has one.
static struct node *absorb_after_reshape(struct planner *planner, const struct ggml_tensor *tensor,
                                         enum ggml_op op) {
    const struct ggml_tensor *reshaped = find_reader(planner, tensor, GGML_OP_RESHAPE);
    if (!find_reader(planner, reshaped, op)) {
        return absorb_next(planner, tensor, op);
    }
    return fusion_absorb_producer(planner, reshaped, GGML_OP_RESHAPE) ? absorb_next(planner, reshaped, op)
                                                                      : NULL;
}

static bool absorb_scores(struct planner *planner, struct router *router) {
    struct node *root = fusion_absorb_producer(planner, router->scores, GGML_OP_SQRT);
    const struct ggml_tensor *scores = root ? node_source(root, 0) : router->scores;
    struct node *soft_max = fusion_absorb_producer(planner, scores, GGML_OP_SOFT_MAX);
    struct node *unary = fusion_absorb_producer(planner, scores, GGML_OP_UNARY);
    struct activation activation = {0};
    if ((soft_max && node_float(soft_max, 0) != 1) ||
        (unary &&
         (!activation_read(planner, unary, &activation) || activation.function == ACTIVATION_XIELU))) {
        return false;
    }
    router->logits = soft_max || unary ? node_source(soft_max ? soft_max : unary, 0) : scores;
    router->is_soft_max = soft_max != NULL;
    router->takes_root = root != NULL;
    router->function = activation.function;
    return true;
}

static bool absorb_ranked(struct planner *planner, const struct ggml_tensor *ranked, struct router *router) {
    struct node *biased = find_reader(planner, ranked, GGML_OP_RESHAPE)
                              ? NULL
                              : fusion_absorb_producer(planner, ranked, GGML_OP_ADD);
    router->scores = biased ? node_source(biased, 0) : ranked;
    router->biases = biased ? node_source(biased, 1) : NULL;
    const bool absorbed = absorb_scores(planner, router);
    fusion_allow_sharing(planner, router->scores);
    return absorbed && router->biases != router->scores;
}

static bool absorb_gather(struct planner *planner, struct router *router) {
    struct node *gather = absorb_after_reshape(planner, router->scores, GGML_OP_GET_ROWS);
    if (!gather) {
        return false;
    }
    const struct ggml_tensor *table = node_source(gather, 0), *best = node_source(gather, 1),
                             *ids = router->ids;
    struct node view = {.tensor = best};
    router->weights = gather->tensor;
    return table->ne[0] == 1 && table->ne[1] == ids->ne[0] && best->op == GGML_OP_VIEW &&
           node_source(&view, 0) == ids && view_node_offset(&view) == 0 && best->ne[0] <= ids->ne[0] &&
           ggml_is_matrix(best) && best->ne[1] == ids->ne[1] && best->nb[0] == ids->nb[0] &&
           best->nb[1] == ids->nb[1];
}

// Returns true also if the weights are not normalised.
static bool absorb_normalisation(struct planner *planner, struct router *router) {
    struct node *sum = absorb_after_reshape(planner, router->weights, GGML_OP_SUM_ROWS);
    if (!sum) {
        return true;
    }
    const struct ggml_tensor *rows = node_source(sum, 0), *total = sum->tensor;
    struct node *clamp = absorb_next(planner, total, GGML_OP_CLAMP);
    if (clamp) {
        node_source(clamp, 0);
        router->least_sum = node_float(clamp, 0);
        router->greatest_sum = node_float(clamp, 1);
        total = clamp->tensor;
    }
    struct node *quotient = absorb_next(planner, total, GGML_OP_DIV);
    if (!quotient || node_source(quotient, 0) != rows || node_source(quotient, 1) != total ||
        rows->ne[0] != router->weights->ne[1]) {
        return false;
    }
    fusion_allow_sharing(planner, rows);
    router->normalises = true;
    router->weights = quotient->tensor;
    return true;
}

static void absorb_scale(struct planner *planner, struct router *router) {
    struct node *scale = absorb_after_reshape(planner, router->weights, GGML_OP_SCALE);
    if (scale) {
        node_source(scale, 0);
        router->scale = node_float(scale, 0);
        router->weights = scale->tensor;
    }
}

static bool kernel_fits(const struct router *router, uint32_t threads) {
    const struct ggml_tensor *logits = router->logits, *biases = router->biases;
    return logits->type == GGML_TYPE_F32 && ggml_is_matrix(logits) && logits->ne[0] <= threads &&
           router->ids->ne[0] <= threads && ggml_is_contiguous(router->ids) &&
           ggml_is_contiguous(router->weights) &&
           (!biases || (biases->type == GGML_TYPE_F32 && ggml_is_vector(biases) &&
                        ggml_is_contiguous(biases) && biases->ne[0] == logits->ne[0]));
}

// Scores that rise with their logits are ranked by those, which any other kernel can do with the same
// outcome.
static bool ranks_logits(const struct router *router) {
    return !router->gathered && !router->biases && !router->takes_root &&
           (router->function == ACTIVATION_IDENTITY || router->function == ACTIVATION_SIGMOID);
}

static void emit(struct planner *planner, const struct router *router, uint32_t threads) {
    const uint32_t tokens = router->ids->ne[1];
    const router_arguments arguments = {.logits = tensor_strided(router->logits),
                                        .biases = tensor_address(router->biases),
                                        .ids = tensor_address(router->ids),
                                        .weights = tensor_address(router->weights),
                                        .gathered = tensor_address(router->gathered),
                                        .experts = router->logits->ne[0],
                                        .used = ggml_nelements(router->weights) / tokens,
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
        .reads = {tensor_range(router->logits), tensor_range(router->biases),
                  tensor_range(router->gathered ? router->ids : NULL)},
        .writes = {tensor_range(router->gathered ? router->gathered : router->ids),
                   tensor_range(router->weights)}};
    planner_emit(planner, &dispatch);
    if (ranks_logits(router) && router->logits->nb[0] == sizeof(float) &&
        !ranges_overlap(tensor_range(router->weights), tensor_range(router->logits))) {
        note_leave(planner, &(struct note){NOTE_RANKING, router->ids, .logits = router->logits});
    }
}

static bool absorb_weights_and_emit(struct planner *planner, struct router *router) {
    router->least_sum = -INFINITY;
    router->greatest_sum = INFINITY;
    router->scale = 1;
    if (!absorb_normalisation(planner, router)) {
        return false;
    }
    absorb_scale(planner, router);
    const uint32_t threads =
        planner_threads(planner, min_u64(power_of_two_at_least(router->logits->ne[0]), SORT_MOST_THREADS));
    if (router->weights == router->gathered || !fusion_absorb_reader(planner, router->weights) ||
        !kernel_fits(router, threads)) {
        return false;
    }
    // A lone workgroup has read everything before it writes.
    if (router->ids->ne[1] == 1) {
        fusion_allow_overlap(planner, router->logits);
    }
    emit(planner, router, threads);
    return true;
}

bool fuse_router(struct planner *planner, struct node *node) {
    struct router router = {.ids = node->tensor};
    return node_word(node, 0) == GGML_SORT_ORDER_DESC &&
           absorb_ranked(planner, node_source(node, 0), &router) && absorb_gather(planner, &router) &&
           absorb_weights_and_emit(planner, &router);
}

bool fuse_router_with_ids(struct planner *planner, struct node *node) {
    const struct ggml_tensor *table = node_source(node, 0), *ids = node_source(node, 1);
    struct node *reshape = fusion_absorb_producer(planner, table, GGML_OP_RESHAPE);
    if (!reshape || tensor_behind_views(ids)->op == GGML_OP_ARGSORT) {
        return false;
    }
    struct router router = {
        .scores = node_source(reshape, 0), .ids = ids, .weights = node->tensor, .gathered = node->tensor};
    return table->ne[0] == 1 && table->ne[1] == router.scores->ne[0] && ids->type == GGML_TYPE_I32 &&
           ggml_is_matrix(ids) && ids->ne[1] == router.scores->ne[1] && ggml_is_contiguous(node->tensor) &&
           absorb_scores(planner, &router) && absorb_weights_and_emit(planner, &router);
}
