// POOL_1D, POOL_2D and POOL_2D_BACK.
#include "ops/pool/pool.h"

#include "kernel/element.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_PARAMETER (1 << 24)

// After the kind, the words are the taps, the steps and the paddings of `rank` axes.
static bool read_window(struct builder *builder, struct node *node, const struct value *image,
                        const struct value *pooled, pool_window *window, uint32_t *kind) {
    const int rank = node->op == OP_POOL_1D ? 1 : 2;
    const int32_t mode = node_word(node, 0);
    *kind = mode == POOLING_MAX ? POOL_MAX : rank == 1 ? POOL_MEAN_OF_INSIDE : POOL_MEAN_OF_WINDOW;
    *window = (pool_window){{(u32)image->ne[0], (u32)image->ne[1]}, .taps = {1, 1}, .step = {1, 1}};
    if (mode != POOLING_MAX && mode != POOLING_AVG) {
        return builder_decline_mode(builder, "pooling", mode);
    }
    for (int axis = 0; axis < rank; axis++) {
        window->taps[axis] = (u32)node_word(node, 1 + axis);
        window->step[axis] = (u32)node_word(node, 1 + rank + axis);
        window->padding[axis] = node_word(node, 1 + 2 * rank + axis);
        if (window->taps[axis] - 1 >= MOST_PARAMETER || window->step[axis] - 1 >= MOST_PARAMETER ||
            llabs(window->padding[axis]) > MOST_PARAMETER ||
            pooled->ne[axis] * window->step[axis] > 1 << 30) {
            return builder_decline(builder, "a window, stride or padding is out of range");
        }
    }
    return !value_is_empty(image) || builder_decline(builder, "the image is empty");
}

bool lower_pool(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *image = node_source(node, 0);
    pool_arguments arguments = {0};
    uint32_t kind = 0;
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_float(builder, image, "the image") ||
        !read_window(builder, node, image, result, &arguments.window, &kind)) {
        return false;
    }
    const pool_window *window = &arguments.window;
    const struct view views[] = {view_of(result), view_of(image)};
    const bool is_in_vec4s = (window->taps[0] | window->step[0] | (u32)window->padding[0]) % 4 == 0;
    const uint32_t width = is_in_vec4s ? views_width(&views[1], 1) : 1;
    const uint64_t taps = (uint64_t)window->taps[0] * window->taps[1];
    arguments.result = bind_view(builder, ACCESS_WRITE, &views[0]);
    arguments.image = bind_view(builder, ACCESS_READ, &views[1]);
    arguments.row_terms = divisor_of(window->taps[0] / width);
    struct dispatch dispatch = {.kernel = {&shader_pool, .constants = {[POOL_KIND_CONSTANT] = kind,
                                                                       [POOL_TYPE_CONSTANT] = image->type,
                                                                       [POOL_WIDTH_CONSTANT] = width}},
                                WITH_ARGUMENTS(arguments),
                                .bytes = (taps + 1) * sizeof(float) * value_elements(result)};
    if (!walk_teams(builder, views[0].extent, taps, &dispatch, &arguments.shape)) {
        return false;
    }
    builder_emit(builder, &dispatch);
    return true;
}

bool lower_pool_back(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *gradient = node_source(node, 0),
                       *image = node_source(node, 1);
    pool_back_arguments arguments = {.places = {(u32)gradient->ne[0], (u32)gradient->ne[1]}};
    uint32_t kind = 0;
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_type(builder, gradient, GGML_TYPE_F32, "the gradient") ||
        !builder_require_type(builder, image, GGML_TYPE_F32, "the image") ||
        !read_window(builder, node, image, gradient, &arguments.window, &kind)) {
        return false;
    }
    if (gradient->ne[2] != result->ne[2] || gradient->ne[3] != result->ne[3]) {
        return builder_decline(builder, "the gradient does not have the image's channels and batch");
    }
    uint64_t terms = 1;
    for (int axis = 0; axis < 2; axis++) {
        const uint64_t taps = arguments.window.taps[axis];
        terms *=
            min_u64(divide_up(taps, arguments.window.step[axis]) * (kind == POOL_MAX ? taps : 1), UINT32_MAX);
    }
    if (!builder_require_few_terms(builder, terms)) {
        return false;
    }
    const struct view view = view_of(result);
    arguments.result = bind_view(builder, ACCESS_WRITE, &view);
    arguments.image = bind_strided(builder, ACCESS_READ, image);
    arguments.gradient = bind_strided(builder, ACCESS_READ, gradient);
    struct dispatch dispatch = {.kernel = {&shader_pool_back, .constants = {[POOL_KIND_CONSTANT] = kind}},
                                WITH_ARGUMENTS(arguments),
                                .bytes = (terms + 1) * sizeof(float) * value_elements(result)};
    arguments.shape = walk_elements(builder, view.extent, 1, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}
