#include "delta/run.h"

#include <math.h>

#include "delta/spy.h"
#include "support/compare.h"
#include "support/values.h"

static struct ggml_tensor *input(struct scene *scene, enum ggml_type type, struct shape shape,
                                 const float *values) {
    struct ggml_tensor *tensor = scene_input(scene, type, shape);
    scene_set_values(scene, values);
    return tensor;
}

static struct ggml_tensor *spaced_input(struct scene *scene, size_t heads, const float *values) {
    const struct operands *operands = scene->parameters;
    const struct delta_sizes *sizes = &operands->sample->sizes;
    const bool permuted = operands->spacing == PERMUTED;
    const size_t gap = operands->spacing == PACKED ? 0 : permuted ? 16 : 4;
    const size_t row = sizeof(float) * sizes->head_size + gap;
    const size_t plane = row * heads * sizes->tokens;
    struct ggml_tensor *memory =
        input(scene, GGML_TYPE_F32, SHAPE(plane * sizes->sequences / sizeof(float)), values);
    return scene->inputs[scene->seeded.input_count - 1].tensor =
               ggml_view_4d(scene->context, memory, (int64_t)sizes->head_size, (int64_t)heads,
                            (int64_t)sizes->tokens, (int64_t)sizes->sequences,
                            permuted ? row * sizes->tokens : row, permuted ? row : row * heads, plane, gap);
}

// Raw gates and rows are encoded as the PrismML fork encodes them.
void build_node(struct scene *scene) {
    const struct operands *operands = scene->parameters;
    const struct sample *sample = operands->sample;
    const struct delta_sizes *sizes = &sample->sizes;
    const size_t size = sizes->head_size;
    const struct shape betas = SHAPE(1, sizes->heads, sizes->tokens, sizes->sequences);
    const struct shape gates =
        SHAPE(sizes->per_channel ? size : 1, sizes->heads, sizes->tokens, sizes->sequences);
    struct ggml_tensor *node = ggml_gated_delta_net(
        scene->context, spaced_input(scene, sizes->key_heads, sample->queries),
        spaced_input(scene, sizes->key_heads, sample->keys),
        spaced_input(scene, sizes->heads, sample->values), input(scene, GGML_TYPE_F32, gates, sample->gates),
        input(scene, GGML_TYPE_F32, betas, sample->betas),
        input(scene, GGML_TYPE_F32, SHAPE(size, size, sizes->heads, sizes->sequences),
              sample->rows ? NULL : sample->states),
        (int64_t)sizes->snapshots);
    if (sample->rows) {
        node->src[5] = input(scene, GGML_TYPE_F32, SHAPE(size * size * sizes->heads, sample->state_count),
                             sample->states);
        node->src[6] = input(scene, GGML_TYPE_I32, SHAPE(sizes->sequences), operands->rows);
    }
    if (sample->gate_bias) {
        node->op_params[1] = 1;
        node->src[7] = input(scene, GGML_TYPE_F32, SHAPE(sizes->heads), sample->gate_bias);
        node->src[8] = input(scene, GGML_TYPE_F32, SHAPE(sizes->heads), sample->gate_scale);
    }
    scene_output(scene, node);
}

float *run_sample(const struct sample *sample, enum spacing spacing, const char *variant) {
    struct operands operands = {sample, spacing};
    for (size_t i = 0; sample->rows && i < sample->sizes.sequences; i++) {
        operands.rows[i] = (float)sample->rows[i];
    }
    ggml_backend_t backend = backend_forcing(variant);
    struct scene *scene = scene_create(&(struct recipe){build_node, &operands}, backend);
    spy_take_counts();
    scene_compute(scene);
    float *result = values_read(scene->outputs[0]);
    scene_destroy(scene);
    ggml_backend_free(backend);
    return result;
}

// The worst error so far, token by token and chunked.
static double worst_errors[2];

void check_result(const struct sample *sample, const float *result) {
    const struct delta_sizes *sizes = &sample->sizes;
    double *worst = &worst_errors[spy_take_counts().chunked > 0];
    *worst = fmax(*worst, sample_check_outputs(sample, result));
    for (size_t slot = 0; slot < sizes->snapshots; slot++) {
        const float *snapshot = result + delta_output_count(sizes) + slot * delta_snapshot_count(sizes);
        if (slot < sizes->tokens) {
            *worst = fmax(*worst, sample_check_snapshot(sample, slot, snapshot));
        }
        for (size_t i = 0; slot >= sizes->tokens && i < delta_snapshot_count(sizes); i++) {
            assert_true(isnan(snapshot[i]));
        }
    }
}

void print_worst_errors(void) {
    print_message("worst error: %.1e token by token, %.1e chunked\n", worst_errors[0], worst_errors[1]);
}
