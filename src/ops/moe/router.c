// The router of a mixture of experts as one dispatch, rooted at its ARGSORT or, if the ids are given, at its
// GET_ROWS:
//   scores  = [SQRT of] SOFT_MAX(logits), UNARY(logits), or given
//   ids     = ARGSORT(scores [+ biases])
//   weights = [SOFT_MAX of] GET_ROWS(scores, first ids) [/ CLAMP(SUM_ROWS(weights))] [* scale]
#include <math.h>

#include "kernel/activation.h"
#include "kernel/bitonic.h"
#include "kernel/match.h"
#include "ops/moe/moe.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_READERS 4
#define MOST_EXPERTS BITONIC_MOST_THREADS // one for each thread of a workgroup

struct router {
    const struct value *logits, *biases, *scores, *ids;
    struct node *last;            // the last node taken so far on the way to the weights
    const struct value *gathered; // the GET_ROWS, if the ids are given
    bool is_soft_max, takes_root, soft_max_weights, normalises;
    uint32_t function;
    float least_sum, greatest_sum, scale;
};

// The first `op` node that reads the node's result through any view, or NULL.
static struct node *find_reader(const struct node *node, enum op op) {
    struct node *readers[MOST_READERS];
    const int count = node ? node_readers(node, readers, MOST_READERS) : 0;
    for (int i = 0; i < count; i++) {
        if (readers[i]->op == op) {
            return readers[i];
        }
    }
    return NULL;
}

// Whether `value` is the node's result or a reshape of it.
static bool is_result_of(const struct value *value, const struct node *node) {
    return reshaped_producer_of(value, node->op) == node && value->type == GGML_TYPE_F32;
}

static bool take_scoring(struct builder *builder, struct router *router) {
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

// Experts that pick for themselves need biased scores in memory. The router's matmul then computes them.
static void take_scores(struct builder *builder, struct router *router) {
    const struct mark mark = match_mark(builder);
    router->logits = router->scores;
    struct router scoring = *router;
    if (match_commit(builder, &mark, take_scoring(builder, &scoring))) {
        *router = scoring;
    }
}

// Whether GET_ROWS's table is the scores [experts, tokens], reshaped to rows of one element.
static bool is_table_of(const struct value *table, const struct value *scores) {
    return table->storage == scores->storage && table->offset == scores->offset &&
           table->producer == scores->producer && table->type == scores->type && value_is_contiguous(table) &&
           value_is_contiguous(scores) && table->ne[0] == 1 && table->ne[1] == scores->ne[0] &&
           value_elements(table) == value_elements(scores);
}

// The GET_ROWS that picks from the scores by the start of each row of the ids. The ids have many readers.
static struct node *find_gather(const struct value *scores, const struct value *ids) {
    struct node *gather = find_reader(scores->producer, OP_GET_ROWS);
    if (!gather) {
        return NULL;
    }
    const struct value *best = gather->sources[1];
    const bool fits = is_table_of(gather->sources[0], scores) && best->storage == ids->storage &&
                      best->producer == ids->producer && best->offset == ids->offset &&
                      best->ne[0] <= ids->ne[0] && value_is_matrix(best) && best->ne[1] == ids->ne[1] &&
                      best->nb[0] == ids->nb[0] && (best->ne[1] == 1 || best->nb[1] == ids->nb[1]);
    return fits ? gather : NULL;
}

// An ADD that is ranked is a bias for the choice alone, unless the weights are gathered from it too.
static bool take_scores_and_gather(struct builder *builder, const struct value *ranked,
                                   struct router *router) {
    struct node *biased =
        find_gather(ranked, router->ids) ? NULL : match_take(builder, producer_of(ranked, OP_ADD));
    router->scores = biased ? node_source(biased, 0) : ranked;
    router->biases = biased ? node_source(biased, 1) : NULL;
    router->last = match_take(builder, find_gather(router->scores, router->ids));
    if (!router->last) {
        return false;
    }
    node_source(router->last, 0);
    node_source(router->last, 1);
    take_scores(builder, router);
    return !biased || router->biases->storage != router->scores->storage;
}

// The kernel has room for one soft max, of the scores or of the weights. Returns true also if the weights
// have none.
static bool take_soft_max_of_weights(struct builder *builder, struct router *router) {
    const struct node *gather = router->last;
    struct node *soft_max =
        router->is_soft_max ? NULL : match_take(builder, find_reader(gather, OP_SOFT_MAX));
    if (!soft_max) {
        return true;
    }
    router->soft_max_weights = true;
    router->last = soft_max;
    return is_result_of(node_source(soft_max, 0), gather) &&
           soft_max->result->ne[0] == gather->result->ne[1] && node_float(soft_max, 0) == 1;
}

// Returns true also if the weights are not normalised.
static bool take_normalisation(struct builder *builder, struct router *router) {
    struct node *total = match_take(builder, find_reader(router->last, OP_SUM_ROWS));
    if (!total) {
        return true;
    }
    const struct value *rows = node_source(total, 0);
    struct node *clamp = match_take(builder, find_reader(total, OP_CLAMP));
    if (clamp) {
        if (!same_value(node_source(clamp, 0), total->result)) {
            return false;
        }
        router->least_sum = node_float(clamp, 0);
        router->greatest_sum = node_float(clamp, 1);
        total = clamp;
    }
    struct node *quotient = match_take(builder, find_reader(total, OP_DIV));
    if (!quotient || !is_result_of(rows, router->last) || !same_value(node_source(quotient, 0), rows) ||
        !same_value(node_source(quotient, 1), total->result) ||
        rows->ne[0] * router->ids->ne[1] != value_elements(rows)) {
        return false;
    }
    router->normalises = true;
    router->last = quotient;
    return true;
}

static void take_scale(struct builder *builder, struct router *router) {
    struct node *scale = find_reader(router->last, OP_SCALE);
    if (scale && is_result_of(scale->sources[0], router->last) && match_take(builder, scale)) {
        node_source(scale, 0);
        router->scale = node_float(scale, 0);
        router->last = scale;
    }
}

static bool kernel_fits(const struct router *router, uint32_t threads) {
    const struct value *logits = router->logits, *biases = router->biases;
    return logits->type == GGML_TYPE_F32 && value_is_matrix(logits) && logits->ne[0] <= threads &&
           router->ids->ne[0] <= threads && value_is_contiguous(router->ids) &&
           value_is_contiguous(router->last->result) &&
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
    const router_arguments arguments = {
        .logits = bind_strided(builder, ACCESS_READ, router->logits),
        .biases = bind_value(builder, ACCESS_READ, router->biases),
        .ids = bind_value(builder, router->gathered ? ACCESS_READ : ACCESS_WRITE, router->ids),
        .weights = bind_value(builder, ACCESS_WRITE, router->last->result),
        .gathered = bind_value(builder, ACCESS_WRITE, router->gathered),
        .experts = router->logits->ne[0],
        .used = value_elements(router->last->result) / tokens,
        .least_sum = router->least_sum,
        .greatest_sum = router->greatest_sum,
        .scale = router->scale};
    const struct dispatch dispatch = {
        .kernel = {&shader_router,
                   threads,
                   {[ROUTER_SOFT_MAX_CONSTANT] = router->is_soft_max,
                    [ROUTER_FUNCTION_CONSTANT] = router->function,
                    [ROUTER_SOFT_MAX_WEIGHTS_CONSTANT] = router->soft_max_weights,
                    [ROUTER_NORMALISES_CONSTANT] = router->normalises,
                    [ROUTER_RANKS_LOGITS_CONSTANT] = ranks_logits(router),
                    [ROUTER_TAKES_ROOT_CONSTANT] = router->takes_root,
                    [ROUTER_IDS_ARE_GIVEN_CONSTANT] = router->gathered != NULL}},
        .grid = {tokens},
        WITH_ARGUMENTS(arguments)};
    builder_emit(builder, &dispatch);
}

static bool take_weights_and_emit(struct builder *builder, struct router *router) {
    router->least_sum = -INFINITY;
    router->greatest_sum = INFINITY;
    router->scale = 1;
    if (!take_soft_max_of_weights(builder, router) || !take_normalisation(builder, router)) {
        return false;
    }
    take_scale(builder, router);
    const uint32_t threads =
        builder_threads(builder, min_u64(power_of_two_at_least(router->logits->ne[0]), MOST_EXPERTS));
    if (router->last->result == router->gathered || !match_take_result(builder, router->last) ||
        !kernel_fits(router, threads)) {
        return false;
    }
    emit(builder, router, threads);
    return true;
}

bool fuse_router(struct builder *builder, struct node *node) {
    struct router router = {.ids = node->result};
    return node_word(node, 0) == GGML_SORT_ORDER_DESC &&
           take_scores_and_gather(builder, node_source(node, 0), &router) &&
           take_weights_and_emit(builder, &router);
}

bool fuse_router_with_ids(struct builder *builder, struct node *node) {
    const struct value *table = node_source(node, 0), *ids = node_source(node, 1);
    if (table->ne[0] != 1 || table->ne[3] != 1 || !value_is_contiguous(table) ||
        viewed_producer_of(ids, OP_ARGSORT)) {
        return false;
    }
    const struct value shape =
        value_packed(table->type, (int64_t[GGML_MAX_DIMS]){table->ne[1], table->ne[2]}, 0);
    const struct value scores = value_laid_over(&shape, table);
    struct router router = {.scores = &scores, .ids = ids, .last = node, .gathered = node->result};
    take_scores(builder, &router);
    return ids->type == GGML_TYPE_I32 && value_is_matrix(ids) && ids->ne[1] == scores.ne[1] &&
           value_is_contiguous(node->result) && take_weights_and_emit(builder, &router);
}
