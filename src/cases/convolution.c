#include "cases/convolution.h"

#include "cases/elements.h"

// An image is [x, y, z, channels, batch]. The axes that an op lacks have one pixel.
struct geometry {
    int64_t size[3], taps[3], places[3], step[3], padding[3], dilation[3];
    int64_t channels, tap_count, place_count;
};

static struct geometry geometry_of(const struct ggml_tensor *node, int rank, const int64_t *places) {
    const struct ggml_tensor *kernel = node->src[0], *image = node->src[1];
    const int listed = rank == 3 ? 3 : 2;
    struct geometry g = {
        .channels = rank == 3 ? node->op_params[9] : image->ne[rank], .tap_count = 1, .place_count = 1};
    for (int axis = 0; axis < 3; axis++) {
        const bool exists = axis < rank;
        g.size[axis] = exists ? image->ne[axis] : 1;
        g.taps[axis] = exists ? kernel->ne[axis] : 1;
        g.places[axis] = exists ? places[axis] : 1;
        g.step[axis] = exists ? node->op_params[axis] : 0;
        g.padding[axis] = exists ? node->op_params[listed + axis] : 0;
        g.dilation[axis] = exists ? node->op_params[2 * listed + axis] : 0;
        g.tap_count *= g.taps[axis];
        g.place_count *= g.places[axis];
    }
    return g;
}

// `place` counts through the batch.
static void read_patch(const struct geometry *g, const float *image, int64_t place, double *patch) {
    const int64_t pixels = g->size[0] * g->size[1] * g->size[2];
    image += place / g->place_count * g->channels * pixels;
    for (int64_t tap = 0; tap < g->tap_count; tap++) {
        int64_t pixel = 0, stride = 1, places_left = place, taps_left = tap;
        bool is_inside = true;
        for (int axis = 0; axis < 3; axis++) {
            const int64_t position = places_left % g->places[axis] * g->step[axis] +
                                     taps_left % g->taps[axis] * g->dilation[axis] - g->padding[axis];
            is_inside &= position >= 0 && position < g->size[axis];
            pixel += position * stride;
            stride *= g->size[axis];
            places_left /= g->places[axis];
            taps_left /= g->taps[axis];
        }
        for (int64_t channel = 0; channel < g->channels; channel++) {
            patch[channel * g->tap_count + tap] = is_inside ? image[channel * pixels + pixel] : 0;
        }
    }
}

static void write_patches(const struct ggml_tensor *node, const float *image, double *result) {
    const int rank = tensor_op(node) == OP_IM2COL_3D ? 3 : 1 + node->op_params[6];
    const int64_t batch = rank == 3 ? node->src[1]->ne[3] / node->op_params[9] : 1;
    const struct geometry g =
        geometry_of(node, rank, (int64_t[]){node->ne[1], node->ne[2], node->ne[3] / batch});
    for (int64_t place = 0; place < ggml_nrows(node); place++) {
        read_patch(&g, image, place, result + place * node->ne[0]);
    }
}

bool convolution_reference(const struct ggml_tensor *node, float *const sources[], double *result) {
    const enum op op = tensor_op(node);
    if (op == OP_IM2COL || op == OP_IM2COL_3D) {
        write_patches(node, sources[1], result);
        return true;
    }
    const struct geometry g = geometry_of(node, op == OP_CONV_3D ? 3 : 2, node->ne);
    const int64_t length = g.tap_count * (op == OP_CONV_2D_DW ? 1 : g.channels);
    const int64_t filters = op == OP_CONV_3D ? node->op_params[11] : node->ne[2];
    double *patch = calloc(g.tap_count * g.channels + 1, sizeof *patch);
    for (int64_t place = 0; patch && place < ggml_nelements(node) / filters; place++) {
        read_patch(&g, sources[1], place, patch);
        for (int64_t filter = 0; filter < filters; filter++) {
            const double *taps = patch + (op == OP_CONV_2D_DW ? filter * length : 0);
            double sum = 0;
            for (int64_t i = 0; i < length; i++) {
                sum += taps[i] * sources[0][filter * length + i];
            }
            result[(place / g.place_count * filters + filter) * g.place_count + place % g.place_count] = sum;
        }
    }
    const bool ok = patch != NULL;
    free(patch);
    return ok;
}

// Each pixel adds its channel's kernels to the result.
bool transposed_convolution_reference(const struct ggml_tensor *node, float *const sources[],
                                      double *result) {
    const struct ggml_tensor *kernel = node->src[0], *image = node->src[1];
    const int rank = tensor_op(node) == OP_CONV_TRANSPOSE_2D ? 2 : 1;
    const int64_t height = rank == 2 ? image->ne[1] : 1,
                  taps = kernel->ne[0] * (rank == 2 ? kernel->ne[1] : 1);
    const int64_t step = node->op_params[0], channels = image->ne[rank], filters = node->ne[rank];
    const int64_t area = node->ne[0] * (rank == 2 ? node->ne[1] : 1);
    for (int64_t i = 0; i < ggml_nelements(image); i++) {
        const int64_t x = i % image->ne[0], y = i / image->ne[0] % height, plane = i / image->ne[0] / height;
        const float *weights = sources[0] + plane % channels * filters * taps;
        double *corner = result + plane / channels * filters * area + (y * node->ne[0] + x) * step;
        for (int64_t tap = 0; tap < taps; tap++) {
            double *pixel = corner + tap / kernel->ne[0] * node->ne[0] + tap % kernel->ne[0];
            for (int64_t filter = 0; filter < filters; filter++) {
                pixel[filter * area] += (double)sources[1][i] * weights[filter * taps + tap];
            }
        }
    }
    return true;
}
