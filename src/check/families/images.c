// Convolutions, pooling and resampling. Those with a float64 reference get views too.
#include "check/families/list.h"

#define WIDTH {"width", "8 1 19 67"}
#define HEIGHT {"height", "8 1 13"}
#define CHANNELS {"channels", "8 1 3 70"}
#define FILTERS {"filters", "8 1 35 130"}
#define BATCH {"batch", "1 3"}
#define TAPS {"taps", "3 1 2 5"}
#define STRIDE {"stride", "1 2 3"}
#define PADDING {"padding", "0 1 4"}
#define DILATION {"dilation", "1 2"}
#define KERNEL_TYPE {"type", "f32 f16"}
#define DEPTH 4 // of an image of three axes, whose kernels have 2 taps along z

// Every parameter but the sizes is the same along x and y.
struct window {
    int width, height, channels, batch, taps, stride, padding, dilation;
};

// False if the window is larger than the padded image.
static bool given_window(const struct graph_builder *builder, int rank, bool dilates, struct window *window) {
    *window = (struct window){
        (int)given_integer(builder, "width"),    (int)given_integer(builder, "height"),
        (int)given_integer(builder, "channels"), (int)given_integer(builder, "batch"),
        (int)given_integer(builder, "taps"),     (int)given_integer(builder, "stride"),
        (int)given_integer(builder, "padding"),  dilates ? (int)given_integer(builder, "dilation") : 1};
    const int least_size = (window->taps - 1) * window->dilation + 1 - 2 * window->padding;
    return window->width >= least_size && (rank == 1 || window->height >= least_size);
}

const struct parameter image_convolution_parameters[] = {KERNEL_TYPE, WIDTH,  HEIGHT, CHANNELS, FILTERS,
                                                         BATCH,       TAPS,   STRIDE, PADDING,  DILATION,
                                                         LAYOUTS,     SCALES, {0}};

struct ggml_tensor *build_image_convolution(struct graph_builder *builder) {
    struct ggml_context *context = builder->context;
    const enum op op = builder->test_case->family->op;
    const bool has_depth = op == OP_CONV_3D || op == OP_IM2COL_3D;
    const int filters = (int)given_integer(builder, "filters");
    const enum ggml_type type = given_type(builder, "type");
    // Patches of f16 could not hold a scaled image.
    const float scale = op == OP_CONV_2D || op == OP_CONV_3D ? given_number(builder, "scale") : 1;
    struct window w;
    if (!given_window(builder, 2, true, &w)) {
        return NULL;
    }
    struct input_spec kernel = {{w.taps, w.taps, w.channels, filters}, type};
    struct input_spec image = {
        {w.width, w.height, w.channels, w.batch}, GGML_TYPE_F32, given_layout(builder), -scale, scale};
    if (has_depth || op == OP_CONV_2D_DW) {
        kernel.ne[2] = has_depth ? 2 : 1;
        kernel.ne[3] = (int64_t)w.channels * (has_depth ? filters : 1);
    }
    if (has_depth) {
        image.ne[2] = DEPTH;
        image.ne[3] *= w.channels;
    }
    // Where its image is a view, the CPU backend stops at these or misreads them.
    if (image.layout != LAYOUT_CONTIGUOUS && op != OP_CONV_2D && !has_depth) {
        return NULL;
    }
    struct ggml_tensor *a = case_input(&builder->seeded, kernel), *b = case_input(&builder->seeded, image);
    const int s = w.stride, p = w.padding, d = w.dilation;
    switch (op) {
    case OP_IM2COL: return ggml_im2col(context, a, b, s, s, p, p, d, d, true, type);
    case OP_IM2COL_3D: return ggml_im2col_3d(context, a, b, w.channels, s, s, 1, p, p, 0, d, d, 1, type);
    case OP_CONV_2D: return ggml_conv_2d_direct(context, a, b, s, s, p, p, d, d);
    case OP_CONV_2D_DW: return ggml_conv_2d_dw_direct(context, a, b, s, s, p, p, d, d);
    case OP_CONV_3D:
        return ggml_conv_3d_direct(context, a, b, s, s, 1, p, p, 0, d, d, 1, w.channels, w.batch, filters);
    default:
        return ggml_gelu(context, ggml_add(context, ggml_conv_2d(context, a, b, s, s, p, p, d, d),
                                           INPUT(builder, {1, 1, filters})));
    }
}

const struct parameter transposed_parameters[] = {KERNEL_TYPE, WIDTH, HEIGHT, CHANNELS, FILTERS,
                                                  BATCH,       TAPS,  STRIDE, {0}};

struct ggml_tensor *build_transposed(struct graph_builder *builder) {
    const int64_t width = given_integer(builder, "width"), height = given_integer(builder, "height");
    const int64_t channels = given_integer(builder, "channels"), filters = given_integer(builder, "filters");
    const int64_t taps = given_integer(builder, "taps");
    const int stride = (int)given_integer(builder, "stride");
    const enum ggml_type type = given_type(builder, "type");
    if (builder->test_case->family->op == OP_CONV_TRANSPOSE_1D) {
        struct ggml_tensor *kernel = INPUT(builder, {taps, filters, channels}, type);
        return ggml_conv_transpose_1d(builder->context, kernel, INPUT(builder, {width * height, channels}),
                                      stride, 0, 1);
    }
    struct ggml_tensor *kernel = INPUT(builder, {taps, taps, filters, channels}, type);
    struct ggml_tensor *image = INPUT(builder, {width, height, channels, given_integer(builder, "batch")});
    return ggml_conv_transpose_2d_p0(builder->context, kernel, image, stride);
}

const struct parameter col2im_parameters[] = {WIDTH,  HEIGHT,  CHANNELS, BATCH, TAPS,
                                              STRIDE, PADDING, DILATION, {0}};

struct ggml_tensor *build_col2im(struct graph_builder *builder) {
    struct window w;
    const bool fits = given_window(builder, 2, true, &w);
    const int s = w.stride, p = w.padding, d = w.dilation;
    if (builder->test_case->family->op == OP_COL2IM_1D) {
        return (w.width - 1) * s + w.taps <= 2 * p
                   ? NULL
                   : ggml_col2im_1d(builder->context, INPUT(builder, {(int64_t)w.taps * w.channels, w.width}),
                                    s, w.channels, p);
    }
    if (!fits) {
        return NULL;
    }
    const int slack = 2 * p - (w.taps - 1) * d - 1;
    struct ggml_tensor *gradient =
        INPUT(builder, {(int64_t)w.taps * w.taps * w.channels, (w.width + slack) / s + 1,
                        (w.height + slack) / s + 1, w.batch});
    return ggml_im2col_back(builder->context, gradient, INPUT(builder, {w.taps, w.taps, w.channels}),
                            (int64_t[]){w.width, w.height, w.channels, w.batch}, s, s, p, p, d, d, true);
}

const struct parameter pool_parameters[] = {
    {"function", "max mean"}, {"width", "8 1 19 256"}, HEIGHT, CHANNELS, BATCH, {"taps", "2 1 3 8"},
    {"stride", "2 1 8"},      {"padding", "0 1"},      {0}};

struct ggml_tensor *build_pool(struct graph_builder *builder) {
    const enum op op = builder->test_case->family->op;
    const enum ggml_op_pool kind = given_choice(builder, "function") ? GGML_OP_POOL_AVG : GGML_OP_POOL_MAX;
    struct window w;
    if (!given_window(builder, op == OP_POOL_1D ? 1 : 2, false, &w) || w.padding >= w.taps) {
        return NULL;
    }
    struct ggml_tensor *image = INPUT(builder, {w.width, w.height, w.channels, w.batch});
    if (op == OP_POOL_1D) {
        return ggml_pool_1d(builder->context, image, kind, w.taps, w.stride, w.padding);
    }
    const float padding = (float)w.padding;
    struct ggml_tensor *pooled =
        ggml_pool_2d(builder->context, image, kind, w.taps, w.taps, w.stride, w.stride, padding, padding);
    return op == OP_POOL_2D
               ? pooled
               : ggml_pool_2d_back(builder->context,
                                   INPUT(builder, {pooled->ne[0], pooled->ne[1], w.channels, w.batch}), image,
                                   kind, w.taps, w.taps, w.stride, w.stride, padding, padding);
}

const struct parameter upscale_parameters[] = {{"filter", "nearest bilinear bicubic antialiased"},
                                               WIDTH,
                                               HEIGHT,
                                               CHANNELS,
                                               {"new_width", "16 1 5 70"},
                                               {"new_height", "16 1 5"},
                                               {"aligned_corners", "0 1"},
                                               LAYOUTS,
                                               {0}};

struct ggml_tensor *build_upscale(struct graph_builder *builder) {
    static const uint32_t filters[] = {GGML_SCALE_MODE_NEAREST, GGML_SCALE_MODE_BILINEAR,
                                       GGML_SCALE_MODE_BICUBIC,
                                       GGML_SCALE_MODE_BILINEAR | GGML_SCALE_FLAG_ANTIALIAS};
    const uint32_t corners = given_choice(builder, "aligned_corners") ? GGML_SCALE_FLAG_ALIGN_CORNERS : 0;
    struct ggml_tensor *image = INPUT(builder,
                                      {given_integer(builder, "width"), given_integer(builder, "height"),
                                       given_integer(builder, "channels")},
                                      .layout = given_layout(builder));
    return ggml_interpolate(builder->context, image, given_integer(builder, "new_width"),
                            given_integer(builder, "new_height"), image->ne[2], 1,
                            filters[given_choice(builder, "filter")] | corners);
}

const struct parameter timestep_parameters[] = {{"columns", "32 3 321"}, {"timesteps", "1 5"}, {0}};

struct ggml_tensor *build_timestep_embedding(struct graph_builder *builder) {
    return ggml_timestep_embedding(builder->context,
                                   INPUT(builder, {given_integer(builder, "timesteps")}, .most = 100),
                                   (int)given_integer(builder, "columns"), 10000);
}
