// SSM_CONV on random views, alone and with its bias, its SILU and the upkeep of its history, and inside the
// delta net.
#include "support/compare.h"
#include "support/values.h"

static const int64_t token_counts[] = {1, 2, 8, 9, 63, 64, 65, 130};
static const int64_t channel_counts[] = {1, 31, 33, 129};

static struct ggml_tensor *random_convolution(struct scene *scene, int64_t width) {
    const int64_t channels = RANDOM_ITEM(&scene->random, channel_counts);
    const int64_t tokens = RANDOM_ITEM(&scene->random, token_counts);
    const struct shape samples = SHAPE(width - 1 + tokens, channels, random_integer(&scene->random, 1, 3));
    struct ggml_tensor *input = scene_operand(scene, GGML_TYPE_F32, samples, LAYOUT_ANY);
    return ggml_ssm_conv(scene->context, input,
                         scene_operand(scene, GGML_TYPE_F32, SHAPE(width, channels), LAYOUT_ANY));
}

static void build_plain(struct scene *scene) {
    scene_output(scene, random_convolution(scene, *(const int64_t *)scene->parameters));
}

enum bias { NO_BIAS, BIAS_FOR_EACH_CHANNEL, BIAS_FOR_EACH_RESULT };

static void build_activated(struct scene *scene) {
    const enum bias bias = *(const enum bias *)scene->parameters;
    struct ggml_tensor *sum = random_convolution(scene, 4);
    if (bias != NO_BIAS) {
        const struct shape shape = SHAPE(sum->ne[0], bias == BIAS_FOR_EACH_RESULT ? sum->ne[1] : 1);
        sum = ggml_add(scene->context, sum, scene_input(scene, GGML_TYPE_F32, shape));
    } else {
        sum = ggml_reshape_1d(scene->context, sum, ggml_nelements(sum));
    }
    scene_output(scene, ggml_silu(scene->context, sum));
}

enum upkeep { KEEPS_THE_LAST, KEEPS_AN_EARLIER_WINDOW, SAMPLES_ARE_OUTPUT, KEEPS_IN_PLACE };

// As the models do it: the history is joined to the fresh samples, and the last of them go to a cache.
static void build_with_history(struct scene *scene) {
    const enum upkeep upkeep = *(const enum upkeep *)scene->parameters;
    struct ggml_context *context = scene->context;
    const int64_t kept = 3, sequences = random_integer(&scene->random, 1, 3);
    const int64_t channels = RANDOM_ITEM(&scene->random, channel_counts);
    const int64_t tokens = RANDOM_ITEM(&scene->random, token_counts);
    struct ggml_tensor *history = scene_input(scene, GGML_TYPE_F32, SHAPE(kept, channels, sequences));
    struct ggml_tensor *fresh = scene_input(scene, GGML_TYPE_F32, SHAPE(channels, tokens, sequences));
    struct ggml_tensor *samples = ggml_concat(context, history, ggml_transpose(context, fresh), 0);
    const size_t first = upkeep == KEEPS_AN_EARLIER_WINDOW ? tokens - 1 : tokens;
    struct ggml_tensor *last = ggml_view_3d(context, samples, kept, channels, sequences, samples->nb[1],
                                            samples->nb[2], first * sizeof(float));
    struct ggml_tensor *cache =
        upkeep == KEEPS_IN_PLACE
            ? ggml_reshape_2d(context, history, kept * channels, sequences)
            : scene_view(scene, GGML_TYPE_F32, SHAPE(kept * channels, sequences), LAYOUT_SPACED_ROWS);
    scene_output(scene, ggml_cpy(context, last, cache));
    if (upkeep == SAMPLES_ARE_OUTPUT) {
        scene_output(scene, samples);
    }
    struct ggml_tensor *filters = scene_input(scene, GGML_TYPE_F32, SHAPE(kept + 1, channels));
    scene_output(scene, ggml_silu(context, ggml_ssm_conv(context, samples, filters)));
}

static void the_history_is_kept_by_the_convolution(void **state) {
    (void)state;
    for (enum upkeep upkeep = KEEPS_THE_LAST; upkeep <= KEEPS_IN_PLACE; upkeep++) {
        assert_seeds_match_cpu(build_with_history, &upkeep, upkeep == KEEPS_THE_LAST ? 24 : 4, F32_ROUNDING);
        struct scene *scene = scene_create(&(struct recipe){build_with_history, &upkeep}, scoria_backend());
        // The four nodes are CONCAT, CPY, SSM_CONV and SILU.
        assert_int_equal(scene_fused_nodes(scene, "fuse_ssm_conv") == 4, upkeep == KEEPS_THE_LAST);
        scene_destroy(scene);
    }
}

struct rollback {
    int64_t tokens, sequences, slots;
    bool by_set_rows; // or by a CPY for each slot
};

// For rolling back, slot i gets the history as it was i tokens before the last.
static void build_with_windows(struct scene *scene) {
    const struct rollback *rollback = scene->parameters;
    struct ggml_context *context = scene->context;
    const int64_t kept = 3, channels = 131, cells = 4, tokens = rollback->tokens,
                  sequences = rollback->sequences;
    const int64_t windows = tokens < rollback->slots ? tokens : rollback->slots;
    struct ggml_tensor *history = scene_input(scene, GGML_TYPE_F32, SHAPE(kept, channels, sequences));
    struct ggml_tensor *fresh = scene_input(scene, GGML_TYPE_F32, SHAPE(channels, tokens, sequences));
    struct ggml_tensor *samples = ggml_concat(context, history, ggml_transpose(context, fresh), 0);
    struct ggml_tensor *cache =
        scene_input(scene, GGML_TYPE_F32, SHAPE(kept * channels, cells * rollback->slots));
    const size_t row = cache->nb[1], sample = sizeof(float);
    if (rollback->by_set_rows) {
        static const float slots[] = {3, 2, 1, 0};
        struct ggml_tensor *indices = scene_input(scene, GGML_TYPE_I32, SHAPE(windows));
        scene_set_values(scene, slots + COUNT_OF(slots) - windows);
        struct ggml_tensor *last =
            ggml_view_4d(context, samples, kept, windows, channels, sequences, sample, samples->nb[1],
                         samples->nb[2], (tokens + 1 - windows) * sample);
        struct ggml_tensor *target = ggml_view_4d(context, cache, kept, rollback->slots, channels, sequences,
                                                  cells * row, kept * sample, row, row);
        scene_output(scene, ggml_set_rows(context, target, last, indices));
    }
    for (int64_t age = 0; !rollback->by_set_rows && age < windows; age++) {
        struct ggml_tensor *window = ggml_view_3d(context, samples, kept, channels, sequences, samples->nb[1],
                                                  samples->nb[2], (tokens - age) * sample);
        scene_output(scene, ggml_cpy(context, window,
                                     ggml_view_2d(context, cache, cache->ne[0], sequences, row,
                                                  (age * cells + 1) * row)));
    }
    struct ggml_tensor *filters = scene_input(scene, GGML_TYPE_F32, SHAPE(kept + 1, channels));
    scene_output(scene, ggml_silu(context, ggml_ssm_conv(context, samples, filters)));
}

static void the_windows_for_a_rollback_are_kept_too(void **state) {
    (void)state;
    static const struct rollback rollbacks[] = {{4, 1, 4, true}, {2, 3, 4, true}, {40, 2, 3, true},
                                                {1, 1, 4, true}, {4, 1, 4},       {2, 3, 4},
                                                {40, 2, 3}};
    for (const struct rollback *rollback = rollbacks; rollback < rollbacks + COUNT_OF(rollbacks);
         rollback++) {
        if (rollback->by_set_rows && !HOST_HAS_NEWER_MODES) {
            print_message("NOT CHECKED: windows by SET_ROWS, whose view this ggml cannot build\n");
            continue;
        }
        const struct recipe recipe = {build_with_windows, rollback};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        assert_int_equal(scene_dispatch_count(scene), 1);
        scene_compute(scene);
        assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
        scene_destroy(scene);
    }
}

#define KEY_HEADS 2
#define VALUE_HEADS 4

struct layer {
    int64_t head_size, tokens, sequences;
    bool samples_change; // between the convolution and the delta net
};

// The first tokens of an input with nine, so that a token is the same in both batches.
static struct ggml_tensor *tokens_of(struct scene *scene, int64_t columns) {
    const struct layer *layer = scene->parameters;
    struct ggml_tensor *all = scene_input(scene, GGML_TYPE_F32, SHAPE(9 * columns * layer->sequences));
    all = ggml_view_1d(scene->context, all, columns * layer->tokens * layer->sequences, 0);
    return ggml_reshape_3d(scene->context, all, columns, layer->tokens, layer->sequences);
}

static struct ggml_tensor *heads_of(struct scene *scene, struct ggml_tensor *channels, int64_t first,
                                    int64_t count) {
    const int64_t size = ((const struct layer *)scene->parameters)->head_size;
    return ggml_view_4d(scene->context, channels, size, count, channels->ne[1], channels->ne[2],
                        size * sizeof(float), channels->nb[1], channels->nb[2], first * size * sizeof(float));
}

static struct ggml_tensor *gates_within(struct scene *scene, float least, float most) {
    struct ggml_tensor *gates = tokens_of(scene, VALUE_HEADS);
    scene_set_range(scene, least, most);
    return ggml_reshape_4d(scene->context, gates, 1, VALUE_HEADS, gates->ne[1], gates->ne[2]);
}

static void build_layer(struct scene *scene) {
    const struct layer *layer = scene->parameters;
    struct ggml_context *context = scene->context;
    const int64_t size = layer->head_size, channels = size * (2 * KEY_HEADS + VALUE_HEADS);
    struct ggml_tensor *fresh = ggml_transpose(context, tokens_of(scene, channels));
    struct ggml_tensor *history = scene_input(scene, GGML_TYPE_F32, SHAPE(3, channels, layer->sequences));
    struct ggml_tensor *samples = ggml_concat(context, history, fresh, 0);
    struct ggml_tensor *last = ggml_view_3d(context, samples, 3, channels, layer->sequences, samples->nb[1],
                                            samples->nb[2], layer->tokens * sizeof(float));
    struct ggml_tensor *cache = scene_input(scene, GGML_TYPE_F32, SHAPE(3 * channels, layer->sequences));
    scene_output(scene, ggml_cpy(context, last, cache));
    struct ggml_tensor *filters = scene_input(scene, GGML_TYPE_F32, SHAPE(4, channels));
    struct ggml_tensor *mixed = ggml_silu(context, ggml_ssm_conv(context, samples, filters));
    ggml_build_forward_expand(scene->graph, mixed);
    if (layer->samples_change) {
        ggml_build_forward_expand(scene->graph, ggml_neg_inplace(context, scene->inputs[0].tensor));
    }
    struct ggml_tensor *gates = gates_within(scene, -1, 0), *betas = gates_within(scene, 0, 0.1F);
    struct ggml_tensor *states =
        scene_input(scene, GGML_TYPE_F32, SHAPE(size, size, VALUE_HEADS, layer->sequences));
    scene_output(scene, ggml_gated_delta_net(context, heads_of(scene, mixed, 0, KEY_HEADS),
                                             heads_of(scene, mixed, KEY_HEADS, KEY_HEADS),
                                             heads_of(scene, mixed, 2LL * KEY_HEADS, VALUE_HEADS), gates,
                                             betas, states, 1));
}

static void a_few_tokens_do_not_wait_for_their_convolution(void **state) {
    (void)state;
    static const struct layer layers[] = {{16, 1, 3},  {128, 1, 1}, {256, 1, 2},     {16, 2, 1},
                                          {128, 8, 2}, {16, 9, 1},  {16, 1, 1, true}};
    for (const struct layer *layer = layers; layer < layers + COUNT_OF(layers); layer++) {
        const struct recipe recipe = {build_layer, layer};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        assert_int_equal(scene_level_count(scene), layer->tokens <= 8 && !layer->samples_change ? 1 : 2);
        scene_compute(scene);
        assert_scene_matches_cpu(scene, &recipe, F32_ROUNDING);
        scene_destroy(scene);
        assert_matches_cpu(&(struct recipe){build_layer, layer, 1, ALLOCATE_REUSING}, F32_ROUNDING);
    }
}

static void a_token_has_the_same_bits_either_way(void **state) {
    (void)state;
    const int64_t head_size = 128;
    float *outputs[2];
    for (int i = 0; i < 2; i++) {
        struct scene *scene = scene_create(
            &(struct recipe){build_layer, &(struct layer){head_size, i == 0 ? 1 : 9, 1}}, scoria_backend());
        scene_compute(scene);
        outputs[i] = values_read(scene->outputs[1]);
        scene_destroy(scene);
    }
    assert_memory_equal(outputs[0], outputs[1], head_size * VALUE_HEADS * sizeof(float));
    free(outputs[0]);
    free(outputs[1]);
}

static void filters_of_any_width(void **state) {
    (void)state;
    const int64_t widths[] = {1, 4, 9};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        assert_seeds_match_cpu(build_plain, &widths[i], 20, F32_ROUNDING);
    }
}

static void bias_and_silu_are_fused(void **state) {
    (void)state;
    for (enum bias bias = NO_BIAS; bias <= BIAS_FOR_EACH_RESULT; bias++) {
        assert_seeds_match_cpu(build_activated, &bias, 12, F32_ROUNDING);
        struct scene *scene = scene_create(&(struct recipe){build_activated, &bias}, scoria_backend());
        const bool fits = bias != BIAS_FOR_EACH_RESULT || scene->outputs[0]->ne[1] == 1;
        assert_int_equal(scene_uses_fusion(scene, "fuse_ssm_conv"), fits);
        scene_destroy(scene);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(filters_of_any_width),
                                       cmocka_unit_test(bias_and_silu_are_fused),
                                       cmocka_unit_test(the_history_is_kept_by_the_convolution),
                                       cmocka_unit_test(the_windows_for_a_rollback_are_kept_too),
                                       cmocka_unit_test(a_few_tokens_do_not_wait_for_their_convolution),
                                       cmocka_unit_test(a_token_has_the_same_bits_either_way)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
