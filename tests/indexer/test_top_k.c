// TOP_K over long rows, and TOP_K_MASK.
#include <math.h>

#include "support/compare.h"
#include "support/values.h"

#define MOST_VALUES (1 << 18)

enum spread { DISTINCT, FEW_LEVELS, MOSTLY_MASKED, NEIGHBOURING_FLOATS };

struct selection {
    int64_t columns, rows, kept;
    enum spread spread;
    enum case_layout layout;
};

static float random_score(uint64_t *random, enum spread spread) {
    static const float levels[] = {-INFINITY, -2, -1e-30F, -0.0F, 0, 0, 1e-3F, INFINITY};
    switch (spread) {
    case FEW_LEVELS: return RANDOM_ITEM(random, levels);
    case MOSTLY_MASKED: return random_integer(random, 0, 99) ? -INFINITY : random_float(random, -4, 4);
    case NEIGHBOURING_FLOATS: return -1 - ldexpf((float)random_integer(random, 0, 600), -23);
    default: return random_float(random, -4, 4);
    }
}

static void build_selection(struct scene *scene) {
    static float values[MOST_VALUES];
    const struct selection *selection = scene->parameters;
    assert_true(selection->columns * selection->rows <= MOST_VALUES);
    for (int64_t i = 0; i < selection->columns * selection->rows; i++) {
        values[i] = random_score(&scene->random, selection->spread);
    }
    struct ggml_tensor *scores =
        scene_view(scene, GGML_TYPE_F32, SHAPE(selection->columns, 1, selection->rows), selection->layout);
    scene_set_values(scene, values);
    scene_output(scene, ggml_top_k(scene->context, scores, (int)selection->kept));
}

static bool is_better(const float *row, int64_t a, int64_t b) {
    return row[a] > row[b] || (row[a] == row[b] && a < b);
}

// The indices are distinct, and just so many columns are as good as the worst of them.
static void assert_best(const float *row, const float *indices, const struct selection *selection) {
    bool *chosen = calloc(selection->columns, sizeof *chosen);
    assert_non_null(chosen);
    int64_t worst = (int64_t)indices[0], better = 0;
    for (int64_t i = 0; i < selection->kept; i++) {
        const int64_t index = (int64_t)indices[i];
        GGML_ASSERT(index >= 0 && index < selection->columns);
        assert_false(chosen[index]);
        chosen[index] = true;
        worst = is_better(row, worst, index) ? index : worst;
    }
    for (int64_t column = 0; column < selection->columns; column++) {
        better += is_better(row, column, worst);
    }
    assert_int_equal(better, selection->kept - 1);
    free(chosen);
}

static void the_best_columns_are_kept_and_ties_go_to_the_first(void **state) {
    (void)state;
    static const struct selection selections[] = {
        {600, 3, 512, FEW_LEVELS, LAYOUT_ANY},
        {2500, 2, 9, FEW_LEVELS, LAYOUT_ANY},
        {2500, 2, 700, FEW_LEVELS, LAYOUT_ANY},
        {3000, 2, 1, FEW_LEVELS, LAYOUT_ANY},
        {4096, 2, 4096, DISTINCT},
        {16384, 1, 16383, MOSTLY_MASKED},
        {16385, 3, 512, NEIGHBOURING_FLOATS, LAYOUT_PACKED_ROWS},
        {20000, 2, 9000, DISTINCT},
        {40000, 2, 700, MOSTLY_MASKED},
        {65536, 1, 512, FEW_LEVELS},
        {262144, 1, 2048, DISTINCT},
    };
    for (const struct selection *selection = selections; selection < selections + COUNT_OF(selections);
         selection++) {
        struct scene *scene = scene_create(&(struct recipe){build_selection, selection}, scoria_backend());
        scene_compute(scene);
        float *scores = values_read(scene->inputs[0].tensor), *indices = values_read(scene->outputs[0]);
        for (int64_t row = 0; row < selection->rows; row++) {
            assert_best(scores + row * selection->columns, indices + row * selection->kept, selection);
        }
        free(scores);
        free(indices);
        scene_destroy(scene);
    }
}

// Of the numbers from 0 to count - 1, and a few outside them.
static struct ggml_tensor *list_of(struct scene *scene, struct shape shape, int64_t count) {
    struct ggml_tensor *list = scene_operand(scene, GGML_TYPE_I32, shape, LAYOUT_ANY);
    scene_set_range(scene, -(float)count / 8, (float)count * 9 / 8);
    return list;
}

// The seed's low bits say which of the optional lists are given.
static void build_mask(struct scene *scene) {
    enum { CANDIDATES = 50, TOKENS = 4, HEADS = 3, SEQUENCES = 2 };
    static const int64_t lengths[] = {67, 256, 8193, 16400};
    static float score_values[CANDIDATES * TOKENS * HEADS * SEQUENCES];
    const int64_t cells = RANDOM_ITEM(&scene->random, lengths);
    const enum ggml_type type = scene->seed & 8 ? GGML_TYPE_F32 : GGML_TYPE_F16;
    struct ggml_tensor *mask = scene_operand(scene, type, SHAPE(cells, 2, 1, SEQUENCES), LAYOUT_PACKED_ROWS);
    struct ggml_tensor *indices =
        list_of(scene, SHAPE(20, TOKENS, HEADS, SEQUENCES), scene->seed & 3 ? CANDIDATES : cells);
    struct ggml_tensor *scores = NULL;
    if (scene->seed & 1) {
        for (size_t i = 0; i < COUNT_OF(score_values); i++) {
            score_values[i] = i % 5 == 0 ? -INFINITY : i % 5 == 1 ? NAN : -1e30F;
        }
        scores = scene_operand(scene, GGML_TYPE_F32, SHAPE(CANDIDATES, TOKENS, HEADS, SEQUENCES), LAYOUT_ANY);
        scene_set_values(scene, score_values);
    }
    struct ggml_tensor *blocks = scene->seed & 2 ? list_of(scene, SHAPE(3, CANDIDATES), cells) : NULL;
    struct ggml_tensor *extras =
        scene->seed & 4 ? list_of(scene, SHAPE(5, TOKENS, HEADS, SEQUENCES), cells) : NULL;
    scene_output(scene, ggml_top_k_mask(scene->context, mask, indices, scores, blocks, extras));
}

static void the_mask_keeps_live_indices_alone(void **state) {
    (void)state;
    require_newer_host();
    assert_seeds_match_cpu(build_mask, NULL, 16, EXACT);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_best_columns_are_kept_and_ties_go_to_the_first),
                                       cmocka_unit_test(the_mask_keeps_live_indices_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
