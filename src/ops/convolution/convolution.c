// CONV_2D and CONV_3D, and the MUL_MAT of an IM2COL that ggml_conv_2d and its like spell out, as implicit
// GEMMs with an epilogue.
#include "kernel/element.h"
#include "kernel/match.h"
#include "ops/convolution/im2col.h"
#include "ops/matmul/matmul.h"
#include "ops/table.h"

enum { WORD_CHANNELS = 9, WORD_BATCH, WORD_FILTERS };

// The kernel is [x, y, channels, filters] or [x, y, z, channels * filters].
static bool read_direct(struct builder *builder, struct node *node, struct implicit_gemm *gemm) {
    const struct value *kernel = node_source(node, 0), *image = node_source(node, 1);
    const int rank = node->op == OP_CONV_2D ? 2 : 3;
    const int64_t channels = rank == 2 ? image->ne[2] : node_word(node, WORD_CHANNELS);
    *gemm = (struct implicit_gemm){patches_of_pixels(image, rank, channels), .result = node->result,
                                   .least_precision = INPUT_F16};
    const struct patches filters = patches_of_pixels(kernel, rank, channels);
    if (rank == 3 && (node_word(node, WORD_BATCH) != gemm->patches.batch ||
                      node_word(node, WORD_FILTERS) != filters.batch)) {
        return builder_decline(builder, "the counts of images and filters are not those of the operands");
    }
    if (!builder_require_type(builder, node->result, GGML_TYPE_F32, "the result") ||
        !builder_require_float(builder, image, "the image") ||
        !builder_require_float(builder, kernel, "the kernel") ||
        !patches_read_window(builder, node, rank, rank, kernel->ne, node->result->ne, &gemm->patches)) {
        return false;
    }
    if (value_is_empty(kernel)) { // every sum is 0
        gemm->filters = (struct value){kernel->type, {0, filters.batch, 1, 1}};
        return true;
    }
    return im2col_as_matrix(builder, filters, &gemm->filters);
}

bool lower_direct_convolution(struct builder *builder, struct node *node) {
    struct implicit_gemm gemm;
    return read_direct(builder, node, &gemm) && implicit_gemm_lower(builder, &gemm);
}

static struct node *im2col_of(const struct node *mul_mat) {
    const struct value *patches = mul_mat ? mul_mat->sources[0] : NULL;
    struct node *flat = reshaped_producer_of(patches, OP_IM2COL);
    return flat ? flat : reshaped_producer_of(patches, OP_IM2COL_3D);
}

// For a batch of one, the CONT that follows the MUL_MAT only moves its result.
static struct node *spelled_out_producer_of(const struct value *value) {
    const struct node *copy = reshaped_producer_of(value, OP_CONT);
    struct node *mul_mat = reshaped_producer_of(copy ? copy->sources[0] : value, OP_MUL_MAT);
    return im2col_of(mul_mat) ? mul_mat : NULL;
}

static struct node *direct_producer_of(const struct value *value) {
    struct node *flat = reshaped_producer_of(value, OP_CONV_2D);
    return flat ? flat : reshaped_producer_of(value, OP_CONV_3D);
}

static bool is_convolution(const struct value *value) {
    return direct_producer_of(value) || spelled_out_producer_of(value);
}

static bool take_spelled_out(struct builder *builder, const struct value *value, struct implicit_gemm *gemm) {
    struct node *copy = reshaped_producer_of(value, OP_CONT), *mul_mat = spelled_out_producer_of(value);
    struct matmul matmul;
    if ((copy && !(match_take(builder, copy) && node_source(copy, 0))) || !match_take(builder, mul_mat) ||
        !match_take(builder, im2col_of(mul_mat)) || !matmul_read(builder, mul_mat, &matmul)) {
        return false;
    }
    *gemm = (struct implicit_gemm){
        .filters = *matmul.input, .columns_span_batch = true, .least_precision = matmul.least_precision};
    return patches_read(builder, im2col_of(mul_mat), &gemm->patches) && value_is_matrix(matmul.weights) &&
           value_is_matrix(matmul.input) && matmul.weights->ne[0] == patches_length(&gemm->patches);
}

// The root is the last step of the epilogue, or else the spelled-out MUL_MAT.
bool fuse_convolution(struct builder *builder, struct node *root) {
    struct chain_path path;
    if (!chain_find(root->result, &(struct chain_search){is_convolution, chain_can_elide}, &path)) {
        return false;
    }
    struct implicit_gemm gemm;
    struct node *direct = direct_producer_of(path.origin);
    if (direct ? !match_take(builder, direct) || !read_direct(builder, direct, &gemm)
               : !take_spelled_out(builder, path.origin, &gemm)) {
        return false;
    }
    gemm.result = root->result;
    const struct chain_site site = {(int64_t)implicit_gemm_column_rows(&gemm)};
    return chain_prepend(builder, &path, &site, &gemm.epilogue.chain) && epilogue_fits(&gemm.epilogue) &&
           chain_operands_exist(builder, &gemm.epilogue.chain) &&
           !match_holds(builder, gemm.filters.producer) && implicit_gemm_lower(builder, &gemm);
}
