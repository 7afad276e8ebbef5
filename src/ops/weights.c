#include "ops/weights.h"

#include "formats/list.h"

#define FORMAT_TYPE(stem, type) GGML_TYPE_##type,
static const enum ggml_type listed_types[] = {FORMATS(FORMAT_TYPE)};

static bool has_blocks(enum ggml_type type) {
    return ggml_blck_size(type) > 1;
}

static bool blocks_are_aligned(const struct ggml_tensor *weights) {
    const size_t block_bytes = ggml_type_size(weights->type);
    const size_t alignment = min_u64(block_bytes & (~block_bytes + 1), 16);
    return (weights->view_offs | weights->nb[1] | weights->nb[2] | weights->nb[3]) % alignment == 0;
}

bool weights_format(struct planner *planner, const struct ggml_tensor *weights, struct format *format) {
    size_t index = 0;
    while (index < COUNT_OF(listed_types) && listed_types[index] != weights->type) {
        index++;
    }
    if (index == COUNT_OF(listed_types)) {
        return planner_decline(planner, "weights of type %s are not implemented",
                               ggml_type_name(weights->type));
    }
    if (weights->nb[0] != ggml_type_size(weights->type) && weights->ne[0] > 1) {
        return planner_decline(planner, "the weights' rows are not packed");
    }
    if (weights->ne[0] % ggml_blck_size(weights->type) != 0 || !blocks_are_aligned(weights)) {
        return planner_decline(planner, "a view of the weights cuts through their blocks");
    }
    *format = (struct format){weights->type, (int)index, !has_blocks(weights->type)};
    return true;
}

bool weights_rows_are_wide(const struct ggml_tensor *weights) {
    return has_blocks(weights->type) ||
           (tensor_rows_aligned(weights, 16) && ggml_row_size(weights->type, weights->ne[0]) % 16 == 0);
}
