// SSM_CONV on random views, alone and with its bias, its SILU and the upkeep of its history.
#include "support/compare.h"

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
        assert_int_equal(scene_uses_fusion(scene, "fuse_history_ssm_conv_silu"), upkeep == KEEPS_THE_LAST);
        scene_destroy(scene);
    }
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
        assert_int_equal(scene_uses_fusion(scene, "fuse_ssm_conv_silu"), fits);
        scene_destroy(scene);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(filters_of_any_width),
                                       cmocka_unit_test(bias_and_silu_are_fused),
                                       cmocka_unit_test(the_history_is_kept_by_the_convolution)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
