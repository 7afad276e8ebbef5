#include "outliers.h"

#define OUTLIER 60
#define CHANNEL 5
#define HEAD_SIZE 64

static void draw(float *values, size_t count, uint64_t random) {
    for (size_t i = 0; i < count; i++) {
        values[i] = random_float(&random, -1, 1);
    }
}

// Every HEAD_SIZE-th value is 0, so that the same array serves as keys.
static struct ggml_tensor *blind_to_outlier(struct scene *scene, enum ggml_type type, struct shape shape) {
    static float values[OUTLIER_DEPTH * OUTLIER_ROWS * OUTLIER_EXPERTS];
    draw(values, COUNT_OF(values), scene->seed << 32);
    for (size_t i = CHANNEL; i < COUNT_OF(values); i += HEAD_SIZE) {
        values[i] = 0;
    }
    struct ggml_tensor *tensor = scene_input(scene, type, shape);
    scene_set_values(scene, values);
    return tensor;
}

static struct ggml_tensor *with_outlier(struct scene *scene, struct shape shape) {
    static float values[OUTLIER_DEPTH * OUTLIER_TOKENS];
    draw(values, COUNT_OF(values), ~(scene->seed << 32) / 2);
    values[CHANNEL] = OUTLIER;
    struct ggml_tensor *tensor = scene_input(scene, GGML_TYPE_F32, shape);
    scene_set_values(scene, values);
    return tensor;
}

struct ggml_tensor *outlier_weights(struct scene *scene, enum ggml_type type, int64_t matrices) {
    return blind_to_outlier(scene, type, SHAPE(OUTLIER_DEPTH, OUTLIER_ROWS, matrices));
}

struct ggml_tensor *outlier_activations(struct scene *scene) {
    return with_outlier(scene, SHAPE(OUTLIER_DEPTH, OUTLIER_TOKENS));
}

struct ggml_tensor *outlier_matmul(struct scene *scene, enum ggml_type type) {
    struct ggml_tensor *weights = outlier_weights(scene, type, 1);
    return ggml_mul_mat(scene->context, weights, outlier_activations(scene));
}

struct ggml_tensor *outlier_experts(struct scene *scene, enum ggml_type type) {
    struct ggml_tensor *weights = outlier_weights(scene, type, OUTLIER_EXPERTS);
    struct ggml_tensor *input = with_outlier(scene, SHAPE(OUTLIER_DEPTH, 1, OUTLIER_TOKENS));
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(2, OUTLIER_TOKENS));
    scene_set_distinct(scene, OUTLIER_EXPERTS);
    return ggml_mul_mat_id(scene->context, weights, input, ids);
}

struct ggml_tensor *outlier_attention(struct scene *scene) {
    struct ggml_tensor *queries = with_outlier(scene, SHAPE(HEAD_SIZE, OUTLIER_TOKENS));
    struct ggml_tensor *keys = blind_to_outlier(scene, GGML_TYPE_Q8_0, SHAPE(HEAD_SIZE, 256));
    struct ggml_tensor *values = scene_input(scene, GGML_TYPE_Q8_0, SHAPE(HEAD_SIZE, 256));
    return ggml_flash_attn_ext(scene->context, queries, keys, values, NULL, 0.5F, 0, 0);
}
