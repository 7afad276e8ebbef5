#include "cases.h"

#include "tool.h"

#include <math.h>
#include <string.h>

static void require(const struct spec *spec, bool holds, const char *rule) {
    if (!holds) {
        fail("%s: %s", spec->op, rule);
    }
}

static int64_t size_of(struct spec *spec, const char *key, int64_t fallback) {
    const char *text = spec_value(spec, key, NULL);
    char *end = NULL;
    const int64_t size = text ? strtoll(text, &end, 10) : fallback;
    if (text && (*end || size < 1 || size > INT32_MAX)) {
        fail("%s: %s=%s is not a positive 32-bit integer", spec->op, key, text);
    }
    return size;
}

// One that ggml can both write and read as weights.
static enum ggml_type type_of(struct spec *spec, const char *key, const char *fallback) {
    const char *name = spec_value(spec, key, fallback);
    enum ggml_type type = GGML_TYPE_F32;
    if (!spec_find_type(name, &type) || (type != GGML_TYPE_F32 && !ggml_get_type_traits(type)->to_float)) {
        fail("%s: %s=%s is not a weight type", spec->op, key, name);
    }
    return type;
}

// True for the word `chosen`; false for `fallback`, or when the key is absent.
static bool is_chosen(struct spec *spec, const char *key, const char *fallback, const char *chosen) {
    const char *word = spec_value(spec, key, fallback);
    if (strcmp(word, fallback) != 0 && strcmp(word, chosen) != 0) {
        fail("%s: %s is %s or %s, not %s", spec->op, key, fallback, chosen, word);
    }
    return strcmp(word, chosen) == 0;
}

// FILL_UNIFORM gives fractions.
static struct ggml_tensor *activation(struct op_case *op, enum fill fill, int64_t ne0, int64_t ne1,
                                      int64_t ne2, int64_t ne3) {
    return CASE_INPUT(&op->seeded, {ne0, ne1, ne2, ne3}, .most = 1, .fill = fill);
}

static struct ggml_tensor *resident(struct op_case *op, enum ggml_type type, int64_t ne0, int64_t ne1,
                                    int64_t ne2) {
    require(&op->spec, ne0 % ggml_blck_size(type) == 0, "a row must be a whole number of blocks");
    op->roles[op->seeded.input_count] = INPUT_RESIDENT;
    return CASE_INPUT(&op->seeded, {ne0, ne1, ne2}, type, .fill = FILL_NORMAL);
}

static struct ggml_tensor *mul_mat(struct op_case *op) {
    struct spec *spec = &op->spec;
    int64_t m = size_of(spec, "m", 4096);
    int64_t k = size_of(spec, "k", 4096);
    int64_t n = size_of(spec, "n", 512);
    struct ggml_tensor *weights = resident(op, type_of(spec, "type", "q4_K"), k, m, 1);
    op->flops = 2.0 * (double)ggml_nelements(weights) * (double)n;
    return ggml_mul_mat(op->seeded.context, weights, activation(op, FILL_NORMAL, k, n, 1, 1));
}

// The expected number of experts that no token picks. Exact for even routing, close for skewed.
static double idle_experts(int64_t experts, int64_t used, int64_t tokens, bool skewed) {
    // A token picks the experts that arrive before a deadline: find the one at which `used` have.
    double deadline = 0;
    double idle = 0;
    for (int step = 0; step < 32; step++) {
        double arrived = 0;
        double slope = 0;
        idle = 0;
        for (int64_t n = 1; n <= experts; n++) {
            double rate = skewed ? 1.0 / (double)n : 1;
            double waiting = exp(-rate * deadline);
            arrived += 1 - waiting;
            slope += rate * waiting;
            idle += pow(waiting, (double)tokens);
        }
        if ((double)used - arrived < 1e-6) {
            break;
        }
        deadline += ((double)used - arrived) / slope;
    }
    return idle;
}

static struct ggml_tensor *mul_mat_id(struct op_case *op) {
    struct spec *spec = &op->spec;
    int64_t m = size_of(spec, "m", 512);
    int64_t k = size_of(spec, "k", 2048);
    int64_t experts = size_of(spec, "experts", 256);
    int64_t used = size_of(spec, "used", 8);
    int64_t tokens = size_of(spec, "tokens", 512);
    bool skewed = is_chosen(spec, "routing", "even", "skewed");
    int64_t rows_per_token = is_chosen(spec, "projection", "up", "down") ? used : 1;
    require(spec, used <= experts, "used must be at most experts");

    struct ggml_tensor *weights = resident(op, type_of(spec, "type", "q4_K"), k, m, experts);
    struct ggml_tensor *rows = activation(op, FILL_NORMAL, k, rows_per_token, tokens, 1);
    op->roles[op->seeded.input_count] = INPUT_ROUTING;
    struct ggml_tensor *ranking =
        CASE_INPUT(&op->seeded, {experts, tokens}, GGML_TYPE_I32, .most = (float)experts - 1,
                   .fill = skewed ? FILL_SKEWED_RANKING : FILL_DISTINCT);
    struct ggml_tensor *ids = ggml_view_2d(op->seeded.context, ranking, used, tokens, ranking->nb[1], 0);
    op->flops = 2.0 * (double)m * (double)k * (double)(used * tokens);
    op->unread_bytes = (idle_experts(experts, used, tokens, skewed) * (double)weights->nb[2]) +
                       ((double)((experts - used) * tokens) * sizeof(int32_t));
    return ggml_mul_mat_id(op->seeded.context, weights, rows, ids);
}

static struct ggml_tensor *gated_delta_net(struct op_case *op) {
    struct spec *spec = &op->spec;
    int64_t heads = size_of(spec, "heads", 32);
    int64_t qk_heads = size_of(spec, "qk_heads", heads);
    int64_t size = size_of(spec, "size", 128);
    int64_t tokens = size_of(spec, "tokens", 512);
    int64_t sequences = size_of(spec, "sequences", 1);
    int64_t gate_channels = is_chosen(spec, "kda", "0", "1") ? size : 1;
    require(spec, heads % qk_heads == 0, "heads must be a multiple of qk_heads");

    struct ggml_tensor *q = activation(op, FILL_UNIT_ROWS, size, qk_heads, tokens, sequences);
    struct ggml_tensor *k = activation(op, FILL_UNIT_ROWS, size, qk_heads, tokens, sequences);
    struct ggml_tensor *v = activation(op, FILL_NORMAL, size, heads, tokens, sequences);
    struct ggml_tensor *gate = activation(op, FILL_LOG_DECAYS, gate_channels, heads, tokens, sequences);
    struct ggml_tensor *beta = activation(op, FILL_UNIFORM, 1, heads, tokens, sequences);
    struct ggml_tensor *state = activation(op, FILL_UNIT_ROWS, size, size, heads, sequences);
    // The recurrence's own count: a decay and three multiply-adds for each state element and token.
    op->flops = 7.0 * (double)ggml_nelements(state) * (double)tokens;
    return ggml_gated_delta_net(op->seeded.context, q, k, v, gate, beta, state, 1);
}

// Mamba-2, which has one decay rate for each head.
static struct ggml_tensor *ssm_scan(struct op_case *op) {
    struct spec *spec = &op->spec;
    int64_t heads = size_of(spec, "heads", 64);
    int64_t groups = size_of(spec, "groups", 8);
    int64_t size = size_of(spec, "size", 64);
    int64_t state_size = size_of(spec, "state_size", 128);
    int64_t tokens = size_of(spec, "tokens", 512);
    require(spec, heads % groups == 0, "heads must be a multiple of groups");

    struct ggml_tensor *state = activation(op, FILL_UNIT_ROWS, state_size, size, heads, 1);
    struct ggml_tensor *x = activation(op, FILL_NORMAL, size, heads, tokens, 1);
    struct ggml_tensor *steps = activation(op, FILL_NORMAL, heads, tokens, 1, 1);
    struct ggml_tensor *rates = activation(op, FILL_LOG_DECAYS, 1, heads, 1, 1);
    struct ggml_tensor *b = activation(op, FILL_UNIT_ROWS, state_size, groups, tokens, 1);
    struct ggml_tensor *c = activation(op, FILL_UNIT_ROWS, state_size, groups, tokens, 1);
    struct ggml_tensor *ids = CASE_INPUT(&op->seeded, {1}, GGML_TYPE_I32, .fill = FILL_DISTINCT);
    // A decay and two multiply-adds for each state element and token.
    op->flops = 5.0 * (double)ggml_nelements(state) * (double)tokens;
    return ggml_ssm_scan(op->seeded.context, state, x, steps, rates, b, c, ids, 1);
}

static struct ggml_tensor *flash_attn_ext(struct op_case *op) {
    struct spec *spec = &op->spec;
    int64_t size = size_of(spec, "size", 128);
    int64_t heads = size_of(spec, "heads", 32);
    int64_t kv_heads = size_of(spec, "kv_heads", heads);
    int64_t tokens = size_of(spec, "tokens", 512);
    int64_t cells = size_of(spec, "cells", 4096);
    enum ggml_type type = type_of(spec, "type", "f16");
    bool causal = !is_chosen(spec, "mask", "causal", "none");
    require(spec, heads % kv_heads == 0, "heads must be a multiple of kv_heads");
    require(spec, !causal || tokens <= cells, "a causal mask needs at least as many cells as tokens");

    // As in a model, the heads of one token or cell lie together.
    struct ggml_context *context = op->seeded.context;
    struct ggml_tensor *q = activation(op, FILL_NORMAL, size, heads, tokens, 1);
    struct ggml_tensor *k = resident(op, type, size, kv_heads, cells);
    struct ggml_tensor *v = resident(op, type, size, kv_heads, cells);
    struct ggml_tensor *mask =
        causal ? CASE_INPUT(&op->seeded, {cells, tokens}, GGML_TYPE_F16, .fill = FILL_CAUSAL_MASK) : NULL;
    q = ggml_permute(context, q, 0, 2, 1, 3);
    k = ggml_permute(context, k, 0, 2, 1, 3);
    v = ggml_permute(context, v, 0, 2, 1, 3);
    struct ggml_tensor *node = ggml_flash_attn_ext(context, q, k, v, mask, 1 / sqrtf((float)size), 0, 0);
    node->op_params[3] = GGML_PREC_F32; // as ggml_prec_set_acc, which llama.cpp v0.4.0 lacks
    double visible_cells = (double)cells - (causal ? (double)(tokens - 1) / 2 : 0);
    op->flops = 4.0 * (double)ggml_nelements(q) * visible_cells;
    return node;
}

// The window is all of the first operand but its last row in each plane.
static struct ggml_tensor *acc(struct op_case *op) {
    struct spec *spec = &op->spec;
    int64_t ne0 = size_of(spec, "ne0", 256);
    int64_t ne1 = size_of(spec, "ne1", 17);
    int64_t ne2 = size_of(spec, "ne2", 2);
    int64_t ne3 = size_of(spec, "ne3", 3);
    require(spec, ne1 > 1, "ne1 must be at least 2");
    struct ggml_tensor *whole = activation(op, FILL_NORMAL, ne0, ne1, ne2, ne3);
    struct ggml_tensor *part = activation(op, FILL_NORMAL, ne0, ne1 - 1, ne2, ne3);
    op->flops = (double)ggml_nelements(part);
    return ggml_acc(op->seeded.context, whole, part, whole->nb[1], whole->nb[2], whole->nb[3], 0);
}

// The hyper-connection streams that both ops read: [width, streams, tokens].
static struct ggml_tensor *residual_streams(struct op_case *op) {
    struct spec *spec = &op->spec;
    return activation(op, FILL_NORMAL, size_of(spec, "width", 4096), size_of(spec, "streams", 4),
                      size_of(spec, "tokens", 512), 1);
}

static struct ggml_tensor *dsv4_hc_pre(struct op_case *op) {
    struct ggml_tensor *streams = residual_streams(op);
    struct ggml_tensor *weights = activation(op, FILL_UNIFORM, streams->ne[1], streams->ne[2], 1, 1);
    op->flops = 2.0 * (double)ggml_nelements(streams);
    return ggml_dsv4_hc_pre(op->seeded.context, streams, weights);
}

static struct ggml_tensor *dsv4_hc_post(struct op_case *op) {
    struct ggml_tensor *streams = residual_streams(op);
    const int64_t *ne = streams->ne;
    struct ggml_tensor *update = activation(op, FILL_NORMAL, ne[0], ne[2], 1, 1);
    struct ggml_tensor *post = activation(op, FILL_UNIFORM, ne[1], ne[2], 1, 1);
    struct ggml_tensor *comb = activation(op, FILL_UNIFORM, ne[1], ne[1], ne[2], 1);
    op->flops = 2.0 * (double)ggml_nelements(streams) * (double)(ne[1] + 1);
    return ggml_dsv4_hc_post(op->seeded.context, update, streams, post, comb);
}

static const struct {
    const char *name;
    struct ggml_tensor *(*build)(struct op_case *op);
} builders[] = {
    {"acc", acc},
    {"dsv4_hc_post", dsv4_hc_post},
    {"dsv4_hc_pre", dsv4_hc_pre},
    {"flash_attn_ext", flash_attn_ext},
    {"gated_delta_net", gated_delta_net},
    {"mul_mat", mul_mat},
    {"mul_mat_id", mul_mat_id},
    {"ssm_scan", ssm_scan},
};

void op_case_build(struct op_case *op, const char *text) {
    *op = (struct op_case){0};
    struct error error = {0};
    if (!spec_parse(text, &op->spec, &error) || !case_init(&op->seeded, 0, &error)) {
        fail("%s", error.text);
    }
    size_t index = 0;
    while (strcmp(builders[index].name, op->spec.op) != 0) {
        if (++index == COUNT_OF(builders)) {
            fail("there is no model, suite or op named %s", op->spec.op);
        }
    }
    case_output(&op->seeded, builders[index].build(op));
    if (spec_unread_key(&op->spec)) {
        fail("%s: the key %s is unknown or repeated", op->spec.op, spec_unread_key(&op->spec));
    }
}
