// What is stored in a quantised KV cache has the bytes of ggml's reference quantisers.
#include <math.h>

#include "support/compare.h"

#define COLUMNS 384
#define ROWS 64

struct store {
    enum ggml_type type;
    bool by_index;
    float values[ROWS][COLUMNS], reversed_rows[ROWS];
};

// Rows of many magnitudes. Every other one lies on a coarse grid, which gives ties, and the first is zero.
static void draw_values(struct store *store, uint64_t random) {
    for (int row = 0; row < ROWS; row++) {
        const float size = random_float(&random, 1, 2) * (float)(1 << row % 24) / 65536;
        for (int column = 0; row > 0 && column < COLUMNS; column++) {
            store->values[row][column] =
                size * (row % 2 ? random_float(&random, -8, 8) : (float)random_integer(&random, -16, 16));
        }
        store->reversed_rows[row] = (float)(ROWS - 1 - row);
    }
}

static void build_store(struct scene *scene) {
    const struct store *store = scene->parameters;
    struct ggml_tensor *source = scene_view(scene, GGML_TYPE_F32, SHAPE(COLUMNS, ROWS),
                                            store->by_index ? LAYOUT_CONTIGUOUS : LAYOUT_ANY);
    scene_set_values(scene, store->values[0]);
    if (store->by_index) {
        struct ggml_tensor *rows = scene_input(scene, GGML_TYPE_I64, SHAPE(ROWS));
        scene_set_values(scene, store->reversed_rows);
        struct ggml_tensor *cache = ggml_new_tensor_2d(scene->context, store->type, COLUMNS, ROWS);
        scene_output(scene, ggml_set_rows(scene->context, cache, source, rows));
    } else {
        struct ggml_tensor *cache =
            ggml_new_tensor_2d(scene->context, store->type, 2 * (int64_t)COLUMNS, ROWS / 2);
        scene_output(scene, ggml_cpy(scene->context, source, cache));
    }
}

// ggml's x86 code, which Scoria follows, differs from the reference in the codes of ties.
static void round_ties_as_on_x86(const float *values, uint8_t *blocks) {
    for (size_t block = 0; block < COLUMNS / 32; block++, values += 32) {
        float magnitude = 0;
        for (size_t i = 0; i < 32; i++) {
            magnitude = fmaxf(magnitude, fabsf(values[i]));
        }
        for (size_t i = 0; magnitude > 0 && i < 32; i++) {
            blocks[34 * block + 2 + i] = (uint8_t)lrintf(values[i] * (127 / magnitude));
        }
    }
}

static void check_store(const struct store *store) {
    struct scene *scene = scene_create(&(struct recipe){build_store, store, store->type}, scoria_backend());
    scene_compute(scene);
    const size_t row_bytes = ggml_row_size(store->type, COLUMNS);
    for (int row = 0; row < ROWS; row++) {
        _Alignas(4) uint8_t actual[2 * COLUMNS], expected[2 * COLUMNS];
        const size_t place = store->by_index ? ROWS - 1 - row : row;
        ggml_backend_tensor_get(scene->outputs[0], actual, place * row_bytes, row_bytes);
        ggml_get_type_traits(store->type)->from_float_ref(store->values[row], expected, COLUMNS);
        if (store->type == GGML_TYPE_Q8_0) {
            round_ties_as_on_x86(store->values[row], expected);
        }
        // ggml leaves the codes of an iq4_nl block of zeros unset.
        assert_memory_equal(actual, expected, row == 0 && store->type == GGML_TYPE_IQ4_NL ? 2 : row_bytes);
    }
    scene_destroy(scene);
}

static const enum ggml_type cache_types[] = {GGML_TYPE_Q8_0, GGML_TYPE_Q4_0, GGML_TYPE_Q4_1,
                                             GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_IQ4_NL,
                                             GGML_TYPE_Q1_0, GGML_TYPE_Q2_0};

static void stores_have_the_reference_bytes(void **state) {
    (void)state;
    static struct store store;
    for (size_t i = 0; i < 2 * COUNT_OF(cache_types); i++) {
        store.type = cache_types[i / 2];
        store.by_index = i % 2;
        draw_values(&store, i << 32);
        check_store(&store);
    }
}

static void build_load(struct scene *scene) {
    const struct shape shape = SHAPE(64, 3, 2, 2);
    struct ggml_tensor *cache = scene_input(scene, cache_types[scene->seed % 2], shape);
    struct ggml_tensor *rows = ggml_permute(scene->context, cache, 0, 2, 1, 3);
    const enum case_layout layout = scene->seed < 2 ? LAYOUT_CONTIGUOUS : LAYOUT_PACKED_ROWS;
    scene_output(scene, ggml_cpy(scene->context, rows, scene_view(scene, GGML_TYPE_F32, shape, layout)));
}

static void loads_match_the_cpu(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_load, NULL, 4, EXACT);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(stores_have_the_reference_bytes),
                                       cmocka_unit_test(loads_match_the_cpu)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
