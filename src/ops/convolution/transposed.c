// CONV_TRANSPOSE_1D and CONV_TRANSPOSE_2D. A GEMM gives every pixel's share for each tap, and col2im adds the
// shares up. A small one has a kernel of its own, which saves the barrier between the two.
#include "ops/convolution/transposed.h"

#include "kernel/element.h"
#include "ops/convolution/im2col.h"
#include "ops/matmul/matmul.h"
#include "ops/table.h"
#include "shaders.h"

#define MOST_DIRECT_TERMS (1 << 21)

enum { WORD_STEP, WORD_PADDING, WORD_DILATION };

// All three have two axes, whatever the op's rank.
struct transposed {
    struct value result, image; // [x, y, channels, batch]
    struct value kernel;        // [x, y, the result's channels, the image's]
    int32_t step;
    enum input_type least_precision;
};

static struct value with_two_axes(const struct value *value) {
    const struct value layout = {value->type,
                                 {value->ne[0], 1, value->ne[1], value->ne[2]},
                                 {value->nb[0], value->nb[1], value->nb[1], value->nb[2]}};
    return value_laid_over(&layout, value);
}

static uint64_t count_turns(const struct transposed *op, int axis) {
    return divide_up(op->kernel.ne[axis], op->step);
}

static uint64_t count_terms(const struct transposed *op) {
    return count_turns(op, 0) * count_turns(op, 1) * op->image.ne[2];
}

static bool emit_direct(struct builder *builder, const struct transposed *op) {
    const struct view result = view_of(&op->result);
    transposed_arguments arguments = {
        .result = bind_view(builder, ACCESS_WRITE, &result),
        .image = bind_strided(builder, ACCESS_READ, &op->image),
        .kernel = bind_strided(builder, ACCESS_READ, &op->kernel),
        .size = {(u32)op->image.ne[0], (u32)op->image.ne[1]},
        .taps = {(u32)op->kernel.ne[0], (u32)op->kernel.ne[1]},
        .step = divisor_of(op->step),
        .turns = {divisor_of(count_turns(op, 0)), divisor_of(count_turns(op, 1))},
        .terms = (u32)count_terms(op)};
    struct dispatch dispatch = {
        .kernel = {&shader_transposed, .constants = {[TRANSPOSED_IMAGE_TYPE_CONSTANT] = op->image.type,
                                                     [TRANSPOSED_KERNEL_TYPE_CONSTANT] = op->kernel.type}},
        WITH_ARGUMENTS(arguments),
        .bytes = 2 * sizeof(float) * count_terms(op) * view_elements(&result)};
    if (!walk_teams(builder, result.extent, count_terms(op), &dispatch, &arguments.shape)) {
        return false;
    }
    builder_emit(builder, &dispatch);
    return true;
}

// `shares` is room for [pixels, taps * the channels of `piece`].
static bool emit_piece(struct builder *builder, const struct transposed *piece, struct range shares) {
    const int64_t *size = piece->image.ne, *taps = piece->kernel.ne;
    const struct value columns = value_packed(
        GGML_TYPE_F32, (int64_t[]){size[0] * size[1], taps[0], taps[1], taps[2]}, shares.address);
    const struct value filters = {piece->kernel.type,
                                  {taps[3], taps[0] * taps[1] * taps[2], 1, 1},
                                  {piece->kernel.nb[3], piece->kernel.nb[0]}};
    const struct implicit_gemm gemm = {patches_of_pixels(&piece->image, 2, size[2]),
                                       value_laid_over(&filters, &piece->kernel), &columns,
                                       .least_precision = piece->least_precision};
    col2im_arguments arguments = {.channel_stride = (u32)columns.nb[3]};
    for (int axis = 0; axis < 2; axis++) {
        arguments.axes[axis] = (col2im_axis){.tap_stride = (u32)columns.nb[1 + axis],
                                             .place_stride = (u32)(sizeof(float) * (axis ? size[0] : 1)),
                                             .taps = (u32)taps[axis],
                                             .places = (u32)size[axis],
                                             .dilation = 1,
                                             .step = divisor_of(piece->step)};
    }
    const struct view result = view_of(&piece->result);
    return patches_check(builder, &gemm.patches) && implicit_gemm_lower(builder, &gemm) &&
           col2im_emit(builder, arguments, &columns, &result);
}

// A piece is as many channels of one image as the scratch memory has room for.
static bool emit_pieces(struct builder *builder, const struct transposed *op, uint64_t channel_bytes) {
    const int64_t channels = op->result.ne[2];
    const int64_t fitting = (int64_t)min_u64(builder_scratch_limit(builder) / channel_bytes, channels);
    const struct range shares = builder_temporary(builder, fitting * channel_bytes);
    bool ok = true;
    for (int64_t image = 0; ok && image < op->image.ne[3]; image++) {
        for (int64_t first = 0; ok && first < channels; first += fitting) {
            struct transposed piece = *op;
            piece.image.ne[3] = piece.result.ne[3] = 1;
            piece.kernel.ne[2] = piece.result.ne[2] = (int64_t)min_u64(fitting, channels - first);
            piece.image.offset += image * op->image.nb[3];
            piece.kernel.offset += first * op->kernel.nb[2];
            piece.result.offset += image * op->result.nb[3] + first * op->result.nb[2];
            ok = emit_piece(builder, &piece, shares);
        }
    }
    return ok;
}

bool lower_transposed_convolution(struct builder *builder, struct node *node) {
    const struct value *result = node->result, *kernel = node_source(node, 0), *image = node_source(node, 1);
    struct transposed op = {*result, *image, *kernel, node_word(node, WORD_STEP), INPUT_F16};
    if (node->op == OP_CONV_TRANSPOSE_1D) {
        if (node_word(node, WORD_PADDING) != 0 || node_word(node, WORD_DILATION) != 1) {
            return builder_decline_mode(builder, "padding or dilation", node->words[WORD_DILATION]);
        }
        // ggml's tests hold this op to the precision of f32.
        op = (struct transposed){with_two_axes(result), with_two_axes(image), with_two_axes(kernel), op.step,
                                 kernel->type == GGML_TYPE_F32 ? INPUT_F32 : INPUT_F16};
    }
    if (!builder_require_type(builder, result, GGML_TYPE_F32, "the result") ||
        !builder_require_float(builder, image, "the image") ||
        !builder_require_float(builder, kernel, "the kernel")) {
        return false;
    }
    if (op.step < 1 || value_is_empty(image) || value_is_empty(kernel)) {
        return builder_decline(builder, "the stride is below 1, or an operand is empty");
    }
    const uint64_t channel_bytes =
        sizeof(float) * op.image.ne[0] * op.image.ne[1] * op.kernel.ne[0] * op.kernel.ne[1];
    const bool suits_gemm = count_terms(&op) * value_elements(result) > MOST_DIRECT_TERMS &&
                            value_is_contiguous(kernel) && channel_bytes <= builder_scratch_limit(builder);
    return suits_gemm ? emit_pieces(builder, &op, channel_bytes) : emit_direct(builder, &op);
}
