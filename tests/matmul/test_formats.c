// Every weight format in every kernel. The short run has GET_ROWS and the smallest routed tiles.
#include <float.h>
#include <math.h>

#include "matmul/blocks.h"
#include "matmul/force.h"
#include "support/values.h"

// An odd number of blocks, so that rows start at every alignment.
#define TABLE_BLOCKS 5
#define TABLE_ROWS 128

static void build_get_rows(struct scene *scene) {
    const enum ggml_type type = *(const enum ggml_type *)scene->parameters;
    struct ggml_tensor *table =
        ggml_new_tensor_2d(scene->context, type, TABLE_BLOCKS * ggml_blck_size(type), TABLE_ROWS);
    struct ggml_tensor *indices = scene_input(scene, GGML_TYPE_I32, SHAPE(TABLE_ROWS));
    scene_set_distinct(scene, TABLE_ROWS);
    scene_output(scene, ggml_get_rows(scene->context, table, indices));
}

typedef void table_filler(const struct ggml_tensor *table, char *bytes);

static void assert_rows_exact(enum ggml_type type, table_filler *fill) {
    struct scene *scene = scene_create(&(struct recipe){build_get_rows, &type}, scoria_backend());
    struct ggml_tensor *result = scene->outputs[0], *table = result->src[0];
    char *bytes = malloc(ggml_nbytes(table));
    assert_non_null(bytes);
    fill(table, bytes);
    ggml_backend_tensor_set(table, bytes, 0, ggml_nbytes(table));
    scene_compute(scene);

    float *weights = values_read(table), *indices = values_read(result->src[1]), *rows = values_read(result);
    const int64_t depth = table->ne[0];
    for (int64_t i = 0; i < ggml_nelements(result); i++) {
        const float expected = weights[(int64_t)indices[i / depth] * depth + i % depth];
        if (isnan(expected) ? !isnan(rows[i]) : rows[i] != expected) {
            fail_msg("%s: weight %d of row %d is %.9g, not %.9g", ggml_type_name(type), (int)(i % depth),
                     (int)indices[i / depth], rows[i], expected);
        }
    }
    free(rows);
    free(indices);
    free(weights);
    free(bytes);
    scene_destroy(scene);
}

// Vulkan promises nothing of arithmetic on infinite or subnormal scales.
static void fill_with_random_bytes(const struct ggml_tensor *table, char *bytes) {
    uint64_t random = table->type;
    blocks_draw(table->type, ggml_nelements(table), 16 * FLT_MIN, FLT_MAX, &random, bytes);
}

static void fill_with_every_byte(const struct ggml_tensor *table, char *bytes) {
    for (size_t i = 0; i < ggml_nbytes(table); i++) {
        bytes[i] = (char)i;
    }
}

static void fill_by_quantising(const struct ggml_tensor *table, char *bytes) {
    static float values[TABLE_ROWS * TABLE_BLOCKS * 256], importance[TABLE_BLOCKS * 256];
    uint64_t random = 0;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = i < COUNT_OF(importance) ? 0 : random_float(&random, -1, 1);
        importance[i % COUNT_OF(importance)] = 1;
    }
    ggml_quantize_chunk(table->type, values, bytes, 0, TABLE_ROWS, table->ne[0], importance);
}

static void random_blocks_decode_exactly(void **state) {
    (void)state;
    assert_true(WEIGHT_TYPE_COUNT >= 28 ON_NEWER_HOST(+1));
    for (size_t i = 0; i < WEIGHT_TYPE_COUNT; i++) {
        assert_rows_exact(weight_types[i], fill_with_random_bytes);
    }
}

static void every_f8_decodes_exactly(void **state) {
    (void)state;
    require_newer_host();
    const enum ggml_type f8 = weight_types[WEIGHT_TYPE_COUNT - 1]; // the older host lacks its constant
    assert_string_equal(ggml_type_name(f8), "f8_e4m3");
    assert_rows_exact(f8, fill_with_every_byte);
}

static int64_t depth_for(enum ggml_type type) {
    return 3 * ggml_blck_size(type);
}

static struct matmul_spec experts_of(enum ggml_type type) {
    return (struct matmul_spec){type, depth_for(type), .m = 64, .tokens = 16, .matrices = 4, .used = 2};
}

// It is the quickest to compile, and what so few tokens want. test_int8.c has the integer kernels.
static const char *smallest_gemm(struct matmul_spec spec) {
    const char *smallest = NULL;
    uint32_t fewest = UINT32_MAX;
    spec.m = 1;
    for (size_t i = 0; i < matmul_family.variant_count; i++) {
        struct matmul_config config;
        const struct variant *variant = &matmul_family.variants[i];
        if (!configure_matmul(variant, &spec, &config) && config.is_gemm &&
            config.input_type != INPUT_INT8_32 && config.block_rows * config.block_tokens < fewest) {
            fewest = config.block_rows * config.block_tokens;
            smallest = variant->name;
        }
    }
    return smallest;
}

static void experts_of_every_format(void **state) {
    (void)state;
    for (size_t i = 0; i < WEIGHT_TYPE_COUNT; i++) {
        const struct matmul_spec spec = experts_of(weight_types[i]);
        assert_forced(&spec, smallest_gemm(spec));
    }
}

// The host takes seconds to set up each quantiser that searches a grid.
static void quantised_blocks_decode_exactly(void **state) {
    (void)state;
    for (size_t i = 0; i < WEIGHT_TYPE_COUNT; i++) {
        assert_rows_exact(weight_types[i], fill_by_quantising);
    }
}

// An input that must stay f32 leads to the GEMV kernel on floats, and to the portable GEMM.
static void every_format_in_every_kernel(void **state) {
    (void)state;
    for (size_t i = 0; i < WEIGHT_TYPE_COUNT; i++) {
        const enum ggml_type type = weight_types[i];
        const struct matmul_spec experts = experts_of(type);
        assert_matmul(&experts);
        const int64_t depth = ggml_blck_size(type) > 1 ? depth_for(type) : 272;
        assert_matmul(&(struct matmul_spec){type, depth, .m = 37, .tokens = 2});
        for (int64_t tokens = 2; tokens < 20; tokens += 17) {
            assert_matmul(&(struct matmul_spec){type, depth, .m = 37, .tokens = tokens,
                                                .input_precision = GGML_PREC_F32});
        }
    }
}

int main(int argc, char **argv) {
    read_extent(argc, argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_blocks_decode_exactly),
                                       cmocka_unit_test(every_f8_decodes_exactly),
                                       cmocka_unit_test(experts_of_every_format)};
    const struct CMUnitTest long_tests[] = {cmocka_unit_test(quantised_blocks_decode_exactly),
                                            cmocka_unit_test(every_format_in_every_kernel)};
    return is_full_run() ? cmocka_run_group_tests(long_tests, NULL, NULL)
                         : cmocka_run_group_tests(tests, NULL, NULL);
}
