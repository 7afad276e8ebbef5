#include "cases/rope.h"

#include <math.h>

#include "kernel/yarn.h"

enum {
    DIMENSIONS = 1,
    MODE,
    TRAINED_CONTEXT = 4,
    BASE,
    POSITION_SCALE,
    EXTRAPOLATION,
    MAGNITUDE,
    BETA_FAST,
    BETA_SLOW,
    SECTIONS,
    OFFSET = 15
};

// Which of a token's positions turns the pair.
static int64_t position_of_pair(const struct ggml_tensor *node, int64_t pair) {
    const int32_t *sections = node->op_params + SECTIONS, mode = node->op_params[MODE];
    if (mode != GGML_ROPE_TYPE_MROPE && mode != GGML_ROPE_TYPE_IMROPE) {
        return 0;
    }
    int64_t sector = pair % (sections[0] + sections[1] + sections[2] + sections[3]), which = 0;
    if (mode == GGML_ROPE_TYPE_IMROPE) {
        return sector / 3 < sections[sector % 3] ? sector % 3 : 3;
    }
    while (sector >= sections[which]) {
        sector -= sections[which++];
    }
    return which;
}

bool rope_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    const int64_t *ne = node->ne, pairs = node->op_params[DIMENSIONS] / 2, offset = node->op_params[OFFSET];
    const bool are_neighbours = node->op_params[MODE] == GGML_ROPE_TYPE_NORMAL;
    const double base = float64_parameter(node, BASE), scale = float64_parameter(node, POSITION_SCALE),
                 extrapolation = float64_parameter(node, EXTRAPOLATION);
    const double magnitude =
        float64_parameter(node, MAGNITUDE) * (extrapolation != 0 ? 1 - 0.1 * log(scale) : 1);
    float ramp[2];
    yarn_ramp(node->op_params[DIMENSIONS], node->op_params[TRAINED_CONTEXT], (float)base,
              float64_parameter(node, BETA_FAST), float64_parameter(node, BETA_SLOW), ramp);
    for (int64_t i = 0, count = ggml_nelements(node); i < count; i++) {
        result[i] = sources[0][i];
    }
    for (int64_t i = 0, count = ggml_nrows(node) * pairs; i < count; i++) {
        const int64_t row = i / pairs, pair = i % pairs, token = row / ne[1] % ne[2];
        const double unscaled = sources[1][position_of_pair(node, pair) * ne[2] + token] *
                                pow(base, -(double)pair / (double)pairs) /
                                (sources[2] ? sources[2][pair] : 1);
        const double along_ramp = ((double)pair - ramp[0]) / fmax(0.001, (double)ramp[1] - ramp[0]);
        const double blend = (1 - fmin(1, fmax(0, along_ramp))) * extrapolation;
        const double angle = unscaled * (scale * (1 - blend) + blend);
        const int64_t first = row * ne[0] + offset + (are_neighbours ? 2 * pair : pair);
        const int64_t second = first + (are_neighbours ? 1 : pairs);
        result[first] = magnitude * (sources[0][first] * cos(angle) - sources[0][second] * sin(angle));
        result[second] = magnitude * (sources[0][first] * sin(angle) + sources[0][second] * cos(angle));
    }
    return true;
}

bool set_rows_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    const int64_t width = node->ne[0];
    for (int64_t i = 0, count = ggml_nelements(node); i < count; i++) {
        result[i] = sources[2][i];
    }
    for (int64_t i = 0, count = ggml_nelements(node->src[0]); i < count; i++) {
        result[(int64_t)sources[1][i / width] * width + i % width] = sources[0][i];
    }
    return true;
}
