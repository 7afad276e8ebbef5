#include "cases.h"

#include "host.h"
#include "host/version.h"

#include <math.h>
#include <string.h>

static struct ggml_tensor *activation(struct trial *trial, fill_fn *fill, int64_t ne0, int64_t ne1,
                                      int64_t ne2, int64_t ne3) {
    return trial_input(trial, INPUT_ACTIVATION, fill, GGML_TYPE_F32, ne0, ne1, ne2, ne3);
}

static struct ggml_tensor *resident(struct trial *trial, enum ggml_type type, int64_t ne0, int64_t ne1,
                                    int64_t ne2) {
    return trial_input(trial, INPUT_RESIDENT, fill_normal, type, ne0, ne1, ne2, 1);
}

static struct ggml_tensor *mul_mat(struct trial *trial) {
    struct spec *spec = &trial->spec;
    int64_t m = spec_size(spec, "m", 4096);
    int64_t k = spec_size(spec, "k", 4096);
    int64_t n = spec_size(spec, "n", 512);
    struct ggml_tensor *weights = resident(trial, spec_type(spec, "type", "q4_K"), k, m, 1);
    trial->flops = 2.0 * (double)ggml_nelements(weights) * (double)n;
    return ggml_mul_mat(trial->context, weights, activation(trial, fill_normal, k, n, 1, 1));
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

static struct ggml_tensor *mul_mat_id(struct trial *trial) {
    struct spec *spec = &trial->spec;
    int64_t m = spec_size(spec, "m", 512);
    int64_t k = spec_size(spec, "k", 2048);
    int64_t experts = spec_size(spec, "experts", 256);
    int64_t used = spec_size(spec, "used", 8);
    int64_t tokens = spec_size(spec, "tokens", 512);
    bool skewed = spec_choice(spec, "routing", "even", "skewed");
    int64_t rows_per_token = spec_choice(spec, "projection", "up", "down") ? used : 1;
    spec_require(spec, used <= experts, "used must be at most experts");

    struct ggml_tensor *weights = resident(trial, spec_type(spec, "type", "q4_K"), k, m, experts);
    struct ggml_tensor *rows = activation(trial, fill_normal, k, rows_per_token, tokens, 1);
    fill_fn *route = skewed ? fill_skewed_ranking : fill_even_ranking;
    struct ggml_tensor *ranking =
        trial_input(trial, INPUT_ROUTING, route, GGML_TYPE_I32, experts, tokens, 1, 1);
    struct ggml_tensor *ids = ggml_view_2d(trial->context, ranking, used, tokens, ranking->nb[1], 0);
    trial->flops = 2.0 * (double)m * (double)k * (double)(used * tokens);
    trial->unread_bytes = (idle_experts(experts, used, tokens, skewed) * (double)weights->nb[2]) +
                          ((double)((experts - used) * tokens) * sizeof(int32_t));
    return ggml_mul_mat_id(trial->context, weights, rows, ids);
}

static struct ggml_tensor *gated_delta_net(struct trial *trial) {
    struct spec *spec = &trial->spec;
    int64_t heads = spec_size(spec, "heads", 32);
    int64_t qk_heads = spec_size(spec, "qk_heads", heads);
    int64_t size = spec_size(spec, "size", 128);
    int64_t tokens = spec_size(spec, "tokens", 512);
    int64_t sequences = spec_size(spec, "sequences", 1);
    int64_t gate_channels = spec_choice(spec, "kda", "0", "1") ? size : 1;
    spec_require(spec, heads % qk_heads == 0, "heads must be a multiple of qk_heads");

    struct ggml_tensor *q = activation(trial, fill_unit_rows, size, qk_heads, tokens, sequences);
    struct ggml_tensor *k = activation(trial, fill_unit_rows, size, qk_heads, tokens, sequences);
    struct ggml_tensor *v = activation(trial, fill_normal, size, heads, tokens, sequences);
    struct ggml_tensor *gate = activation(trial, fill_log_decays, gate_channels, heads, tokens, sequences);
    struct ggml_tensor *beta = activation(trial, fill_fractions, 1, heads, tokens, sequences);
    struct ggml_tensor *state = activation(trial, fill_unit_rows, size, size, heads, sequences);
    // The recurrence's own count: a decay and three multiply-adds for each state element and token.
    trial->flops = 7.0 * (double)ggml_nelements(state) * (double)tokens;
    return ggml_gated_delta_net(trial->context, q, k, v, gate, beta, state, 1);
}

static struct ggml_tensor *flash_attn_ext(struct trial *trial) {
    struct spec *spec = &trial->spec;
    int64_t size = spec_size(spec, "size", 128);
    int64_t heads = spec_size(spec, "heads", 32);
    int64_t kv_heads = spec_size(spec, "kv_heads", heads);
    int64_t tokens = spec_size(spec, "tokens", 512);
    int64_t cells = spec_size(spec, "cells", 4096);
    enum ggml_type type = spec_type(spec, "type", "f16");
    bool causal = !spec_choice(spec, "mask", "causal", "none");
    spec_require(spec, heads % kv_heads == 0, "heads must be a multiple of kv_heads");
    spec_require(spec, !causal || tokens <= cells, "a causal mask needs at least as many cells as tokens");

    // As in a model, the heads of one token or cell lie together.
    struct ggml_context *context = trial->context;
    struct ggml_tensor *q = activation(trial, fill_normal, size, heads, tokens, 1);
    struct ggml_tensor *k = resident(trial, type, size, kv_heads, cells);
    struct ggml_tensor *v = resident(trial, type, size, kv_heads, cells);
    struct ggml_tensor *mask =
        causal ? trial_input(trial, INPUT_ACTIVATION, fill_causal_mask, GGML_TYPE_F16, cells, tokens, 1, 1)
               : NULL;
    q = ggml_permute(context, q, 0, 2, 1, 3);
    k = ggml_permute(context, k, 0, 2, 1, 3);
    v = ggml_permute(context, v, 0, 2, 1, 3);
    struct ggml_tensor *node = ggml_flash_attn_ext(context, q, k, v, mask, 1 / sqrtf((float)size), 0, 0);
    ggml_prec_set_acc(node, GGML_PREC_F32);
    double visible_cells = (double)cells - (causal ? (double)(tokens - 1) / 2 : 0);
    trial->flops = 4.0 * (double)ggml_nelements(q) * visible_cells;
    return node;
}

// The window is all of the first operand but its last row in each plane.
static struct ggml_tensor *acc(struct trial *trial) {
    struct spec *spec = &trial->spec;
    int64_t ne0 = spec_size(spec, "ne0", 256);
    int64_t ne1 = spec_size(spec, "ne1", 17);
    int64_t ne2 = spec_size(spec, "ne2", 2);
    int64_t ne3 = spec_size(spec, "ne3", 3);
    spec_require(spec, ne1 > 1, "ne1 must be at least 2");
    struct ggml_tensor *whole = activation(trial, fill_normal, ne0, ne1, ne2, ne3);
    struct ggml_tensor *part = activation(trial, fill_normal, ne0, ne1 - 1, ne2, ne3);
    trial->flops = (double)ggml_nelements(part);
    return ggml_acc(trial->context, whole, part, whole->nb[1], whole->nb[2], whole->nb[3], 0);
}

// The hyper-connection streams that both ops read: [width, streams, tokens].
static struct ggml_tensor *residual_streams(struct trial *trial) {
    struct spec *spec = &trial->spec;
    return activation(trial, fill_normal, spec_size(spec, "width", 4096), spec_size(spec, "streams", 4),
                      spec_size(spec, "tokens", 512), 1);
}

static struct ggml_tensor *dsv4_hc_pre(struct trial *trial) {
    struct ggml_tensor *streams = residual_streams(trial);
    struct ggml_tensor *weights = activation(trial, fill_fractions, streams->ne[1], streams->ne[2], 1, 1);
    trial->flops = 2.0 * (double)ggml_nelements(streams);
    return ggml_dsv4_hc_pre(trial->context, streams, weights);
}

static struct ggml_tensor *dsv4_hc_post(struct trial *trial) {
    struct ggml_tensor *streams = residual_streams(trial);
    const int64_t *ne = streams->ne;
    struct ggml_tensor *update = activation(trial, fill_normal, ne[0], ne[2], 1, 1);
    struct ggml_tensor *post = activation(trial, fill_fractions, ne[1], ne[2], 1, 1);
    struct ggml_tensor *comb = activation(trial, fill_fractions, ne[1], ne[1], ne[2], 1);
    trial->flops = 2.0 * (double)ggml_nelements(streams) * (double)(ne[1] + 1);
    return ggml_dsv4_hc_post(trial->context, update, streams, post, comb);
}

static const struct op_case CASES[] = {
    {"acc", acc, 1e-7},
    {"dsv4_hc_post", dsv4_hc_post, 1e-7},
    {"dsv4_hc_pre", dsv4_hc_pre, 1e-7},
    {"flash_attn_ext", flash_attn_ext, 5e-4},
    {"gated_delta_net", gated_delta_net, 1e-7},
    {"mul_mat", mul_mat, 5e-4},
    {"mul_mat_id", mul_mat_id, 5e-4},
};

const struct op_case *case_find(const char *name) {
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        if (strcmp(CASES[i].name, name) == 0) {
            return &CASES[i];
        }
    }
    fail("there is no model, suite or op named %s", name);
}
