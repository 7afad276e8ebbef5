// LIGHTNING_INDEXER against float64, in every variant.
#include <math.h>
#include <string.h>

#include "cases/compare.h"
#include "ops/table.h"
#include "support/compare.h"
#include "support/values.h"
#include "support/variants.h"

// Both operands are rounded to f16 on the matrix tier. test-backend-ops has the same bound.
#define MATRIX_NMSE 1e-6
#define PORTABLE_NMSE 1e-12
#define MOST_MASK_CELLS (1 << 14)

enum { QUERIES, KEYS, WEIGHTS, MASK };

struct sample {
    enum ggml_type type;
    int64_t head_size, heads, cells, tokens, sequences, mask_sequences;
    float query_size, key_size; // 0 for 1
    enum case_layout layout;
};

static struct ggml_tensor *sized(struct scene *scene, struct ggml_tensor *tensor, float size) {
    scene_set_range(scene, size != 0 ? -size : -1, size != 0 ? size : 1);
    return tensor;
}

// Cell 1 is masked for every token, and others here and there.
static void build_scores(struct scene *scene) {
    static float mask_values[MOST_MASK_CELLS];
    const struct sample *s = scene->parameters;
    const enum case_layout key_layout = s->layout == LAYOUT_ANY ? LAYOUT_PACKED_ROWS : s->layout;
    struct ggml_tensor *queries = sized(
        scene,
        scene_view(scene, GGML_TYPE_F32, SHAPE(s->head_size, s->heads, s->tokens, s->sequences), s->layout),
        s->query_size);
    struct ggml_tensor *keys =
        sized(scene, scene_view(scene, s->type, SHAPE(s->head_size, 1, s->cells, s->sequences), key_layout),
              s->key_size);
    struct ggml_tensor *weights =
        scene_view(scene, GGML_TYPE_F32, SHAPE(s->heads, s->tokens, 1, s->sequences), s->layout);
    struct ggml_tensor *mask =
        scene_view(scene, GGML_TYPE_F16, SHAPE(s->cells, s->tokens, 1, s->mask_sequences), s->layout);
    assert_true(ggml_nelements(mask) <= MOST_MASK_CELLS);
    for (int64_t i = 0; i < ggml_nelements(mask); i++) {
        const float bias = s->query_size != 0 ? 0 : (float)(i % 3) / 4;
        mask_values[i] = i % s->cells == 1 || i % 7 == 3 ? -INFINITY : bias;
    }
    scene_set_values(scene, mask_values);
    scene_output(scene, ggml_lightning_indexer(scene->context, queries, keys, weights, mask));
}

static double score_of(const struct sample *s, float *const inputs[4], int64_t cell, int64_t row) {
    const float *key = inputs[KEYS] + (row / s->tokens * s->cells + cell) * s->head_size;
    double score = 0;
    for (int64_t head = row * s->heads; head < (row + 1) * s->heads; head++) {
        double product = 0;
        for (int64_t i = 0; i < s->head_size; i++) {
            product += (double)inputs[QUERIES][head * s->head_size + i] * key[i];
        }
        score += fmax(product, 0) * inputs[WEIGHTS][head];
    }
    return score;
}

static void poison_masked_key(struct ggml_tensor *keys) {
    for (int64_t sequence = 0; keys->ne[2] > 1 && sequence < keys->ne[3]; sequence++) {
        ggml_backend_tensor_memset(keys, 0xff, keys->nb[2] + sequence * keys->nb[3],
                                   ggml_row_size(keys->type, keys->ne[0]));
    }
}

// Returns the scores, with 0 where they are masked. NULL if a forced variant cannot run.
static float *forced_scores(const struct sample *s, const char *variant) {
    ggml_backend_t backend = backend_forcing(variant);
    struct scene *scene = scene_create(&(struct recipe){build_scores, s}, backend);
    if (*variant && !scene_runs_forced(scene, variant)) {
        scene_destroy(scene);
        ggml_backend_free(backend);
        return NULL;
    }
    float *inputs[4];
    for (int i = 0; i < 4; i++) {
        inputs[i] = values_read(scene->inputs[i].tensor);
    }
    poison_masked_key(scene->inputs[KEYS].tensor);
    scene_compute(scene);
    const int64_t count = ggml_nelements(scene->outputs[0]);
    float *scores = values_read(scene->outputs[0]);
    double *expected = calloc(count, sizeof *expected);
    assert_non_null(expected);
    for (int64_t i = 0; i < count; i++) {
        const float mask = inputs[MASK][i % ggml_nelements(scene->inputs[MASK].tensor)];
        if (mask == -INFINITY) {
            assert_true(scores[i] == -INFINITY);
            scores[i] = 0;
        } else {
            expected[i] = mask + score_of(s, inputs, i % s->cells, i / s->cells);
        }
    }
    const double error = compare_nmse(scores, expected, count);
    if (!(error <= (scene_variant_kernel(scene, "indexer_coopmat").shader ? MATRIX_NMSE : PORTABLE_NMSE))) {
        fail_msg("%s keys, %lld heads, %lld tokens: NMSE %g", ggml_type_name(s->type), (long long)s->heads,
                 (long long)s->tokens, error);
    }
    for (int i = 0; i < 4; i++) {
        free(inputs[i]);
    }
    free(expected);
    scene_destroy(scene);
    ggml_backend_free(backend);
    return scores;
}

static float *checked_scores(const struct sample *s) {
    return forced_scores(s, "");
}

static void scores_follow_every_size_and_stride(void **state) {
    (void)state;
    static const struct sample samples[] = {
        {GGML_TYPE_Q8_0, 128, 64, 70, 1, 1, 1},
        {GGML_TYPE_F16, 64, 3, 131, 19, 4, 2, .layout = LAYOUT_ANY},
        {GGML_TYPE_Q4_0, 32, 33, 1, 3, 2, 1, .layout = LAYOUT_PACKED_ROWS},
        {GGML_TYPE_BF16, 37, 5, 65, 9, 2, 2, .layout = LAYOUT_ANY},
        {GGML_TYPE_Q6_K, 256, 2, 9, 2, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        free(checked_scores(&samples[i]));
    }
}

static void scores_hold_far_outside_the_range_of_f16(void **state) {
    (void)state;
    static const float sizes[][2] = {{1e-8F, 1e6F}, {1e6F, 1e-8F}, {1e6F, 1e6F}, {1e-8F, 1e-8F}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        free(checked_scores(&(struct sample){GGML_TYPE_F32, 32, 4, 40, 5, 1, 1, sizes[i][0], sizes[i][1]}));
    }
}

static void a_token_gets_the_same_bits_in_a_small_batch(void **state) {
    (void)state;
    struct sample sample = {GGML_TYPE_F32, 32, 4, 40, 1, 1, 1};
    float *alone = checked_scores(&sample);
    sample.tokens = 8;
    float *in_batch = checked_scores(&sample);
    assert_memory_equal(alone, in_batch, sample.cells * sizeof(float));
    free(alone);
    free(in_batch);
}

// Every workgroup's cells divide 512, and its tokens 16.
static void every_variant_is_right_at_its_edges(void **state) {
    (void)state;
    for (int edge = -1; edge <= 1; edge++) {
        const struct sample sample = {GGML_TYPE_F16, 32, 5, 512 + edge, 16 - edge, 1, 1};
        float *first = checked_scores(&sample);
        for (size_t i = 0; i < indexer_family.variant_count; i++) {
            const char *name = indexer_family.variants[i].name;
            float *other = forced_scores(&sample, name);
            if (other && strstr(name, "coopmat")) {
                assert_memory_equal(first, other, sample.cells * sample.tokens * sizeof(float));
            }
            free(other);
        }
        free(first);
    }
}

static void the_portable_kernel_is_timed_only_above_a_small_batch(void **state) {
    (void)state;
    const struct variant *portable = &indexer_family.variants[indexer_family.variant_count - 1];
    assert_string_equal(portable->name, "indexer_portable");
    assert_string_equal(indexer_family.size_names[3], "tokens");
    for (uint64_t tokens = 1; tokens <= 512; tokens *= 8) {
        const struct tuning_key key = {GGML_TYPE_F16, {128, 64, 1024, tokens}};
        assert_int_equal(indexer_family.is_plausible(NULL, &key, portable, NULL, NULL),
                         tokens > MAX_FIXED_TOKENS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scores_follow_every_size_and_stride),
        cmocka_unit_test(scores_hold_far_outside_the_range_of_f16),
        cmocka_unit_test(a_token_gets_the_same_bits_in_a_small_batch),
        cmocka_unit_test(every_variant_is_right_at_its_edges),
        cmocka_unit_test(the_portable_kernel_is_timed_only_above_a_small_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
