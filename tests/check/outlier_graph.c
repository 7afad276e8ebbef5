// Runs a graph whose nodes and fusions lose much to rounding, as a trained model's do.
#include "outliers.h"

// The residual cancels 99% of the matmul, and so leaves its rounding error a hundred times larger.
static struct ggml_tensor *cancelled_matmul(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *weights = outlier_weights(scene, GGML_TYPE_Q8_0, 1);
    struct ggml_tensor *input = scene_input(scene, GGML_TYPE_F32, SHAPE(OUTLIER_DEPTH, OUTLIER_TOKENS));
    struct ggml_tensor *residual = ggml_scale(context, ggml_mul_mat(context, weights, input), -0.99F);
    return ggml_add(context, ggml_mul_mat(context, weights, input), residual);
}

// The GLU, the experts' down and their weighted sum. Gates near 1.28 leave the outlier as it is.
static struct ggml_tensor *mixture(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *gates = scene_input(scene, GGML_TYPE_F32, SHAPE(OUTLIER_DEPTH, OUTLIER_TOKENS));
    scene_set_range(scene, 1.2F, 1.4F);
    struct ggml_tensor *input = ggml_swiglu_split(context, gates, outlier_activations(scene));
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(OUTLIER_TOKENS));
    scene_set_distinct(scene, OUTLIER_EXPERTS);
    struct ggml_tensor *down =
        ggml_mul_mat_id(context, outlier_weights(scene, GGML_TYPE_Q6_K, OUTLIER_EXPERTS), input, ids);
    struct ggml_tensor *shares = scene_input(scene, GGML_TYPE_F32, SHAPE(1, OUTLIER_TOKENS));
    scene_set_range(scene, 0.3F, 0.4F);
    struct ggml_tensor *weighted = ggml_mul(context, down, shares), *sum = NULL;
    for (int slot = 0; slot < OUTLIER_TOKENS; slot++) {
        struct ggml_tensor *term =
            ggml_view_2d(context, weighted, OUTLIER_ROWS, 1, weighted->nb[2], slot * weighted->nb[1]);
        sum = sum ? ggml_add(context, sum, term) : term;
    }
    return sum;
}

static void build(struct scene *scene) {
    scene_output(scene, ggml_set_name(outlier_matmul(scene, GGML_TYPE_Q6_K), "matmul"));
    scene_output(scene, outlier_experts(scene, GGML_TYPE_Q4_K));
    scene_output(scene, outlier_attention(scene));
    scene_output(scene, mixture(scene));
    scene_output(scene, ggml_set_name(cancelled_matmul(scene), "residual"));
}

int main(void) {
    cpu_backend();
    struct scene *scene = scene_create(&(struct recipe){build, .seed = 1}, scoria_backend());
    scene_compute(scene);
    scene_destroy(scene);
    ggml_backend_free(scoria_backend());
    return 0;
}
