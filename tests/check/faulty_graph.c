// Runs a graph that has a node for each planted fault, with sound nodes before and after it.
#include "support/compare.h"

#define HEAD_SIZE 16
#define HEADS 2
#define TOKENS 3
#define EXPERTS 64
#define USED_EXPERTS 4

static struct ggml_tensor *halved_input(struct scene *scene, struct shape shape) {
    return ggml_scale(scene->context, scene_input(scene, GGML_TYPE_F32, shape), 0.5F);
}

// No kernel fuses a SUM.
static void add_output(struct scene *scene, struct ggml_tensor *node, const char *name) {
    scene_output(scene, ggml_sum(scene->context, ggml_set_name(node, name)));
}

static struct ggml_tensor *delta_net_with_raw_gates(struct scene *scene) {
    struct ggml_tensor *vectors = halved_input(scene, SHAPE(HEAD_SIZE, HEADS, TOKENS));
    struct ggml_tensor *gates = halved_input(scene, SHAPE(1, HEADS, TOKENS));
    struct ggml_tensor *state = halved_input(scene, SHAPE(HEAD_SIZE, HEAD_SIZE, HEADS));
    struct ggml_tensor *node =
        ggml_gated_delta_net(scene->context, vectors, vectors, vectors, gates, gates, state, 1);
    node->op_params[1] = 1;
    node->src[7] = node->src[8] = halved_input(scene, SHAPE(HEADS));
    return node;
}

// The biases swamp the scores, so the experts tie and yet have different weights.
static struct ggml_tensor *router_with_ties(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *scores = ggml_sigmoid(context, halved_input(scene, SHAPE(EXPERTS, TOKENS)));
    struct ggml_tensor *biases = scene_input(scene, GGML_TYPE_F32, SHAPE(EXPERTS));
    scene_set_range(scene, 1e9F, 1e9F);
    struct ggml_tensor *ids = ggml_argsort_top_k(context, ggml_add(context, scores, biases), USED_EXPERTS);
    return ggml_get_rows(context, ggml_reshape_3d(context, scores, 1, EXPERTS, TOKENS), ids);
}

static void build(struct scene *scene) {
    struct ggml_context *context = scene->context;
    add_output(scene, delta_net_with_raw_gates(scene), "delta");

    struct ggml_tensor *weights = halved_input(scene, SHAPE(64, 16, 8));
    struct ggml_tensor *input = scene_input(scene, GGML_TYPE_F32, SHAPE(64, 1, TOKENS));
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(2, TOKENS));
    scene_set_distinct(scene, 8);
    add_output(scene, ggml_mul_mat_id(context, weights, input, ids), "experts");

    struct ggml_tensor *whole = halved_input(scene, SHAPE(8, 3, 2, 2));
    struct ggml_tensor *part = halved_input(scene, SHAPE(4, 3, 2, 2));
    add_output(scene, ggml_acc(context, whole, part, whole->nb[1], whole->nb[2], whole->nb[3], 0), "window");

    struct ggml_tensor *large = CASE_INPUT(&scene->seeded, {64, 1, 8}, .least = -5e5F, .most = 5e5F);
    add_output(scene, ggml_mul_mat(context, weights, large), "matmul");

    struct ggml_tensor *picks = ggml_top_k(context, halved_input(scene, SHAPE(100, TOKENS)), 8);
    scene_output(scene, ggml_cont(context, ggml_set_name(picks, "picks")));
    add_output(scene, router_with_ties(scene), "weights");
}

int main(void) {
    cpu_backend();
    struct scene *scene = scene_create(&(struct recipe){build}, scoria_backend());
    scene_compute(scene);
    scene_destroy(scene);
    ggml_backend_free(scoria_backend());
    return 0;
}
