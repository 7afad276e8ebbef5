// CPY, CONT, DUP, REPEAT and CONCAT: ops that move elements and at most change their type.
#include "ops/copy/copy.h"

#include "kernel/element.h"
#include "kernel/get_rows.h"
#include "ops/copy/quantize.h"
#include "ops/table.h"
#include "shaders.h"

#define TRANSPOSE_THREADS 128
// Below this a tile is mostly empty, and the strided reads of neighbouring rows share their cache lines.
#define TRANSPOSE_LEAST_EXTENT 16

// views[0] is the target. One source repeats to fill it; two are joined along `axis`.
struct copy {
    struct view views[3];
    int count, axis;
};

static enum ggml_type bits_type(uint64_t bytes) {
    return bytes == 4 ? GGML_TYPE_I32 : bytes == 2 ? GGML_TYPE_I16 : GGML_TYPE_I8;
}

// Recuts packed rows into units of another size.
static void recut(struct view *view, uint64_t unit_bytes) {
    view->extent[0] = view->extent[0] * ggml_type_size(view->type) / unit_bytes;
    view->stride[0] = unit_bytes;
    view->type = bits_type(unit_bytes);
}

// Turns a copy that keeps the type into one of units of 1, 2 or 4 bytes, so that all types share three
// kernels.
static bool reduce_to_bits(struct builder *builder, struct copy *copy) {
    for (struct view *view = copy->views; view < copy->views + copy->count; view++) {
        const uint64_t bytes = ggml_type_size(view->type);
        if (bytes == 1 || bytes == 2 || bytes == 4) {
            view->type = bits_type(bytes);
        } else if ((view->extent[0] == 1 || view->stride[0] == bytes) &&
                   view->extent[0] * bytes <= INT32_MAX) {
            recut(view, 1);
        } else {
            return builder_decline(builder, "rows of %s must be packed and under 2 GiB",
                                   ggml_type_name(view->type));
        }
    }
    return true;
}

static void enlarge_units(struct copy *copy, uint64_t unit_bytes) {
    for (const struct view *view = copy->views; view < copy->views + copy->count; view++) {
        const uint64_t bytes = ggml_type_size(view->type);
        if (view->type != copy->views[0].type || bytes >= unit_bytes ||
            !view_rows_aligned(view, unit_bytes) || view->extent[0] * bytes % unit_bytes != 0) {
            return;
        }
    }
    for (int i = 0; i < copy->count; i++) {
        recut(&copy->views[i], unit_bytes);
    }
}

static void swap_dimensions(struct copy *copy, int a, int b) {
    for (struct view *view = copy->views; view < copy->views + copy->count; view++) {
        const struct view before = *view;
        view->extent[a] = before.extent[b];
        view->stride[a] = before.stride[b];
        view->extent[b] = before.extent[a];
        view->stride[b] = before.stride[a];
    }
    copy->axis = copy->axis == a ? b : copy->axis == b ? a : copy->axis;
}

// Returns the dimension along which neighbours are adjacent in memory, or 0.
static int packed_dimension(const struct view *view) {
    for (int dim = 0; dim < 4; dim++) {
        if (view->extent[dim] > 1 && view->stride[dim] == ggml_type_size(view->type)) {
            return dim;
        }
    }
    return 0;
}

// If the larger source is transposed, makes its packed dimension the second.
static bool arrange_for_tiles(struct copy *copy) {
    const struct view *target = &copy->views[0], *source = &copy->views[1];
    if (copy->count == 2 && view_elements(source) != view_elements(target)) {
        return false;
    }
    if (view_elements(&copy->views[2]) > view_elements(source)) {
        source = &copy->views[2];
    }
    const int dim = packed_dimension(source);
    if (dim == 0 || source->extent[0] < TRANSPOSE_LEAST_EXTENT ||
        source->extent[dim] < TRANSPOSE_LEAST_EXTENT) {
        return false;
    }
    swap_dimensions(copy, 1, dim);
    return true;
}

static bool is_one_packed_row(const struct view *view) {
    return view_elements(view) == view->extent[0] &&
           (view->extent[0] == 1 || view->stride[0] == ggml_type_size(view->type));
}

// Whether the target gets the source's bytes in their order. The views have been coalesced.
static bool is_byte_copy(const struct copy *copy) {
    const struct view *target = &copy->views[0], *source = &copy->views[1];
    return copy->count == 2 && source->type == target->type && source->extent[0] == target->extent[0] &&
           is_one_packed_row(source) && is_one_packed_row(target);
}

static void emit(struct builder *builder, struct copy copy) {
    enlarge_units(&copy, 4);
    enlarge_units(&copy, 2);
    const bool tiled = arrange_for_tiles(&copy);
    const struct view *target = &copy.views[0], *first = &copy.views[1], *second = &copy.views[2];
    // A vec4 must not straddle the seam of a join.
    const bool seam_in_vec4 = copy.count == 3 && (first->extent[0] % 4 != 0 || second->extent[0] % 4 != 0);
    const uint32_t width = tiled || seam_in_vec4 ? 1 : views_width(copy.views, copy.count);

    copy_arguments arguments = {.target = bind_view(builder, ACCESS_WRITE, target),
                                .first = bind_repeating(builder, first),
                                .second = bind_view(builder, ACCESS_READ, second),
                                .axis = copy.axis,
                                .split = (copy.count == 3 ? first : target)->extent[copy.axis]};
    arguments.second.address -= arguments.split * arguments.second.stride[copy.axis];
    struct dispatch dispatch = {.kernel = {tiled ? &shader_copy_transposed : &shader_copy,
                                           .constants = {[COPY_SOURCE_TYPE_CONSTANT] = first->type,
                                                         [COPY_TARGET_TYPE_CONSTANT] = target->type,
                                                         [COPY_WIDTH_CONSTANT] = width}},
                                WITH_ARGUMENTS(arguments),
                                .is_copy = is_byte_copy(&copy),
                                .bytes = view_elements(target) *
                                         (ggml_type_size(first->type) + ggml_type_size(target->type))};
    if (tiled) {
        arguments.shape = walk_shape(target->extent);
        dispatch.kernel.threads = builder_threads(builder, TRANSPOSE_THREADS);
        dispatch.grid[0] = divide_up(target->extent[0], TRANSPOSE_TILE);
        dispatch.grid[1] = divide_up(target->extent[1], TRANSPOSE_TILE);
        dispatch.grid[2] = target->extent[2] * target->extent[3];
    } else {
        arguments.shape = walk_elements(builder, target->extent, width, &dispatch);
    }
    builder_emit(builder, &dispatch);
}

// Splits the dimensions of two views with equally many elements until they have one shape, keeping the order
// of each one's elements. Fails if there is no such shape in four dimensions.
static bool match_shapes(struct view views[2]) {
    struct view rest[2] = {views[0], views[1]};
    int next[2] = {0, 0};
    views_coalesce(&rest[0], 1);
    views_coalesce(&rest[1], 1);
    for (int dim = 0; dim < 4; dim++) {
        const uint64_t extent = min_u64(rest[0].extent[next[0]], rest[1].extent[next[1]]);
        for (int side = 0; side < 2; side++) {
            uint64_t *rest_extent = &rest[side].extent[next[side]],
                     *rest_stride = &rest[side].stride[next[side]];
            if (*rest_extent % extent != 0) {
                return false;
            }
            views[side].extent[dim] = extent;
            views[side].stride[dim] = *rest_stride;
            *rest_extent /= extent;
            *rest_stride *= extent;
            next[side] += *rest_extent == 1 && next[side] < 3;
        }
    }
    return view_elements(&rest[0]) == 1 && view_elements(views) / views->extent[0] <= INT32_MAX;
}

// The two views have one shape.
static void emit_in_target_order(struct builder *builder, struct view target, struct view source) {
    struct copy copy = {{target, source}, .count = 2};
    if (view_elements(&target) <= INT32_MAX) {
        swap_dimensions(&copy, 0, packed_dimension(&target));
    }
    views_coalesce(copy.views, 2);
    emit(builder, copy);
}

static bool is_convertible(enum ggml_type type) {
    return element_is_float(type) || type == GGML_TYPE_I32;
}

static bool lower_quantize(struct builder *builder, const struct value *target, const struct value *source) {
    struct quantization quantization;
    if (!quantization_prepare(builder, target, source, &quantization)) {
        return false;
    }
    if (!same_shape(target, source)) {
        struct view views[] = {quantization.target, quantization.source};
        if (!match_shapes(views) || views[0].extent[0] * QUANTIZE_LANES > INT32_MAX) {
            return builder_decline(builder, "strided tensors of unrelated shapes cannot be quantised");
        }
        quantization.target = views[0];
        quantization.source = views[1];
    }
    quantization_emit(builder, &quantization);
    return true;
}

// Blocks are dequantised into packed f32. Any other target takes a second copy, from a temporary.
static bool lower_dequantize(struct builder *builder, const struct value *target,
                             const struct value *source) {
    if (target->type == GGML_TYPE_F32 && value_is_contiguous(target)) {
        return emit_get_rows(builder, source, NULL, value_range(target));
    }
    const uint64_t bytes = value_elements(source) * sizeof(float);
    if (!element_is_float(target->type) || bytes > builder_scratch_limit(builder)) {
        return builder_decline(builder, "%s is converted only to floats, and above %d MiB only to packed f32",
                               ggml_type_name(source->type), (int)(builder_scratch_limit(builder) / MIB));
    }
    const struct range decoded = builder_temporary(builder, bytes);
    if (!emit_get_rows(builder, source, NULL, decoded)) {
        return false;
    }
    const struct view to = view_of(target);
    emit_in_target_order(builder, to, view_packed(GGML_TYPE_F32, decoded.address, to.extent));
    return true;
}

bool lower_copy(struct builder *builder, struct node *node) {
    const struct value *target = node->result, *source = node_source(node, 0);
    if (node->op == OP_CPY) {
        node_source(node, 1); // the target, of which the result is a view
    }
    struct copy copy = {{view_of(target), view_of(source)}, .count = 2};
    if (source->type == target->type) {
        if (!reduce_to_bits(builder, &copy)) {
            return false;
        }
    } else if (!is_convertible(target->type)) {
        return lower_quantize(builder, target, source);
    } else if (!is_convertible(source->type)) {
        return lower_dequantize(builder, target, source);
    }
    const struct view to = copy.views[0], from = copy.views[1];
    if (memcmp(to.extent, from.extent, sizeof to.extent) == 0) {
        emit_in_target_order(builder, to, from);
        return true;
    }
    if (match_shapes(copy.views)) {
        emit_in_target_order(builder, copy.views[0], copy.views[1]);
        return true;
    }
    // A contiguous array can take either shape.
    const uint64_t bytes = view_elements(&to) * ggml_type_size(to.type);
    if (bytes > builder_scratch_limit(builder)) {
        return builder_decline(builder,
                               "a copy between strided tensors of unrelated shapes is limited to %d MiB",
                               (int)(builder_scratch_limit(builder) / MIB));
    }
    const uint64_t between = builder_temporary(builder, bytes).address;
    emit_in_target_order(builder, view_packed(to.type, between, from.extent), from);
    emit_in_target_order(builder, to, view_packed(to.type, between, to.extent));
    return true;
}

bool lower_repeat(struct builder *builder, struct node *node) {
    const struct value *target = node->result, *source = node_source(node, 0);
    if (!builder_require_type(builder, source, target->type, "the source")) {
        return false;
    }
    struct copy copy = {{view_of(target), view_of(source)}, .count = 2};
    if (!reduce_to_bits(builder, &copy)) {
        return false;
    }
    views_coalesce(copy.views, 2);
    emit(builder, copy);
    return true;
}

// Elements of 8 bytes that are not packed cannot be recut, so their halves are moved in turn.
static bool emit_in_halves(struct builder *builder, struct copy copy) {
    bool is_packed = true;
    for (const struct view *view = copy.views; view < copy.views + copy.count; view++) {
        is_packed &= view->extent[0] == 1 || view->stride[0] == sizeof(int64_t);
    }
    if (is_packed || ggml_type_size(copy.views[0].type) != sizeof(int64_t)) {
        return false;
    }
    for (int half = 0; half < 2; half++) {
        for (struct view *view = copy.views; view < copy.views + copy.count; view++) {
            view->type = GGML_TYPE_I32;
            view->address += half * sizeof(int32_t);
        }
        emit(builder, copy);
    }
    return true;
}

// One dispatch, because two would interleave their writes and so need a barrier between them.
bool lower_concat(struct builder *builder, struct node *node) {
    const struct value *target = node->result, *first = node_source(node, 0), *second = node_source(node, 1);
    const int32_t axis = node_word(node, 0);
    if (!builder_require_type(builder, first, target->type, "the first operand") ||
        !builder_require_type(builder, second, target->type, "the second operand")) {
        return false;
    }
    if (axis < 0 || axis >= GGML_MAX_DIMS || first->ne[axis] + second->ne[axis] != target->ne[axis]) {
        return builder_decline(builder, "the operands are not joined along axis %d", axis);
    }
    struct copy copy = {{view_of(target), view_of(first), view_of(second)}, .count = 3, .axis = axis};
    if (emit_in_halves(builder, copy)) {
        return true;
    }
    if (!reduce_to_bits(builder, &copy)) {
        return false;
    }
    emit(builder, copy);
    return true;
}
