#include "kernel/view.h"

struct view view_of(const struct value *value) {
    struct view view = {.type = value->type, .address = value_address(value)};
    for (int dim = 0; dim < 4; dim++) {
        view.extent[dim] = value->ne[dim];
        view.stride[dim] = value->nb[dim];
    }
    view.extent[0] /= ggml_blck_size(value->type);
    return view;
}

struct view view_packed(enum ggml_type type, uint64_t address, const uint64_t extent[4]) {
    struct view view = {.type = type, .address = address};
    uint64_t stride = ggml_type_size(type);
    for (int dim = 0; dim < 4; dim++) {
        view.extent[dim] = extent[dim];
        view.stride[dim] = stride;
        stride *= extent[dim];
    }
    return view;
}

uint64_t view_elements(const struct view *view) {
    return view->extent[0] * view->extent[1] * view->extent[2] * view->extent[3];
}

struct range view_range(const struct view *view) {
    if (view_elements(view) == 0) {
        return (struct range){0};
    }
    struct range range = {view->address, ggml_type_size(view->type)};
    for (int dim = 0; dim < 4; dim++) {
        range.bytes += (view->extent[dim] - 1) * view->stride[dim];
    }
    return range;
}

strided view_strided(const struct view *view) {
    strided result = {.address = view->address};
    for (int dim = 0; dim < 4; dim++) {
        result.stride[dim] = view->extent[dim] > 1 ? view->stride[dim] : 0;
    }
    return result;
}

strided bind_view(struct builder *builder, enum access access, const struct view *view) {
    bind_range(builder, access, view_range(view));
    return view_strided(view);
}

strided bind_elementwise(struct builder *builder, const struct view *operand, const struct view *result) {
    bool is_alike = operand->type == result->type;
    for (int dim = 0; dim < 4; dim++) {
        is_alike &= operand->extent[dim] == result->extent[dim] &&
                    (operand->extent[dim] == 1 || operand->stride[dim] == result->stride[dim]);
    }
    return bind_view(builder, is_alike ? ACCESS_READ_IN_PLACE : ACCESS_READ, operand);
}

bool view_rows_aligned(const struct view *view, uint64_t bytes) {
    const strided layout = view_strided(view);
    const uint64_t offsets = layout.address | layout.stride[1] | layout.stride[2] | layout.stride[3];
    return view->stride[0] == ggml_type_size(view->type) && offsets % bytes == 0;
}

static bool can_merge(const struct view *views, int count, int inner, int outer) {
    const uint64_t *whole = views[0].extent;
    for (const struct view *view = views; view < views + count; view++) {
        const bool broadcast = view->extent[inner] == 1 && view->extent[outer] == 1;
        const bool packed = view->extent[inner] == whole[inner] && view->extent[outer] == whole[outer] &&
                            view->stride[outer] == view->stride[inner] * whole[inner];
        if (!broadcast && !packed) {
            return false;
        }
    }
    return whole[inner] * whole[outer] <= INT32_MAX;
}

void views_coalesce(struct view *views, int count) {
    int kept = 0;
    for (int dim = 0; dim < 4; dim++) {
        if (views[0].extent[dim] == 1) {
            continue;
        }
        const bool merge = kept > 0 && can_merge(views, count, kept - 1, dim);
        for (struct view *view = views; view < views + count; view++) {
            const uint64_t extent = view->extent[dim];
            view->extent[dim] = 1;
            if (merge) {
                view->extent[kept - 1] *= extent;
            } else {
                view->extent[kept] = extent;
                view->stride[kept] = view->stride[dim];
            }
        }
        kept += !merge;
    }
}

uint32_t views_width(const struct view *views, int count) {
    for (int i = 0; i < count; i++) {
        const struct view *view = &views[i];
        const bool broadcast = i > 0 && view->extent[0] == 1;
        if (!broadcast &&
            (view->extent[0] % 4 != 0 || !view_rows_aligned(view, 4 * ggml_type_size(view->type)))) {
            return 1;
        }
    }
    return 4;
}
