// GATED_DELTA_NET among the nodes that llama.cpp's models put around it, and graphs that only look like that.
#include <math.h>

#include "support/compare.h"
#include "support/values.h"

#define SIZE 16
#define HEADS 4
#define STATE_FLOATS ((int64_t)SIZE * SIZE * HEADS)
#define CELLS 4 // in the cache, for each snapshot
// Some hundreds of roundings, through a few tokens.
#define TOLERANCE 1e-5

enum oddity {
    ORDINARY,
    GATE_IS_OUTPUT,
    BIAS_FOR_EACH_TOKEN,
    BETA_BY_TANH,
    RESULT_IS_OUTPUT,
    TARGET_STRADDLES_ROWS,
    NORMED,
    NORMED_UNEQUALLY,
    NORMED_FROM_LARGE_ROWS, // each square is finite in f32, and their sum is not
    NORMED_WITHOUT_EPSILON,
};

struct layer {
    int64_t tokens, sequences, snapshots;
    float rows[CELLS]; // where each sequence's state is, then those of the extra states
    int64_t extra_states, first_cell;
    bool per_channel;
    enum oddity oddity;
};

static struct ggml_tensor *build_gates(struct scene *scene, const struct layer *layer) {
    struct ggml_context *context = scene->context;
    const int64_t width = layer->per_channel ? SIZE : 1;
    const int64_t rows = layer->tokens * layer->sequences;
    struct ggml_tensor *gates =
        ggml_sqr(context, scene_input(scene, GGML_TYPE_F32, SHAPE(width * HEADS, rows)));
    const struct shape bias = layer->oddity == BIAS_FOR_EACH_TOKEN ? SHAPE(1, rows) : SHAPE(width * HEADS);
    gates = ggml_softplus(context, ggml_add(context, gates, scene_input(scene, GGML_TYPE_F32, bias)));
    struct ggml_tensor *scale =
        scene_input(scene, GGML_TYPE_F32, layer->per_channel ? SHAPE(1, HEADS) : SHAPE(HEADS));
    scene_set_range(scene, -0.5F, 0);
    gates = ggml_mul(context, layer->per_channel ? ggml_reshape_3d(context, gates, SIZE, HEADS, rows) : gates,
                     scale);
    if (layer->oddity == GATE_IS_OUTPUT) {
        scene_output(scene, gates);
    }
    return ggml_reshape_4d(context, gates, width, HEADS, layer->tokens, layer->sequences);
}

// States of sequences outside the batch move along with the gather.
static struct ggml_tensor *build_gather(struct scene *scene, const struct layer *layer,
                                        struct ggml_tensor *cache) {
    struct ggml_context *context = scene->context;
    const size_t row = cache->nb[1];
    struct ggml_tensor *rows =
        scene_input(scene, GGML_TYPE_I32, SHAPE(layer->sequences + layer->extra_states));
    scene_set_values(scene, layer->rows);
    struct ggml_tensor *gathered = ggml_get_rows(context, cache, rows);
    struct ggml_tensor *states = ggml_view_2d(context, gathered, STATE_FLOATS, layer->sequences, row, 0);
    ggml_build_forward_expand(scene->graph, states);
    ggml_build_forward_expand(scene->graph,
                              ggml_cpy(context,
                                       ggml_view_2d(context, gathered, STATE_FLOATS, layer->extra_states, row,
                                                    layer->sequences * row),
                                       ggml_view_2d(context, cache, STATE_FLOATS, layer->extra_states, row,
                                                    (layer->first_cell + layer->sequences) * row)));
    return ggml_reshape_4d(context, states, SIZE, SIZE, HEADS, layer->sequences);
}

static void build_layer(struct scene *scene) {
    const struct layer *layer = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *cache =
        scene_input(scene, GGML_TYPE_F32, SHAPE(STATE_FLOATS, CELLS * layer->snapshots));
    struct ggml_tensor *states = build_gather(scene, layer, cache);
    struct ggml_tensor *vectors[3];
    for (size_t i = 0; i < COUNT_OF(vectors); i++) {
        vectors[i] = scene_input(scene, GGML_TYPE_F32, SHAPE(SIZE, HEADS, layer->tokens, layer->sequences));
        const float size = i < 2 && layer->oddity == NORMED_FROM_LARGE_ROWS ? 1.8e19F : 0.4F;
        scene_set_range(scene, -size, size);
    }
    for (int i = 0; i < 2 && layer->oddity >= NORMED; i++) {
        const float scale = i == 1 && layer->oddity == NORMED_UNEQUALLY ? 0.2F : 0.25F;
        const float epsilon = layer->oddity == NORMED_WITHOUT_EPSILON ? 0 : 1e-3F;
        vectors[i] = ggml_scale(context, ggml_rms_norm(context, vectors[i], epsilon), scale);
    }
    struct ggml_tensor *gates = build_gates(scene, layer);
    struct ggml_tensor *betas = ggml_unary(
        context, scene_input(scene, GGML_TYPE_F32, SHAPE(1, HEADS, layer->tokens, layer->sequences)),
        layer->oddity == BETA_BY_TANH ? GGML_UNARY_OP_TANH : GGML_UNARY_OP_SIGMOID);
    struct ggml_tensor *result = ggml_gated_delta_net(context, vectors[0], vectors[1], vectors[2], gates,
                                                      betas, states, layer->snapshots);

    const size_t row = cache->nb[1];
    const size_t offset = layer->first_cell * row + (layer->oddity == TARGET_STRADDLES_ROWS ? row / 2 : 0);
    const int64_t slots = layer->tokens < layer->snapshots ? layer->tokens : layer->snapshots;
    scene_output(scene, ggml_cpy(context,
                                 ggml_view_3d(context, result, STATE_FLOATS, layer->sequences, slots, row,
                                              layer->sequences * row, ggml_nbytes(vectors[2])),
                                 ggml_view_3d(context, cache, STATE_FLOATS, layer->sequences, slots, row,
                                              CELLS * row, offset)));
    struct ggml_tensor *outputs = ggml_view_1d(context, result, ggml_nelements(vectors[2]), 0);
    scene_output(scene, layer->oddity == RESULT_IS_OUTPUT ? outputs : ggml_neg(context, outputs));
}

// The optional parts of the delta net's rule.
enum { NORMS = 1, GATES = 2, GATHER = 4, COPY = 8 };

// Each part is known by an op that only it has.
static int fused_parts(const struct scene *scene) {
    static const int part_of[OP_COUNT] = {
        [OP_RMS_NORM] = NORMS, [OP_MUL] = GATES, [OP_GET_ROWS] = GATHER, [OP_CPY] = COPY};
    struct scene_plan compiled;
    scene_plan_init(&compiled, scene);
    int parts = 0;
    for (size_t i = 0; i < compiled.plan.member_count; i++) {
        const struct node *node = compiled.plan.members[i].node;
        parts |= node->root->op == OP_GATED_DELTA_NET ? part_of[node->op] : 0;
    }
    scene_plan_finish(&compiled);
    return parts;
}

// Without the scheduler's longer lifetimes a fusion may be refused, and the results must still be right.
static void check(struct layer layer, int parts) {
    for (enum allocation allocation = ALLOCATE_APART; allocation <= ALLOCATE_SCHEDULED; allocation++) {
        const struct recipe recipe = {build_layer, &layer, .allocation = allocation};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        scene_compute(scene);
        assert_scene_matches_cpu(scene, &recipe, TOLERANCE);
        if (allocation != ALLOCATE_REUSING) {
            assert_int_equal(fused_parts(scene), parts);
        }
        scene_destroy(scene);
    }
}

static void one_sequence_is_updated_in_the_cache(void **state) {
    (void)state;
    const int parts = GATES | GATHER | COPY;
    check((struct layer){1, 1, 1, .rows = {2}, .first_cell = 2}, parts);
    check((struct layer){5, 1, 1, .rows = {3}}, parts);
    check((struct layer){3, 1, 1, .per_channel = true}, parts);
    // After a rollback the state comes from a snapshot that is about to be replaced.
    check((struct layer){4, 1, 3, .rows = {CELLS + 1}, .first_cell = 1}, parts);
    check((struct layer){2, 1, 3, .rows = {2 * CELLS}}, parts);
}

static void sequences_are_updated_in_the_cache_though_they_trade_rows(void **state) {
    (void)state;
    const int parts = GATES | GATHER | COPY;
    check((struct layer){1, 3, 1, .rows = {1, 2, 3}, .first_cell = 1}, parts);
    check((struct layer){2, 2, 1, .rows = {0, 0}}, parts);
    check((struct layer){1, 4, 1, .rows = {1, 2, 3, 0}}, parts);
    check((struct layer){1, 3, 1, .rows = {3, 0, 0}}, parts);
    check((struct layer){2, 2, 2, .rows = {1, 0}}, parts);
    check((struct layer){3, 2, 3, .rows = {CELLS + 2, 2 * CELLS + 1}, .first_cell = 1}, parts);
}

static void the_gather_stays_where_states_could_race(void **state) {
    (void)state;
    const int parts = GATES | COPY;
    check((struct layer){1, 1, 1, .rows = {1, 0}, .extra_states = 1}, parts);
    check((struct layer){1, 1, 1, .oddity = TARGET_STRADDLES_ROWS}, parts);
}

static void norms_are_fused_if_they_are_alike(void **state) {
    (void)state;
    check((struct layer){1, 1, 1, .oddity = NORMED}, NORMS | GATES | GATHER | COPY);
    check((struct layer){19, 1, 2, .per_channel = true, .oddity = NORMED}, NORMS | GATES | GATHER | COPY);
    check((struct layer){3, 2, 1, .rows = {1, 0}, .oddity = NORMED}, NORMS | GATES | GATHER | COPY);
    check((struct layer){3, 2, 1, .oddity = NORMED_UNEQUALLY}, GATES | GATHER | COPY);
}

static void fused_norms_do_not_overflow(void **state) {
    (void)state;
    check((struct layer){1, 1, 1, .oddity = NORMED_FROM_LARGE_ROWS}, NORMS | GATES | GATHER | COPY);
    check((struct layer){19, 1, 1, .oddity = NORMED_FROM_LARGE_ROWS}, NORMS | GATES | GATHER | COPY);
}

static void norms_that_could_underflow_are_left_alone(void **state) {
    (void)state;
    check((struct layer){3, 2, 1, .oddity = NORMED_WITHOUT_EPSILON}, GATES | GATHER | COPY);
}

static void a_fused_gather_outside_the_cache_gives_nan(void **state) {
    (void)state;
    const float rows[] = {CELLS, -1, 1e9F};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct layer layer = {3, 1, 1, .rows = {rows[i]}};
        struct scene *scene = scene_create(&(struct recipe){build_layer, &layer}, scoria_backend());
        assert_int_equal(fused_parts(scene), GATES | GATHER | COPY);
        scene_compute(scene);
        float *cache = values_read(scene->outputs[0]), *outputs = values_read(scene->outputs[1]);
        for (int64_t n = 0; n < ggml_nelements(scene->outputs[0]); n++) {
            assert_int_equal(isnan(cache[n]) != 0, n < STATE_FLOATS);
        }
        for (int64_t n = 0; n < ggml_nelements(scene->outputs[1]); n++) {
            assert_true(isnan(outputs[n]));
        }
        free(cache);
        free(outputs);
        scene_destroy(scene);
    }
}

static void other_gates_are_left_alone(void **state) {
    (void)state;
    check((struct layer){HEADS, 1, 1, .oddity = BIAS_FOR_EACH_TOKEN}, GATHER | COPY);
    check((struct layer){2, 1, 1, .oddity = GATE_IS_OUTPUT}, GATHER | COPY);
    check((struct layer){2, 2, 1, .oddity = BETA_BY_TANH}, GATHER | COPY);
}

static void snapshots_stay_in_a_result_that_is_an_output(void **state) {
    (void)state;
    check((struct layer){2, 1, 2, .oddity = RESULT_IS_OUTPUT}, GATES | GATHER);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_sequence_is_updated_in_the_cache),
        cmocka_unit_test(sequences_are_updated_in_the_cache_though_they_trade_rows),
        cmocka_unit_test(the_gather_stays_where_states_could_race),
        cmocka_unit_test(norms_are_fused_if_they_are_alike),
        cmocka_unit_test(fused_norms_do_not_overflow),
        cmocka_unit_test(norms_that_could_underflow_are_left_alone),
        cmocka_unit_test(a_fused_gather_outside_the_cache_gives_nan),
        cmocka_unit_test(other_gates_are_left_alone),
        cmocka_unit_test(snapshots_stay_in_a_result_that_is_an_output),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
