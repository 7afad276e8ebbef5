#include "matmul/spec.h"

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

static struct ggml_tensor *build_ids(struct scene *scene, const struct matmul_spec *spec) {
    struct ggml_tensor *ids =
        scene_view(scene, GGML_TYPE_I32, SHAPE(spec->used, spec->tokens), spec->id_layout);
    scene_set_distinct(scene, (int64_t)max_u64(spec->matrices, spec->used));
    scene_set_values(scene, spec->ids);
    return ids;
}

static void build_matmul(struct scene *scene) {
    const struct matmul_spec *spec = scene->parameters;
    struct ggml_tensor *weights =
        scene_view(scene, spec->type, SHAPE(spec->k, spec->m, spec->matrices), spec->weight_layout);
    scene->inputs[0].contents.fill = FILL_RANDOM_BLOCKS; // quick, and fill_weights overwrites it
    scene_set_range(scene, 0.25F, 1);

    const struct shape columns = spec->used
                                     ? SHAPE(spec->k, spec->shares_input ? 1 : spec->used, spec->tokens)
                                     : SHAPE(spec->k, spec->tokens, spec->matrices);
    struct ggml_tensor *input = scene_view(scene, GGML_TYPE_F32, columns, spec->input_layout);
    if (spec->input_scale != 0) {
        scene_set_range(scene, -spec->input_scale, spec->input_scale);
    }
    struct ggml_tensor *node = spec->used
                                   ? ggml_mul_mat_id(scene->context, weights, input, build_ids(scene, spec))
                                   : ggml_mul_mat(scene->context, weights, input);
    assert_true(ggml_prec_set_src(node, spec->input_precision, 1));
    if (spec->has_residual) {
        const struct shape shape = SHAPE(node->ne[0], node->ne[1], node->ne[2]);
        node = ggml_add(scene->context, node, scene_input(scene, GGML_TYPE_F32, shape));
    }
    scene_output(scene, node);
}

struct ggml_tensor *matmul_node(const struct scene *scene) {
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

struct scene *matmul_scene(const struct matmul_spec *spec, ggml_backend_t backend) {
    struct scene *scene = scene_create(&(struct recipe){build_matmul, spec, spec->seed}, backend);
    fill_weights(matmul_node(scene)->src[0], spec->row_scales);
    return scene;
}

static double allowed_error(const struct matmul_spec *spec) {
    if (spec->input_precision == GGML_PREC_F32) {
        return FLOAT_ERROR;
    }
    const bool allows_bytes =
        spec->input_precision != GGML_PREC_F16 && spec->input_precision != GGML_PREC_BF16;
    return allows_bytes && ggml_blck_size(spec->type) > 1 ? BYTE_ERROR : HALF_ERROR;
}

struct expectation {
    double value, error;
};

static struct expectation expect_sum(const struct matmul_spec *spec, const float *row, const float *column) {
    double sum = 0, row_squares = 0, column_squares = 0;
    for (int64_t i = 0; i < spec->k; i++) {
        sum += (double)row[i] * column[i];
        row_squares += (double)row[i] * row[i];
        column_squares += (double)column[i] * column[i];
    }
    return (struct expectation){sum,
                                allowed_error(spec) * sqrt(row_squares * column_squares / (double)spec->k)};
}

struct operands {
    float *weights, *input, *ids, *residual;
};

static struct expectation expect(const struct matmul_spec *spec, const struct operands *operands,
                                 int64_t column, int64_t row) {
    const int64_t matrix = spec->used ? (int64_t)operands->ids[column] : column / spec->tokens;
    if (spec->used && matrix == -1) {
        return (struct expectation){0, 0};
    }
    const int64_t input_column = spec->used && spec->shares_input ? column / spec->used : column;
    struct expectation sum = expect_sum(spec, operands->weights + (matrix * spec->m + row) * spec->k,
                                        operands->input + input_column * spec->k);
    sum.value += operands->residual ? operands->residual[column * spec->m + row] : 0;
    return sum;
}

void assert_scene_matmul(struct scene *scene) {
    const struct matmul_spec *spec = scene->parameters;
    const struct ggml_tensor *node = matmul_node(scene), *output = scene->outputs[0];
    const struct operands operands = {values_read(node->src[0]), values_read(node->src[1]),
                                      spec->used ? values_read(node->src[2]) : NULL,
                                      spec->has_residual ? values_read(output->src[1]) : NULL};
    scene_compute(scene);
    float *results = values_read(output);
    for (int64_t i = 0; i < ggml_nelements(output); i++) {
        const struct expectation sum = expect(spec, &operands, i / spec->m, i % spec->m);
        if (isnan(sum.value) ? !isnan(results[i]) : !(fabs(results[i] - sum.value) <= sum.error)) {
            fail_msg(
                "%s of %s [%lld, %lld] by %lld tokens: row %lld of column %lld is %.9g, not %.9g within %.3g",
                ggml_op_name(node->op), ggml_type_name(spec->type), (long long)spec->k, (long long)spec->m,
                (long long)spec->tokens, (long long)(i % spec->m), (long long)(i / spec->m), results[i],
                sum.value, sum.error);
        }
    }
    free(results);
    free(operands.weights);
    free(operands.input);
    free(operands.ids);
    free(operands.residual);
}

void assert_matmul(const struct matmul_spec *spec) {
    struct scene *scene = matmul_scene(spec, scoria_backend());
    assert_scene_matmul(scene);
    scene_destroy(scene);
}
