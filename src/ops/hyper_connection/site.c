// The fusions of a hyper-connection site. With gates(m) = SCALE(SIGMOID(ADD(MUL(m, scale), biases))):
//   streams   = DSV4_HC_POST(update, old streams, gates(old mixes), mixing)
//   mixes     = MUL_MAT(projection, RMS_NORM(streams as one row))
//   collapsed = DSV4_HC_PRE(streams, gates(the first four mixes))
// All three are written: the next site needs the streams and the mixes. A model's head has only four mixes,
// and spells its PRE out as a sum of products.
#include "ops/hyper_connection/site.h"

#include "kernel/activation.h"
#include "kernel/match.h"
#include "kernel/rms_norm.h"
#include "ops/matmul/matmul.h"
#include "ops/table.h"
#include "shaders.h"

// Beyond this, reading the projection for each token would cost too much.
#define MOST_TOKENS 8
#define MOST_WIDTH 16384
#define MOST_MIX_READERS 4

// sigmoid(mixes * scale + biases) * factor + offset, for four mixes of each token.
struct gates {
    const struct value *mixes, *scale, *biases;
    float factor, offset;
};

struct post {
    const struct value *update, *old_streams, *mixing;
    struct gates gates;
};

struct pre {
    const struct value *streams, *collapsed;
    struct gates gates;
    float scale;
};

static bool is_packed(const struct value *value) {
    return value->type == GGML_TYPE_F32 && value_is_contiguous(value) && value_address(value) % 16 == 0;
}

static bool kernels_fit(const struct value *streams) {
    return is_packed(streams) && streams->ne[0] % SITE_SLICE == 0 && streams->ne[0] <= MOST_WIDTH &&
           streams->ne[1] == HYPER_STREAMS && streams->ne[2] <= MOST_TOKENS && streams->ne[3] == 1;
}

// Whether both start at the same byte of the same write.
static bool same_start(const struct value *a, const struct value *b) {
    const struct value laid = value_laid_over(b, a);
    return same_value(&laid, b);
}

static bool take_gates(struct builder *builder, const struct value *value, struct gates *gates) {
    struct node *scale = match_take(builder, producer_of(value, OP_SCALE));
    // This is no optional part: PRE's gates come after the root, so they are legal only all together.
    struct node *unary = scale ? match_take(builder, producer_of(node_source(scale, 0), OP_UNARY)) : NULL;
    if (!unary || node_word(unary, 0) != ACTIVATION_SIGMOID) {
        return false;
    }
    struct node *sum = match_take(builder, producer_of(node_source(unary, 0), OP_ADD));
    struct node *mul = sum ? match_take(builder, producer_of(node_source(sum, 0), OP_MUL)) : NULL;
    if (!mul) {
        return false;
    }
    *gates = (struct gates){.mixes = node_source(mul, 0),
                            .scale = node_source(mul, 1),
                            .biases = node_source(sum, 1),
                            .factor = node_float(scale, 0),
                            .offset = node_float(scale, 1)};
    return gates->mixes->type == GGML_TYPE_F32 && gates->mixes->nb[0] == sizeof(float) &&
           gates->scale->type == GGML_TYPE_F32 && value_is_scalar(gates->scale) &&
           gates->biases->type == GGML_TYPE_F32 && value_is_contiguous(gates->biases) &&
           value_is_vector(gates->biases) && gates->biases->ne[0] == HYPER_STREAMS;
}

// Reads a POST node, and takes its gates. Its COMB is a long serial chain, which is better off as a dispatch
// of its own beside the block that computes the update.
static bool read_post(struct builder *builder, struct node *node, struct post *post) {
    *post = (struct post){node_source(node, 0), node_source(node, 1), node_source(node, 3)};
    return post->mixing && is_packed(post->mixing) &&
           value_elements(post->mixing) == (int64_t)HYPER_STREAMS * HYPER_STREAMS * node->result->ne[2] &&
           take_gates(builder, node_source(node, 2), &post->gates) && is_packed(post->update) &&
           is_packed(post->old_streams);
}

static bool computes_gates(const struct node *node) {
    return node->op == OP_MUL || node->op == OP_ADD || node->op == OP_UNARY || node->op == OP_SCALE;
}

// Returns the PRE node whose gates are computed from the projection's result, or NULL.
static struct node *find_pre(const struct node *projection) {
    struct node *readers[MOST_MIX_READERS];
    const int count = node_readers(projection, readers, MOST_MIX_READERS);
    for (int i = 0; i < count; i++) {
        struct node *node = readers[i], *next = NULL;
        while (computes_gates(node) && node_readers(node, &next, 1) == 1) {
            node = next;
        }
        if (node->op == OP_DSV4_HC_PRE) {
            return node;
        }
    }
    return NULL;
}

static bool take_pre(struct builder *builder, const struct node *projection, struct pre *pre) {
    struct node *node = match_take_result(builder, find_pre(projection));
    if (!node) {
        return false;
    }
    *pre = (struct pre){
        .streams = node_source(node, 0), .collapsed = node->result, .scale = node_float(node, 0)};
    const struct value *mixes = projection->result;
    return take_gates(builder, node_source(node, 1), &pre->gates) && same_start(pre->gates.mixes, mixes) &&
           pre->gates.mixes->nb[1] == mixes->nb[1] && is_packed(pre->collapsed);
}

// The norm has no gain, and takes all the streams of a token as one row.
static bool is_norm_of(const struct rms_norm *norm, const struct value *streams) {
    const struct value *rows = &norm->source;
    return !norm->gain && same_start(rows, streams) && value_is_contiguous(rows) && value_is_matrix(rows) &&
           rows->ne[0] == streams->ne[0] * streams->ne[1] && rows->ne[1] == streams->ne[2];
}

// This leaves out the mixes, which the second dispatch has in registers.
static gating bind_gates(struct builder *builder, const struct gates *gates) {
    return (gating){.scale = bind_value(builder, ACCESS_READ, gates->scale),
                    .biases = bind_value(builder, ACCESS_READ, gates->biases),
                    .factor = gates->factor,
                    .offset = gates->offset};
}

// The first dispatch. It has a POST, a projection into `sums`, or both.
static void emit_project(struct builder *builder, const struct value *streams, const struct post *post,
                         const struct matmul *matmul, struct range sums) {
    site_arguments arguments = {.streams = bind_value(builder, post ? ACCESS_WRITE : ACCESS_READ, streams),
                                .sums = bind_range(builder, ACCESS_WRITE, sums),
                                .width = streams->ne[0]};
    // With no projection, any format's shader will do.
    struct dispatch dispatch = {.kernel = {&shader_site_project[matmul ? matmul->format.index : 0],
                                           SITE_THREADS,
                                           {[SITE_PROJECT_POSTS_CONSTANT] = post != NULL,
                                            [SITE_PROJECT_PROJECTS_CONSTANT] = matmul != NULL}},
                                .grid = {streams->ne[0] / SITE_SLICE,
                                         matmul ? matmul->weights->ne[1] / SITE_ROWS : 1, streams->ne[2]},
                                WITH_ARGUMENTS(arguments)};
    if (post) {
        arguments.gates = bind_gates(builder, &post->gates);
        arguments.gates.token_stride = post->gates.mixes->nb[1];
        arguments.gates.mixes = bind_value(builder, ACCESS_READ, post->gates.mixes);
        arguments.mixing = bind_value(builder, ACCESS_READ, post->mixing);
        arguments.update = bind_value(builder, ACCESS_READ, post->update);
        arguments.old_streams = bind_value(builder, ACCESS_READ, post->old_streams);
    }
    if (matmul) {
        arguments.projection = bind_value(builder, ACCESS_READ, matmul->weights);
        arguments.projection_stride = matmul->weights->nb[1];
        arguments.codebook = matmul->format.codebook;
        dispatch.kernel.constants[WIDE_ROWS_CONSTANT] = weights_rows_are_wide(matmul->weights);
    }
    builder_emit(builder, &dispatch);
}

static void emit_collapse(struct builder *builder, const struct pre *pre, const struct value *mixes,
                          float norm_epsilon, struct range sums) {
    const int64_t *shape = pre->streams->ne;
    const site_arguments arguments = {.streams = bind_value(builder, ACCESS_READ, pre->streams),
                                      .sums = bind_range(builder, ACCESS_READ, sums),
                                      .gates = bind_gates(builder, &pre->gates),
                                      .mixes = bind_value(builder, ACCESS_WRITE, mixes),
                                      .collapsed = bind_value(builder, ACCESS_WRITE, pre->collapsed),
                                      .norm_epsilon = norm_epsilon,
                                      .collapsed_scale = pre->scale,
                                      .width = shape[0]};
    builder_emit(builder,
                 &(struct dispatch){.kernel = {&shader_site_collapse,
                                               SITE_THREADS,
                                               {[SITE_COLLAPSE_SLICES_CONSTANT] = shape[0] / SITE_SLICE,
                                                [SITE_COLLAPSE_MIXES_CONSTANT] = mixes->ne[0]}},
                                    .grid = {divide_up(shape[0], 4ULL * SITE_THREADS), 1, shape[2]},
                                    WITH_ARGUMENTS(arguments)});
}

// A model's first site has no POST before it.
static bool lower_site(struct builder *builder, struct node *projection, struct pre pre) {
    struct matmul matmul;
    struct rms_norm norm;
    if (!kernels_fit(pre.streams) || !matmul_read(builder, projection, &matmul) ||
        !rms_norm_take(builder, node_source(projection, 1), &norm) || !is_norm_of(&norm, pre.streams)) {
        return false;
    }
    const struct mark mark = match_mark(builder);
    struct post post = {0};
    struct node *post_node = match_take_result(builder, producer_of(pre.streams, OP_DSV4_HC_POST));
    bool has_post = post_node && read_post(builder, post_node, &post);
    if (!match_commit(builder, &mark, has_post)) {
        has_post = false;
    }

    const int64_t *shape = pre.streams->ne;
    const struct range sums =
        builder_temporary(builder, sizeof(float) * (shape[0] / SITE_SLICE) * SITE_SUMS * shape[2]);
    emit_project(builder, pre.streams, has_post ? &post : NULL, &matmul, sums);
    emit_collapse(builder, &pre, projection->result, norm.epsilon, sums);
    return true;
}

// The root is the projection.
bool fuse_hyper_site(struct builder *builder, struct node *root) {
    struct pre pre;
    return root->result->ne[0] == HYPER_MIXES && take_pre(builder, root, &pre) &&
           lower_site(builder, root, pre);
}

// Whether the view is number `index` of the four parts into which `whole`, packed f32 [4 x extent, tokens],
// is cut.
static bool is_part(const struct value *view, const struct value *whole, int64_t index) {
    struct value part = *whole;
    part.ne[0] /= HYPER_STREAMS;
    part.offset += sizeof(float) * (uint64_t)(index * part.ne[0]);
    return same_value(view, &part);
}

// Takes ((x0 w0 + x1 w1) + x2 w2) + x3 w3 from its last ADD, and lists the MULs.
static bool take_terms(struct builder *builder, struct node *add, struct node *terms[HYPER_STREAMS]) {
    for (int stream = HYPER_STREAMS - 1; stream >= 0; stream--) {
        terms[stream] = add ? match_take(builder, producer_of(node_source(add, stream > 0), OP_MUL)) : NULL;
        if (!terms[stream]) {
            return false;
        }
        add = stream > 1 ? match_take(builder, producer_of(node_source(add, 0), OP_ADD)) : add;
    }
    return true;
}

// The root is the last ADD of the head's PRE.
bool fuse_hyper_head(struct builder *builder, struct node *root) {
    struct node *terms[HYPER_STREAMS];
    const struct node *gates =
        take_terms(builder, root, terms) ? viewed_producer_of(terms[0]->sources[1], OP_SCALE) : NULL;
    if (!gates) {
        return false;
    }
    const int64_t width = root->result->ne[0], tokens = value_rows(root->result);
    const struct value packed_rows = value_packed(GGML_TYPE_F32,
                                                  (int64_t[GGML_MAX_DIMS]){HYPER_STREAMS * width, tokens}, 0),
                       packed_streams = value_packed(
                           GGML_TYPE_F32, (int64_t[GGML_MAX_DIMS]){width, HYPER_STREAMS, tokens}, 0);
    const struct value rows = value_laid_over(&packed_rows, terms[0]->sources[0]),
                       streams = value_laid_over(&packed_streams, terms[0]->sources[0]);
    struct pre pre = {&streams, root->result, .scale = 1};
    bool matches = gates->result->ne[1] == tokens && is_packed(pre.collapsed);
    for (int stream = 0; stream < HYPER_STREAMS; stream++) {
        matches &= is_part(node_source(terms[stream], 0), &rows, stream) &&
                   is_part(node_source(terms[stream], 1), gates->result, stream);
    }
    if (!matches || !take_gates(builder, gates->result, &pre.gates)) {
        return false;
    }
    struct node *projection = match_take_result(builder, producer_of(pre.gates.mixes, OP_MUL_MAT));
    return projection && projection->result->ne[0] == HYPER_STREAMS && lower_site(builder, projection, pre);
}

// A model's last POST has no site after it.
bool fuse_hyper_post(struct builder *builder, struct node *root) {
    struct post post;
    if (!kernels_fit(root->result) || !read_post(builder, root, &post)) {
        return false;
    }
    emit_project(builder, root->result, &post, NULL, (struct range){0});
    return true;
}
