// The fusions of a hyper-connection site. With gates(m) = SCALE(SIGMOID(ADD(MUL(m, scale), biases))):
//   streams   = DSV4_HC_POST(update, old streams, gates(old mixes), DSV4_HC_COMB(old mixes))
//   mixes     = MUL_MAT(projection, RMS_NORM(streams as one row))
//   collapsed = DSV4_HC_PRE(streams, gates(the first four mixes))
// All three are written: the next site needs the streams and the mixes.
#include "ops/hyper/site.h"

#include "kernel/activation.h"
#include "kernel/match.h"
#include "kernel/norm_prescale.h"
#include "ops/matmul/problem.h"
#include "ops/table.h"
#include "shaders.h"

// Beyond this, reading the projection for each token and balancing in each workgroup would cost too much.
#define MOST_TOKENS 8
#define MOST_WIDTH 16384
#define MOST_MIX_READERS 4
#define NODES_FROM_VIEW_TO_PRE 5

// One of the two dispatches, as it is put together.
struct wave {
    site_arguments arguments;
    struct dispatch dispatch;
    int read_count;
};

// Returns the tensor's address.
static uint64_t wave_read(struct wave *wave, const struct value *tensor) {
    wave->dispatch.reads[wave->read_count++] = value_range(tensor);
    return value_address(tensor);
}

static bool is_packed(const struct value *tensor) {
    return tensor->type == GGML_TYPE_F32 && value_is_contiguous(tensor) && value_address(tensor) % 16 == 0;
}

static bool kernels_fit(const struct value *streams) {
    return is_packed(streams) && streams->ne[0] % SITE_SLICE == 0 && streams->ne[0] <= MOST_WIDTH &&
           streams->ne[1] == HYPER_STREAMS && streams->ne[2] <= MOST_TOKENS && streams->ne[3] == 1;
}

// Returns the four mixes that the gates are made from, or NULL.
static const struct value *absorb_gates(struct builder *builder, const struct value *gates,
                                        struct wave *wave) {
    struct node *scale = match_take(builder, producer_of(gates, OP_SCALE));
    const struct value *logits = scale ? node_source(scale, 0) : NULL;
    uint32_t function = ACTIVATION_IDENTITY;
    if (!scale || !activation_take(builder, &logits, &function) || function != ACTIVATION_SIGMOID) {
        return NULL;
    }
    struct node *sum = match_take(builder, producer_of(logits, OP_ADD));
    struct node *product = sum ? match_take(builder, producer_of(node_source(sum, 0), OP_MUL)) : NULL;
    if (!product) {
        return NULL;
    }
    const struct value *mixes = node_source(product, 0), *factor = node_source(product, 1),
                       *biases = node_source(sum, 1);
    wave->arguments.gates = (gating){.mixes = value_address(mixes),
                                     .token_stride = mixes->nb[1],
                                     .scale = wave_read(wave, factor),
                                     .biases = wave_read(wave, biases),
                                     .factor = node_float(scale, 0),
                                     .offset = node_float(scale, 1)};
    const bool fits = mixes->type == GGML_TYPE_F32 && mixes->nb[0] == sizeof(float) &&
                      factor->type == GGML_TYPE_F32 && value_is_scalar(factor) &&
                      biases->type == GGML_TYPE_F32 && value_is_contiguous(biases) &&
                      value_is_vector(biases) && biases->ne[0] == HYPER_STREAMS;
    return fits ? mixes : NULL;
}

static bool absorb_post(struct builder *builder, struct node *post, struct wave *wave) {
    const struct value *update = node_source(post, 0), *old_streams = node_source(post, 1);
    const struct value *mixes = absorb_gates(builder, node_source(post, 2), wave);
    struct node *comb = match_take(builder, producer_of(node_source(post, 3), OP_DSV4_HC_COMB));
    if (!mixes || !comb || !balancing_read(builder, comb, &wave->arguments.mixing)) {
        return false;
    }
    wave_read(wave, mixes);
    for (int slot = 0; slot < 3; slot++) {
        wave_read(wave, node_source(comb, slot));
    }
    wave->arguments.update = wave_read(wave, update);
    wave->arguments.old_streams = wave_read(wave, old_streams);
    wave->dispatch.writes[1] = value_range(post->result);
    wave->dispatch.kernel.constants[0] = true;
    return is_packed(update) && is_packed(old_streams);
}

// The PRE node at the end of a chain of lone readers from one of the mixes' own, or NULL.
static const struct value *find_pre(struct builder *builder, const struct value *mixes) {
    const struct value *readers[MOST_MIX_READERS];
    const int count = fusion_readers(builder, mixes, readers, MOST_MIX_READERS);
    for (int i = 0; i < count; i++) {
        const struct value *node = readers[i];
        int steps = 0;
        while (steps < NODES_FROM_VIEW_TO_PRE && fusion_readers(builder, node, &node, 1) == 1) {
            steps++;
        }
        if (steps == NODES_FROM_VIEW_TO_PRE && node->op == OP_DSV4_HC_PRE) {
            return node;
        }
    }
    return NULL;
}

// Returns the streams, or NULL.
static const struct value *absorb_pre(struct builder *builder, const struct value *mixes, struct wave *wave) {
    struct node *pre = match_take_result(builder, find_pre(builder, mixes));
    struct node view = {.tensor = pre ? absorb_gates(builder, node_source(pre, 1), wave) : NULL};
    if (!view.tensor || view.tensor->op != OP_VIEW || node_source(&view, 0) != mixes ||
        view_node_offset(&view) != 0 || view.tensor->nb[1] != mixes->nb[1] || !is_packed(pre->result)) {
        return NULL;
    }
    wave->arguments.mixes = value_address(mixes);
    wave->arguments.collapsed = value_address(pre->result);
    wave->arguments.collapsed_scale = node_float(pre, 0);
    wave->dispatch.writes[0] = value_range(mixes);
    wave->dispatch.writes[1] = value_range(pre->result);
    return node_source(pre, 0);
}

static bool absorb_norm(struct builder *builder, const struct value *normed, const struct value *streams,
                        struct wave *wave) {
    struct node *norm = match_take(builder, producer_of(normed, OP_RMS_NORM));
    if (!norm) {
        return false;
    }
    struct node rows = {.tensor = node_source(norm, 0)};
    wave->arguments.norm_epsilon = node_float(norm, 0);
    return norm_can_prescale(wave->arguments.norm_epsilon) && rows.tensor->op == OP_RESHAPE &&
           node_source(&rows, 0) == streams && value_is_matrix(rows.tensor) &&
           rows.tensor->ne[1] == streams->ne[2];
}

static void emit(struct builder *builder, struct wave *wave, const struct gpu_shader *shader,
                 const struct value *streams, uint32_t group_columns) {
    wave->arguments.streams = value_address(streams);
    wave->arguments.width = streams->ne[0];
    wave->dispatch.kernel.shader = shader;
    wave->dispatch.kernel.threads = SITE_THREADS;
    wave->dispatch.grid[0] = divide_up(streams->ne[0], group_columns);
    wave->dispatch.grid[2] = streams->ne[2];
    wave->dispatch.arguments = &wave->arguments;
    wave->dispatch.argument_bytes = sizeof wave->arguments;
    builder_emit(builder, &wave->dispatch);
}

static bool fuse_site(struct builder *builder, struct node *product, bool with_post) {
    struct problem problem;
    struct wave first = {0}, second = {0};
    const struct value *mixes = product->result;
    const struct value *streams = mixes->ne[0] == HYPER_MIXES ? absorb_pre(builder, mixes, &second) : NULL;
    if (!streams || !kernels_fit(streams) || !problem_read(builder, product, &problem) ||
        !absorb_norm(builder, node_source(product, 1), streams, &second)) {
        return false;
    }
    if (with_post) {
        struct node *post = streams->op == OP_DSV4_HC_POST ? match_take_result(builder, streams) : NULL;
        if (!post || !absorb_post(builder, post, &first)) {
            return false;
        }
    } else {
        wave_read(&first, streams);
    }
    const uint32_t slices = streams->ne[0] / SITE_SLICE;
    const struct range sums = builder_temporary(builder, sizeof(float) * slices * SITE_SUMS * streams->ne[2]);
    first.arguments.sums = second.arguments.sums = sums.address;
    first.arguments.projection = wave_read(&first, problem.weights);
    first.arguments.projection_stride = problem.weights->nb[1];
    first.arguments.codebook = problem.format.codebook;
    first.dispatch.kernel.constants[1] = true;
    first.dispatch.kernel.constants[WIDE_ROWS_CONSTANT] = weights_rows_are_wide(problem.weights);
    first.dispatch.grid[1] = HYPER_MIXES / SITE_ROWS;
    first.dispatch.writes[0] = sums;
    emit(builder, &first, &shader_site_project[problem.format.index], streams, SITE_SLICE);

    wave_read(&second, streams);
    second.dispatch.reads[second.read_count] = sums;
    second.dispatch.kernel.constants[0] = slices;
    emit(builder, &second, &shader_site_collapse, streams, 4 * SITE_THREADS);
    return true;
}

bool fuse_hyper_post_site(struct builder *builder, struct node *node) {
    return fuse_site(builder, node, true);
}

// A model's first site has no POST before it.
bool fuse_hyper_site(struct builder *builder, struct node *node) {
    return fuse_site(builder, node, false);
}

// Its last POST has no site after it. With no projection, any format's shader will do.
bool fuse_hyper_post(struct builder *builder, struct node *node) {
    struct wave wave = {0};
    if (!kernels_fit(node->result) || !absorb_post(builder, node, &wave)) {
        return false;
    }
    emit(builder, &wave, &shader_site_project[0], node->result, SITE_SLICE);
    return true;
}
