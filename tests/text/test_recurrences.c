// SSM_SCAN, GATED_LINEAR_ATTN and the RWKV ops against the CPU, with states that are slow to decay.
#include "support/compare.h"

// Rounding errors add up over the tokens that a state remembers, some hundreds here.
#define RECURRENCE_ROUNDING 2e-5

struct sizes {
    int64_t size, channels, heads, groups, tokens, sequences, snapshots;
    bool vector_rates;
};

static struct ggml_tensor *ranged(struct scene *scene, struct shape shape, float least, float most) {
    struct ggml_tensor *tensor = scene_input(scene, GGML_TYPE_F32, shape);
    scene_set_range(scene, least, most);
    return tensor;
}

// As in a model, x, B and C are parts of each token's row; the seed shifts them off their alignment.
static struct ggml_tensor *part_of(struct scene *scene, struct ggml_tensor *rows, int64_t ne0, int64_t ne1,
                                   int64_t first) {
    return ggml_view_4d(scene->context, rows, ne0, ne1, rows->ne[1], rows->ne[2], ne0 * sizeof(float),
                        rows->nb[1], rows->nb[2], (first + scene->seed) * sizeof(float));
}

static void build_scan(struct scene *scene) {
    const struct sizes *s = scene->parameters;
    const int64_t group = s->size * s->groups, state_count = s->sequences + 2;
    struct ggml_tensor *states = ranged(scene, SHAPE(s->size, s->channels, s->heads, state_count), -1, 1);
    struct ggml_tensor *rows =
        ranged(scene, SHAPE(2 * group + s->channels * s->heads + 4, s->tokens, s->sequences), -1, 1);
    struct ggml_tensor *steps = ranged(scene, SHAPE(s->heads, s->tokens, s->sequences), -4, 2);
    struct ggml_tensor *rates = ranged(scene, SHAPE(s->vector_rates ? s->size : 1, s->heads), -0.1F, -0.01F);
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(s->sequences));
    scene_set_distinct(scene, state_count);
    scene_output(scene,
                 ggml_ssm_scan(scene->context, states, part_of(scene, rows, s->channels, s->heads, 2 * group),
                               steps, rates, part_of(scene, rows, s->size, s->groups, 0),
                               part_of(scene, rows, s->size, s->groups, group), ids, s->snapshots));
}

static void scans_carry_their_state(void **state) {
    (void)state;
    static const struct sizes sizes[] = {
        {128, 6, 4, 2, 9, 2, 3},
        {128, 6, 4, 2, 2, 3, 4}, // more snapshots than tokens
        {16, 1, 40, 1, 7, 2, 1, true},
        {21, 3, 3, 3, 5, 1, 1, true},
        {16, 2, 2, 1, 1026, 2, 4}, // snapshots in two pieces
        // Prompts that go in chunks, unless the seed misaligns them: whole ones, a part of one, and snapshots
        // in both.
        {128, 64, 4, 2, 16, 1, 1},
        {128, 80, 2, 1, 21, 2, 7},
        {256, 16, 2, 2, 9, 1, 12},
        {32, 64, 1, 1, 1029, 2, 7},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_seeds_match_cpu(build_scan, &sizes[i], 2, RECURRENCE_ROUNDING);
    }
}

static void build_square(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const struct sizes *s = scene->parameters;
    const struct shape shape = SHAPE(s->size, s->heads, s->tokens * s->sequences);
    struct ggml_tensor *keys = ranged(scene, shape, -1, 1), *values = ranged(scene, shape, -1, 1);
    struct ggml_tensor *queries = ranged(scene, shape, -1, 1), *decays = ranged(scene, shape, 0.97F, 1);
    struct ggml_tensor *a = ranged(scene, shape, -0.1F, 0.1F), *b = ranged(scene, shape, -0.1F, 0.1F);
    struct ggml_tensor *bonus = ranged(scene, SHAPE(s->size, s->heads), -1, 1);
    struct ggml_tensor *states = ranged(scene, SHAPE(s->size * s->size * s->heads, s->sequences), -1, 1);
    scene_output(scene, ggml_gated_linear_attn(context, keys, values, queries, decays, states, 0.3F));
    scene_output(scene, ggml_rwkv_wkv6(context, keys, values, queries, bonus, decays, states));
    if (s->size % 64 == 0) { // the CPU's vector code overruns other sizes
        scene_output(scene, ggml_rwkv_wkv7(context, queries, decays, keys, values, a, b, states));
    }
}

static void square_states_are_carried(void **state) {
    (void)state;
    static const struct sizes sizes[] = {{.size = 64, .heads = 3, .tokens = 5, .sequences = 2},
                                         {.size = 64, .heads = 1, .tokens = 1030, .sequences = 1},
                                         {.size = 13, .heads = 2, .tokens = 4, .sequences = 3}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_seeds_match_cpu(build_square, &sizes[i], 1, RECURRENCE_ROUNDING);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(scans_carry_their_state),
                                       cmocka_unit_test(square_states_are_carried)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
