#include "matmul/product.h"

#include <math.h>
#include <string.h>

#include "matmul/blocks.h"
#include "support/values.h"

static bool full_run;

void read_extent(int argc, char **argv) {
    full_run = argc > 1 && strcmp(argv[1], "full") == 0;
}

bool is_full_run(void) {
    return full_run;
}

static struct ggml_tensor *build_ids(struct scene *scene, const struct product *product) {
    struct ggml_tensor *ids =
        scene_view(scene, GGML_TYPE_I32, SHAPE(product->used, product->tokens), product->id_layout);
    scene_set_distinct(scene, (int64_t)max_u64(product->matrices, product->used));
    scene_set_values(scene, product->ids);
    return ids;
}

static void build_product(struct scene *scene) {
    const struct product *product = scene->parameters;
    struct ggml_tensor *weights =
        scene_view(scene, product->type, SHAPE(product->depth, product->rows, product->matrices),
                   product->weight_layout);
    scene->inputs[0].contents.fill = FILL_RANDOM_BLOCKS; // quick, and fill_weights overwrites it
    scene_set_range(scene, 0.25F, 1);

    const struct shape columns =
        product->used ? SHAPE(product->depth, product->shares_input ? 1 : product->used, product->tokens)
                      : SHAPE(product->depth, product->tokens, product->matrices);
    struct ggml_tensor *input = scene_view(scene, GGML_TYPE_F32, columns, product->input_layout);
    if (product->input_scale != 0) {
        scene_set_range(scene, -product->input_scale, product->input_scale);
    }
    struct ggml_tensor *node =
        product->used ? ggml_mul_mat_id(scene->context, weights, input, build_ids(scene, product))
                      : ggml_mul_mat(scene->context, weights, input);
    assert_true(ggml_prec_set_src(node, product->input_precision, 1));
    if (product->has_residual) {
        const struct shape shape = SHAPE(node->ne[0], node->ne[1], node->ne[2]);
        node = ggml_add(scene->context, node, scene_input(scene, GGML_TYPE_F32, shape));
    }
    scene_output(scene, node);
}

struct ggml_tensor *product_node(const struct scene *scene) {
    struct ggml_tensor *output = scene->outputs[0];
    return output->op == GGML_OP_ADD ? output->src[0] : output;
}

static void fill_weights(struct ggml_tensor *weights, const float *row_scales) {
    char *bytes = malloc(ggml_nbytes(weights));
    assert_non_null(bytes);
    memset(bytes, 0xff, ggml_nbytes(weights));
    uint64_t random = 1;
    const float *next_scale = row_scales;
    for (int64_t row = 0; row < ggml_nrows(weights); row++) {
        const float scale = next_scale ? *next_scale++ : 1;
        blocks_draw(weights->type, weights->ne[0], scale / 16, scale, &random,
                    bytes + row % weights->ne[1] * weights->nb[1] + row / weights->ne[1] * weights->nb[2]);
        next_scale = next_scale && *next_scale != 0 ? next_scale : row_scales;
    }
    ggml_backend_tensor_set(weights, bytes, 0, ggml_nbytes(weights));
    free(bytes);
}

struct scene *product_scene(const struct product *product, ggml_backend_t backend) {
    struct scene *scene = scene_create(&(struct recipe){build_product, product, product->seed}, backend);
    fill_weights(product_node(scene)->src[0], product->row_scales);
    return scene;
}

static double allowed_error(const struct product *product) {
    if (product->input_precision == GGML_PREC_F32) {
        return FLOAT_ERROR;
    }
    const bool allows_bytes =
        product->input_precision != GGML_PREC_F16 && product->input_precision != GGML_PREC_BF16;
    return allows_bytes && ggml_blck_size(product->type) > 1 ? BYTE_ERROR : HALF_ERROR;
}

struct expectation {
    double value, error;
};

static struct expectation expect_sum(const struct product *product, const float *row, const float *column) {
    double sum = 0, row_squares = 0, column_squares = 0;
    for (int64_t i = 0; i < product->depth; i++) {
        sum += (double)row[i] * column[i];
        row_squares += (double)row[i] * row[i];
        column_squares += (double)column[i] * column[i];
    }
    return (struct expectation){sum, allowed_error(product) *
                                         sqrt(row_squares * column_squares / (double)product->depth)};
}

struct operands {
    float *weights, *input, *ids, *residual;
};

static struct expectation expect(const struct product *product, const struct operands *operands,
                                 int64_t column, int64_t row) {
    const int64_t matrix = product->used ? (int64_t)operands->ids[column] : column / product->tokens;
    if (product->used && matrix == -1) {
        return (struct expectation){0, 0};
    }
    const int64_t input_column = product->used && product->shares_input ? column / product->used : column;
    struct expectation sum =
        expect_sum(product, operands->weights + (matrix * product->rows + row) * product->depth,
                   operands->input + input_column * product->depth);
    sum.value += operands->residual ? operands->residual[column * product->rows + row] : 0;
    return sum;
}

void assert_scene_product(struct scene *scene) {
    const struct product *product = scene->parameters;
    const struct ggml_tensor *node = product_node(scene), *output = scene->outputs[0];
    const struct operands operands = {values_read(node->src[0]), values_read(node->src[1]),
                                      product->used ? values_read(node->src[2]) : NULL,
                                      product->has_residual ? values_read(output->src[1]) : NULL};
    scene_compute(scene);
    float *results = values_read(output);
    for (int64_t i = 0; i < ggml_nelements(output); i++) {
        const struct expectation sum = expect(product, &operands, i / product->rows, i % product->rows);
        if (isnan(sum.value) ? !isnan(results[i]) : !(fabs(results[i] - sum.value) <= sum.error)) {
            fail_msg(
                "%s of %s [%lld, %lld] by %lld tokens: row %lld of column %lld is %.9g, not %.9g within %.3g",
                ggml_op_name(node->op), ggml_type_name(product->type), (long long)product->depth,
                (long long)product->rows, (long long)product->tokens, (long long)(i % product->rows),
                (long long)(i / product->rows), results[i], sum.value, sum.error);
        }
    }
    free(results);
    free(operands.weights);
    free(operands.input);
    free(operands.ids);
    free(operands.residual);
}

void assert_product(const struct product *product) {
    struct scene *scene = product_scene(product, scoria_backend());
    assert_scene_product(scene);
    scene_destroy(scene);
}
