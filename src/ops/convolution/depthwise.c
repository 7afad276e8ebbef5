// CONV_2D_DW. The kernel is [x, y, 1, channels].
#include "ops/convolution/depthwise.h"

#include "kernel/element.h"
#include "ops/table.h"
#include "shaders.h"

#define ROWS_OF_A_THREAD 4
// With fewer results, a thread for each is needed to fill a device.
#define MANY_RESULTS (256 * KIB)

bool lower_depthwise(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *kernel = node_source(node, 0), *image = node_source(node, 1);
    struct patches patches = patches_of_pixels(image, 2, image->ne[2]);
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_float(builder, image, "the image") ||
        !builder_require_float(builder, kernel, "the kernel") ||
        !patches_read_window(builder, node, 2, 2, kernel->ne, result->ne, &patches) ||
        !builder_require_few_terms(builder, patches_taps(&patches))) {
        return false;
    }
    if (value_is_empty(kernel) || value_bytes(kernel) > UINT32_MAX) {
        return builder_decline(builder, "the kernel is empty, or spans 4 GiB or more");
    }
    const bool has_channels_first = result->ne[2] > 1 && result->nb[2] < result->nb[0];
    const struct patches_axis *down = &patches.axes[1];
    const bool shares_pixels =
        value_elements(result) >= (int64_t)MANY_RESULTS && down->places >= ROWS_OF_A_THREAD &&
        down->taps <= DEPTHWISE_MOST_UNROLLED_TAPS && down->step <= 2 && down->dilation == 1;
    const uint32_t rows = shares_pixels ? ROWS_OF_A_THREAD : 1;
    depthwise_arguments arguments = {
        .patches = patches_bind(builder, &patches),
        .result = bind_strided(builder, ACCESS_WRITE, result),
        .kernel = bind_value(builder, ACCESS_READ, kernel),
        .kernel_stride = {(u32)kernel->nb[0], (u32)kernel->nb[1], (u32)kernel->nb[3]}};
    struct dispatch dispatch = {
        .kernel = {&shader_depthwise,
                   .constants = {[DEPTHWISE_IMAGE_TYPE_CONSTANT] = image->type,
                                 [DEPTHWISE_KERNEL_TYPE_CONSTANT] = kernel->type,
                                 [DEPTHWISE_CHANNELS_FIRST_CONSTANT] = has_channels_first,
                                 [DEPTHWISE_ROWS_CONSTANT] = rows,
                                 [DEPTHWISE_TAPS_ACROSS_CONSTANT] = kernel->ne[0],
                                 [DEPTHWISE_TAPS_DOWN_CONSTANT] = kernel->ne[1],
                                 [DEPTHWISE_STEP_DOWN_CONSTANT] = shares_pixels ? down->step : 1}},
        WITH_ARGUMENTS(arguments),
        .bytes = (patches_taps(&patches) + 1) * sizeof(float) * value_elements(result)};
    const uint64_t x = result->ne[0], runs = divide_up(result->ne[1], rows), channels = result->ne[2];
    arguments.shape = walk_elements(builder,
                                    has_channels_first ? (uint64_t[]){channels, x, runs, result->ne[3]}
                                                       : (uint64_t[]){x, runs, channels, result->ne[3]},
                                    1, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}
