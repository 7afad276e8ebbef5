// ACC and SET, which add an update to a strided window of a tensor, or store it there.
#include "ops/acc/acc.h"

#include "kernel/builder.h"
#include "ops/table.h"
#include "shaders.h"

#define ELEMENT_BYTES 4
// Bounds a thread's search through a window whose rows interleave or overlap.
#define MAX_SEARCH 8192

enum { FIRST_STRIDE, OFFSET = 3, IN_PLACE };

static void insert_axis(window_axis *axes, int count, window_axis axis) {
    for (; count > 0 && axes[count - 1].stride > axis.stride; count--) {
        axes[count] = axes[count - 1];
    }
    axes[count] = axis;
}

static bool read_window(struct builder *builder, struct node *node, const struct value *update,
                        acc_arguments *arguments) {
    const int32_t offset = node_word(node, OFFSET);
    bool whole_elements = offset >= 0 && offset % ELEMENT_BYTES == 0;
    uint32_t rank_stride = 1;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const int32_t given = dim == 0 ? ELEMENT_BYTES : node_word(node, FIRST_STRIDE + dim - 1);
        const int32_t stride = update->ne[dim] > 1 ? given : 0;
        whole_elements &= stride >= 0 && stride % ELEMENT_BYTES == 0;
        insert_axis(arguments->axes, dim,
                    (window_axis){.update_stride = update->nb[dim],
                                  .extent = (uint32_t)update->ne[dim],
                                  .stride = (uint32_t)stride / ELEMENT_BYTES,
                                  .rank_stride = rank_stride});
        rank_stride *= (uint32_t)update->ne[dim];
    }
    if (!whole_elements) {
        return builder_decline(builder,
                               "the window's offset and strides must be whole elements, under 2 GiB");
    }
    if (value_is_empty(update)) {
        return true;
    }
    uint64_t reach = 0;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        window_axis *axis = &arguments->axes[dim];
        axis->inner_reach = (uint32_t)reach;
        reach += (uint64_t)(axis->extent - 1) * axis->stride;
    }
    arguments->offset = (uint32_t)offset / ELEMENT_BYTES;
    arguments->reach = (uint32_t)reach;
    return arguments->offset + reach < (uint64_t)value_elements(node->result) ||
           builder_decline(builder, "the window ends outside the tensor");
}

// Returns the most places in the update that one element of the result has to try.
static uint64_t search_size(const acc_arguments *arguments) {
    uint64_t size = 1;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const window_axis *axis = &arguments->axes[dim];
        size *= axis->stride ? min_u64(axis->extent, axis->inner_reach / axis->stride + 1) : axis->extent;
    }
    return size;
}

static bool check_operands(struct builder *builder, const struct value *result, const struct value *base,
                           const struct value *update, bool add) {
    const enum ggml_type type = !add && result->type == GGML_TYPE_I32 ? GGML_TYPE_I32 : GGML_TYPE_F32;
    if (!builder_require_type(builder, result, type, "the result") ||
        !builder_require_type(builder, base, type, "the base") ||
        !builder_require_type(builder, update, type, "the update")) {
        return false;
    }
    if (!value_is_contiguous(base) || !value_is_contiguous(result) || !same_shape(base, result)) {
        return builder_decline(builder, "the base and the result must be contiguous and of one shape");
    }
    return (value_elements(result) <= INT32_MAX && value_elements(update) <= INT32_MAX) ||
           builder_decline(builder, "a tensor has 2^31 elements or more");
}

static bool lower_window(struct builder *builder, struct node *node, bool add) {
    const struct value *result = node->result;
    const struct value *base = node_source(node, 0);
    const struct value *update = node_source(node, 1);
    acc_arguments arguments = {0};
    if (!check_operands(builder, result, base, update, add) ||
        !read_window(builder, node, update, &arguments)) {
        return false;
    }
    const int32_t in_place = node_word(node, IN_PLACE);
    if (in_place != 0 && in_place != 1) {
        return builder_decline_mode(builder, "in-place mode", in_place);
    }
    const uint64_t search = search_size(&arguments);
    if (search > MAX_SEARCH) {
        return builder_decline(builder, "the window's rows overlap more than %d times", MAX_SEARCH);
    }

    const uint32_t mapping = search != 1 ? WINDOW_SEARCH : in_place ? WINDOW_SCATTER : WINDOW_DIVIDE;
    const uint32_t touched = in_place ? arguments.reach + 1 : (uint32_t)value_elements(result);
    arguments.first = in_place ? arguments.offset : 0;
    arguments.count = mapping == WINDOW_SCATTER ? (uint32_t)value_elements(update) : touched;
    const uint64_t skipped_bytes = (uint64_t)arguments.first * ELEMENT_BYTES;
    const uint64_t touched_bytes = (uint64_t)touched * ELEMENT_BYTES;
    arguments.base = value_address(base);
    arguments.result = value_address(result);
    arguments.update = bind_value(builder, ACCESS_READ, update);
    bind_range(builder, ACCESS_READ, (struct range){arguments.base + skipped_bytes, touched_bytes});
    bind_range(builder, ACCESS_WRITE, (struct range){arguments.result + skipped_bytes, touched_bytes});
    const uint32_t threads = builder_threads(builder, 256);
    builder_emit(
        builder,
        &(struct dispatch){
            .kernel = {&shader_acc, threads, {[ACC_ADD_CONSTANT] = add, [ACC_MAPPING_CONSTANT] = mapping}},
            .grid = {(uint32_t)divide_up(arguments.count, threads)},
            WITH_ARGUMENTS(arguments),
        });
    return true;
}

bool lower_acc(struct builder *builder, struct node *node) {
    return lower_window(builder, node, true);
}

bool lower_set(struct builder *builder, struct node *node) {
    return lower_window(builder, node, false);
}
