// ACC and SET.
#include "ops/window/window.h"

#include "ops/planner.h"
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

static bool read_window(struct planner *planner, struct node *node, const struct ggml_tensor *update,
                        window_arguments *arguments) {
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
        return planner_decline(planner,
                               "the window's offset and strides must be whole elements, under 2 GiB");
    }
    if (ggml_is_empty(update)) {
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
    return arguments->offset + reach < (uint64_t)ggml_nelements(node->tensor) ||
           planner_decline(planner, "the window ends outside the tensor");
}

// The most places in the update that one element of the result has to try.
static uint64_t search_size(const window_arguments *arguments) {
    uint64_t size = 1;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const window_axis *axis = &arguments->axes[dim];
        size *= axis->stride ? min_u64(axis->extent, axis->inner_reach / axis->stride + 1) : axis->extent;
    }
    return size;
}

static bool check_operands(struct planner *planner, const struct ggml_tensor *result,
                           const struct ggml_tensor *base, const struct ggml_tensor *update, bool add) {
    const enum ggml_type type = !add && result->type == GGML_TYPE_I32 ? GGML_TYPE_I32 : GGML_TYPE_F32;
    if (!planner_require_type(planner, result, type, "the result") ||
        !planner_require_type(planner, base, type, "the base") ||
        !planner_require_type(planner, update, type, "the update")) {
        return false;
    }
    if (!ggml_is_contiguous(base) || !ggml_is_contiguous(result) || !ggml_are_same_shape(base, result)) {
        return planner_decline(planner, "the base and the result must be contiguous and of one shape");
    }
    return (ggml_nelements(result) <= INT32_MAX && ggml_nelements(update) <= INT32_MAX) ||
           planner_decline(planner, "a tensor has 2^31 elements or more");
}

static bool plan_window(struct planner *planner, struct node *node, bool add) {
    const struct ggml_tensor *result = node->tensor;
    const struct ggml_tensor *base = node_source(node, 0);
    const struct ggml_tensor *update = node_source(node, 1);
    window_arguments arguments = {
        .base = tensor_address(base), .update = tensor_address(update), .result = tensor_address(result)};
    if (!check_operands(planner, result, base, update, add) ||
        !read_window(planner, node, update, &arguments)) {
        return false;
    }
    const int32_t in_place = node_word(node, IN_PLACE);
    if (in_place != 0 && in_place != 1) {
        return planner_decline_mode(planner, "in-place mode", in_place);
    }
    const uint64_t search = search_size(&arguments);
    if (search > MAX_SEARCH) {
        return planner_decline(planner, "the window's rows overlap more than %d times", MAX_SEARCH);
    }

    const uint32_t method = search != 1 ? WINDOW_SEARCH : in_place ? WINDOW_SCATTER : WINDOW_DIVIDE;
    const uint32_t touched = in_place ? arguments.reach + 1 : (uint32_t)ggml_nelements(result);
    arguments.first = in_place ? arguments.offset : 0;
    arguments.count = method == WINDOW_SCATTER ? (uint32_t)ggml_nelements(update) : touched;
    const uint64_t skipped_bytes = (uint64_t)arguments.first * ELEMENT_BYTES;
    const uint64_t touched_bytes = (uint64_t)touched * ELEMENT_BYTES;
    const uint32_t threads = planner_threads(planner, 256);
    planner_emit(planner,
                 &(struct dispatch){
                     .kernel = {&shader_window, threads, {add, method}},
                     .grid = {(uint32_t)divide_up(arguments.count, threads)},
                     WITH_ARGUMENTS(arguments),
                     .reads = {{arguments.base + skipped_bytes, touched_bytes}, tensor_range(update)},
                     .writes = {{arguments.result + skipped_bytes, touched_bytes}},
                 });
    return true;
}

bool plan_acc(struct planner *planner, struct node *node) {
    return plan_window(planner, node, true);
}

bool plan_set(struct planner *planner, struct node *node) {
    return plan_window(planner, node, false);
}
