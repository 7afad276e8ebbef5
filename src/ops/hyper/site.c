// The fusions of a hyper-connection site. With gates(m) = SCALE(SIGMOID(ADD(MUL(m, scale), biases))):
//   streams   = DSV4_HC_POST(update, old streams, gates(old mixes), DSV4_HC_COMB(old mixes))
//   mixes     = MUL_MAT(projection, RMS_NORM(streams as one row))
//   collapsed = DSV4_HC_PRE(streams, gates(the first four mixes))
// All three are written: the next site needs the streams and the mixes.
#include "ops/hyper/site.h"

#include "ops/activation.h"
#include "ops/fusion.h"
#include "ops/matmul/problem.h"
#include "ops/norm/prescale.h"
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
static uint64_t wave_read(struct wave *wave, const struct ggml_tensor *tensor) {
    wave->dispatch.reads[wave->read_count++] = tensor_range(tensor);
    return tensor_address(tensor);
}

static bool is_packed(const struct ggml_tensor *tensor) {
    return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor) && tensor_address(tensor) % 16 == 0;
}

static bool kernels_fit(const struct ggml_tensor *streams) {
    return is_packed(streams) && streams->ne[0] % SITE_SLICE == 0 && streams->ne[0] <= MOST_WIDTH &&
           streams->ne[1] == HYPER_STREAMS && streams->ne[2] <= MOST_TOKENS && streams->ne[3] == 1;
}

// Returns the four mixes that the gates are made from, or NULL.
static const struct ggml_tensor *absorb_gates(struct planner *planner, const struct ggml_tensor *gates,
                                              struct wave *wave) {
    struct node *scale = fusion_absorb_producer(planner, gates, GGML_OP_SCALE);
    const struct ggml_tensor *logits = scale ? node_source(scale, 0) : NULL;
    uint32_t function = ACTIVATION_IDENTITY;
    if (!scale || !activation_absorb(planner, &logits, &function) || function != ACTIVATION_SIGMOID) {
        return NULL;
    }
    struct node *sum = fusion_absorb_producer(planner, logits, GGML_OP_ADD);
    struct node *product = sum ? fusion_absorb_producer(planner, node_source(sum, 0), GGML_OP_MUL) : NULL;
    if (!product) {
        return NULL;
    }
    const struct ggml_tensor *mixes = node_source(product, 0), *factor = node_source(product, 1),
                             *biases = node_source(sum, 1);
    wave->arguments.gates = (gating){.mixes = tensor_address(mixes),
                                     .token_stride = mixes->nb[1],
                                     .scale = wave_read(wave, factor),
                                     .biases = wave_read(wave, biases),
                                     .factor = node_float(scale, 0),
                                     .offset = node_float(scale, 1)};
    const bool fits = mixes->type == GGML_TYPE_F32 && mixes->nb[0] == sizeof(float) &&
                      factor->type == GGML_TYPE_F32 && ggml_is_scalar(factor) &&
                      biases->type == GGML_TYPE_F32 && ggml_is_contiguous(biases) && ggml_is_vector(biases) &&
                      biases->ne[0] == HYPER_STREAMS;
    return fits ? mixes : NULL;
}

static bool absorb_post(struct planner *planner, struct node *post, struct wave *wave) {
    const struct ggml_tensor *update = node_source(post, 0), *old_streams = node_source(post, 1);
    const struct ggml_tensor *mixes = absorb_gates(planner, node_source(post, 2), wave);
    struct node *comb = fusion_absorb_producer(planner, node_source(post, 3), GGML_OP_DSV4_HC_COMB);
    if (!mixes || !comb || !balancing_read(planner, comb, &wave->arguments.mixing)) {
        return false;
    }
    wave_read(wave, mixes);
    for (int slot = 0; slot < 3; slot++) {
        wave_read(wave, node_source(comb, slot));
    }
    wave->arguments.update = wave_read(wave, update);
    wave->arguments.old_streams = wave_read(wave, old_streams);
    wave->dispatch.writes[1] = tensor_range(post->tensor);
    wave->dispatch.kernel.constants[0] = true;
    return is_packed(update) && is_packed(old_streams);
}

// The PRE node at the end of a chain of lone readers from one of the mixes' own, or NULL.
static const struct ggml_tensor *find_pre(struct planner *planner, const struct ggml_tensor *mixes) {
    const struct ggml_tensor *readers[MOST_MIX_READERS];
    const int count = fusion_readers(planner, mixes, readers, MOST_MIX_READERS);
    for (int i = 0; i < count; i++) {
        const struct ggml_tensor *node = readers[i];
        int steps = 0;
        while (steps < NODES_FROM_VIEW_TO_PRE && fusion_readers(planner, node, &node, 1) == 1) {
            steps++;
        }
        if (steps == NODES_FROM_VIEW_TO_PRE && node->op == GGML_OP_DSV4_HC_PRE) {
            return node;
        }
    }
    return NULL;
}

// Returns the streams, or NULL.
static const struct ggml_tensor *absorb_pre(struct planner *planner, const struct ggml_tensor *mixes,
                                            struct wave *wave) {
    struct node *pre = fusion_absorb_reader(planner, find_pre(planner, mixes));
    struct node view = {.tensor = pre ? absorb_gates(planner, node_source(pre, 1), wave) : NULL};
    if (!view.tensor || view.tensor->op != GGML_OP_VIEW || node_source(&view, 0) != mixes ||
        view_node_offset(&view) != 0 || view.tensor->nb[1] != mixes->nb[1] || !is_packed(pre->tensor)) {
        return NULL;
    }
    wave->arguments.mixes = tensor_address(mixes);
    wave->arguments.collapsed = tensor_address(pre->tensor);
    wave->arguments.collapsed_scale = HOST_HC_PRE_SCALE(node_float(pre, 0));
    wave->dispatch.writes[0] = tensor_range(mixes);
    wave->dispatch.writes[1] = tensor_range(pre->tensor);
    return node_source(pre, 0);
}

static bool absorb_norm(struct planner *planner, const struct ggml_tensor *normed,
                        const struct ggml_tensor *streams, struct wave *wave) {
    struct node *norm = fusion_absorb_producer(planner, normed, GGML_OP_RMS_NORM);
    if (!norm) {
        return false;
    }
    struct node rows = {.tensor = node_source(norm, 0)};
    wave->arguments.norm_epsilon = node_float(norm, 0);
    return norm_can_prescale(wave->arguments.norm_epsilon) && rows.tensor->op == GGML_OP_RESHAPE &&
           node_source(&rows, 0) == streams && ggml_is_matrix(rows.tensor) &&
           rows.tensor->ne[1] == streams->ne[2];
}

static void emit(struct planner *planner, struct wave *wave, const struct gpu_shader *shader,
                 const struct ggml_tensor *streams, uint32_t group_columns) {
    wave->arguments.streams = tensor_address(streams);
    wave->arguments.width = streams->ne[0];
    wave->dispatch.kernel.shader = shader;
    wave->dispatch.kernel.threads = SITE_THREADS;
    wave->dispatch.grid[0] = divide_up(streams->ne[0], group_columns);
    wave->dispatch.grid[2] = streams->ne[2];
    wave->dispatch.arguments = &wave->arguments;
    wave->dispatch.argument_bytes = sizeof wave->arguments;
    planner_emit(planner, &wave->dispatch);
}

static bool fuse_site(struct planner *planner, struct node *product, bool with_post) {
    struct problem problem;
    struct wave first = {0}, second = {0};
    const struct ggml_tensor *mixes = product->tensor;
    const struct ggml_tensor *streams =
        mixes->ne[0] == HYPER_MIXES ? absorb_pre(planner, mixes, &second) : NULL;
    if (!streams || !kernels_fit(streams) || !problem_read(planner, product, &problem) ||
        !absorb_norm(planner, node_source(product, 1), streams, &second)) {
        return false;
    }
    if (with_post) {
        struct node *post =
            streams->op == GGML_OP_DSV4_HC_POST ? fusion_absorb_reader(planner, streams) : NULL;
        if (!post || !absorb_post(planner, post, &first)) {
            return false;
        }
    } else {
        wave_read(&first, streams);
    }
    const uint32_t slices = streams->ne[0] / SITE_SLICE;
    const struct range sums = planner_scratch(planner, sizeof(float) * slices * SITE_SUMS * streams->ne[2]);
    first.arguments.sums = second.arguments.sums = sums.address;
    first.arguments.projection = wave_read(&first, problem.weights);
    first.arguments.projection_stride = problem.weights->nb[1];
    first.arguments.codebook = problem.format.codebook;
    first.dispatch.kernel.constants[1] = true;
    first.dispatch.kernel.constants[WIDE_ROWS_CONSTANT] = weights_rows_are_wide(problem.weights);
    first.dispatch.grid[1] = HYPER_MIXES / SITE_ROWS;
    first.dispatch.writes[0] = sums;
    emit(planner, &first, &shader_site_project[problem.format.index], streams, SITE_SLICE);

    wave_read(&second, streams);
    second.dispatch.reads[second.read_count] = sums;
    second.dispatch.kernel.constants[0] = slices;
    emit(planner, &second, &shader_site_collapse, streams, 4 * SITE_THREADS);
    return true;
}

bool fuse_hyper_post_site(struct planner *planner, struct node *node) {
    return fuse_site(planner, node, true);
}

// A model's first site has no POST before it.
bool fuse_hyper_site(struct planner *planner, struct node *node) {
    return fuse_site(planner, node, false);
}

// Its last POST has no site after it. With no projection, any format's shader will do.
bool fuse_hyper_post(struct planner *planner, struct node *node) {
    struct wave wave = {0};
    if (!kernels_fit(node->tensor) || !absorb_post(planner, node, &wave)) {
        return false;
    }
    emit(planner, &wave, &shader_site_project[0], node->tensor, SITE_SLICE);
    return true;
}
