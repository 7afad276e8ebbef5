// Each op on random shapes, as views at odd offsets and strides with NaN all round them.
#include "support/compare.h"

#define SEEDS 12

// Half of the rows are a multiple of four long, so that both the vec4 and the scalar kernels run.
static struct shape random_shape(struct scene *scene) {
    static const int64_t columns[] = {1, 3, 17, 33, 4, 8, 36, 64};
    static const int64_t rows[] = {1, 2, 5, 19};
    struct shape shape = {{RANDOM_ITEM(&scene->random, columns)}};
    shape.ne[1] = RANDOM_ITEM(&scene->random, rows);
    shape.ne[2] = random_integer(&scene->random, 1, 3);
    shape.ne[3] = random_integer(&scene->random, 1, 2);
    return shape;
}

// A shape that repeats to fill `whole`.
static struct shape random_part(struct scene *scene, struct shape whole) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const int64_t choice = random_integer(&scene->random, 0, 3);
        whole.ne[dim] /= choice == 0 ? whole.ne[dim] : choice == 1 && whole.ne[dim] % 2 == 0 ? 2 : 1;
    }
    return whole;
}

static enum case_layout random_layout(struct scene *scene, enum case_layout loosest) {
    return (enum case_layout)random_integer(&scene->random, LAYOUT_CONTIGUOUS, loosest);
}

static struct ggml_tensor *operand(struct scene *scene, enum ggml_type type, struct shape shape,
                                   enum case_layout loosest) {
    return scene_operand(scene, type, shape, random_layout(scene, loosest));
}

static void build_binary(struct scene *scene) {
    const struct shape shape = random_shape(scene), part = random_part(scene, shape);
    struct ggml_tensor *a = operand(scene, GGML_TYPE_F32, shape, LAYOUT_ANY);
    struct ggml_tensor *b = operand(scene, GGML_TYPE_F32, part, LAYOUT_ANY);
    scene_set_range(scene, 0.5F, 2);
    scene_output(scene, ggml_sub(scene->context, a, b));
    scene_output(scene, ggml_div(scene->context, a, b));
    scene_output(scene, ggml_add_inplace(scene->context,
                                         scene_view(scene, GGML_TYPE_F32, shape, LAYOUT_PACKED_ROWS), b));
}

static void binary_ops_broadcast(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_binary, NULL, 4 * SEEDS, F32_ROUNDING);
}

static void build_unary(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const struct shape shape = random_shape(scene);
    scene_output(scene, ggml_sqr(context, operand(scene, GGML_TYPE_F32, shape, LAYOUT_ANY)));
    scene_output(scene,
                 ggml_silu_inplace(context, scene_view(scene, GGML_TYPE_F32, shape, LAYOUT_PACKED_ROWS)));
}

static void build_glu(struct scene *scene) {
    struct shape shape = random_shape(scene);
    struct ggml_tensor *gate = operand(scene, GGML_TYPE_F32, shape, LAYOUT_SPACED_ROWS);
    struct ggml_tensor *up = operand(scene, GGML_TYPE_F32, shape, LAYOUT_SPACED_ROWS);
    scene_output(scene, ggml_swiglu_split(scene->context, gate, up));
    shape.ne[0] *= 2;
    struct ggml_tensor *both = operand(scene, GGML_TYPE_F32, shape, LAYOUT_SPACED_ROWS);
    scene_output(scene, ggml_glu(scene->context, both, GGML_GLU_OP_SWIGLU, random_flag(&scene->random)));
}

static void activations_follow_strides(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_unary, NULL, SEEDS, F32_ROUNDING);
    assert_seeds_match_cpu(build_glu, NULL, SEEDS, F32_ROUNDING);
}

static void build_row_reductions(struct scene *scene) {
    struct ggml_context *context = scene->context;
    const struct shape shape =
        scene->parameters ? *(const struct shape *)scene->parameters : random_shape(scene);
    struct ggml_tensor *x = operand(scene, GGML_TYPE_F32, shape, LAYOUT_ANY);
    scene_output(scene, ggml_norm(context, x, 1e-2F));
    scene_output(scene, ggml_l2_norm(context, x, 1e-6F));
    struct ggml_tensor *positive = operand(scene, GGML_TYPE_F32, shape, LAYOUT_PACKED_ROWS);
    scene_set_range(scene, 0, 1);
    scene_output(scene, ggml_sum_rows(context, positive));
    scene_output(scene, ggml_sum(context, positive));
    struct ggml_tensor *in_place = scene_view(scene, GGML_TYPE_F32, shape, LAYOUT_PACKED_ROWS);
    scene_output(scene, ggml_rms_norm_inplace(context, in_place, 1e-6F));
    scene_output(scene, ggml_soft_max_inplace(context, scene_input(scene, GGML_TYPE_F32, shape)));
}

static void row_reductions_follow_strides(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_row_reductions, NULL, SEEDS, F32_ROUNDING);
}

static void rows_may_be_longer_than_the_registers_hold(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_row_reductions, &SHAPE(20001, 2), 1, F32_ROUNDING);
}

static void build_copy(struct scene *scene) {
    const enum ggml_type *types = scene->parameters;
    struct shape shape = random_shape(scene), target_shape = shape;
    if (random_flag(&scene->random)) {
        target_shape = SHAPE(shape.ne[2], shape.ne[0], shape.ne[3], shape.ne[1]);
    }
    struct ggml_tensor *source = operand(scene, types[0], shape, LAYOUT_ANY);
    scene_set_range(scene, -1000, 1000);
    struct ggml_tensor *target = scene_view(scene, types[1], target_shape, random_layout(scene, LAYOUT_ANY));
    scene_output(scene, ggml_cpy(scene->context, source, target));
}

static void copies_are_exact(void **state) {
    (void)state;
    static const enum ggml_type pairs[][2] = {
        {GGML_TYPE_F32, GGML_TYPE_F32},  {GGML_TYPE_F16, GGML_TYPE_F16},  {GGML_TYPE_F32, GGML_TYPE_F16},
        {GGML_TYPE_BF16, GGML_TYPE_F32}, {GGML_TYPE_F32, GGML_TYPE_BF16}, {GGML_TYPE_F32, GGML_TYPE_I32}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        assert_seeds_match_cpu(build_copy, pairs[i], 4 * SEEDS, EXACT);
    }
}

static void build_quantised_copy(struct scene *scene) {
    struct shape shape = random_shape(scene);
    shape.ne[0] *= ggml_blck_size(GGML_TYPE_Q8_0);
    scene_output(scene, ggml_cont(scene->context, operand(scene, GGML_TYPE_Q8_0, shape, LAYOUT_PACKED_ROWS)));
}

static void quantised_rows_are_copied_as_they_are(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_quantised_copy, NULL, SEEDS, EXACT);
}

static void build_concat_and_repeat(struct scene *scene) {
    const enum ggml_type type = random_flag(&scene->random) ? GGML_TYPE_F32 : GGML_TYPE_F16;
    const int axis = (int)random_integer(&scene->random, 0, GGML_MAX_DIMS - 1);
    const struct shape shape = random_shape(scene), part = random_part(scene, shape);
    struct shape other = shape;
    other.ne[axis] = random_shape(scene).ne[axis];
    struct ggml_tensor *first = operand(scene, type, shape, LAYOUT_ANY);
    scene_output(scene, ggml_concat(scene->context, first, operand(scene, type, other, LAYOUT_ANY), axis));
    scene_output(scene, ggml_repeat(scene->context, operand(scene, type, part, LAYOUT_ANY), first));
}

// A convolution's window of earlier tokens, then the new ones, which arrive transposed.
static void build_convolution_input(struct scene *scene) {
    const int64_t tokens = *(const int64_t *)scene->parameters;
    struct ggml_tensor *window = scene_input(scene, GGML_TYPE_F32, SHAPE(3, 70, 2));
    struct ggml_tensor *latest = scene_input(scene, GGML_TYPE_F32, SHAPE(70, tokens, 2));
    scene_output(scene, ggml_concat(scene->context, window, ggml_transpose(scene->context, latest), 0));
}

static void joins_and_repeats_are_exact(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_concat_and_repeat, NULL, 8 * SEEDS, EXACT);
    static const int64_t token_counts[] = {1, 5, 16, 65};
    for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
        assert_seeds_match_cpu(build_convolution_input, &token_counts[i], 1, EXACT);
    }
}

static void build_set_rows(struct scene *scene) {
    static const enum ggml_type types[] = {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16};
    const enum ggml_type type = RANDOM_ITEM(&scene->random, types);
    const enum ggml_type index_type = random_flag(&scene->random) ? GGML_TYPE_I64 : GGML_TYPE_I32;
    const struct shape shape = random_shape(scene), part = random_part(scene, shape);
    struct shape larger = shape;
    larger.ne[1] += 3;
    struct ggml_tensor *target = scene_view(scene, type, larger, LAYOUT_PACKED_ROWS);
    struct ggml_tensor *source = operand(scene, GGML_TYPE_F32, shape, LAYOUT_PACKED_ROWS);
    struct ggml_tensor *indices =
        operand(scene, index_type, SHAPE(shape.ne[1], part.ne[2], part.ne[3]), LAYOUT_ANY);
    scene_set_distinct(scene, larger.ne[1]);
    scene_output(scene, ggml_set_rows(scene->context, target, source, indices));
}

static void set_rows_touches_only_its_rows(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_set_rows, NULL, 2 * SEEDS, EXACT);
}

static void build_rope(struct scene *scene) {
    const int mode = *(const int *)scene->parameters;
    struct shape shape = random_shape(scene);
    shape.ne[0] = 32;
    struct ggml_tensor *x = scene_view(scene, GGML_TYPE_F32, shape, LAYOUT_PACKED_ROWS);
    struct ggml_tensor *factors = scene_input(scene, GGML_TYPE_F32, SHAPE(16));
    scene_set_range(scene, 1, 2);
    const int64_t position_count = shape.ne[2] * (mode & GGML_ROPE_TYPE_MROPE ? GGML_MROPE_SECTIONS : 1);
    struct ggml_tensor *positions = scene_input(scene, GGML_TYPE_I32, SHAPE(position_count));
    scene_set_range(scene, -4, 4);
    int sections[GGML_MROPE_SECTIONS] = {1};
    for (int i = 0; i < GGML_MROPE_SECTIONS; i++) {
        sections[i] += (int)random_integer(&scene->random, 0, 3);
    }
    struct ggml_tensor *rotated = ggml_rope_multi_inplace(scene->context, x, positions, factors, 16, sections,
                                                          mode, 512, 100, 0.5F, 0.75F, 1.25F, 32, 1);
    if (mode != GGML_ROPE_TYPE_VISION) {
        ggml_rope_set_offset(rotated, 2 * (int)random_integer(&scene->random, 0, 8));
    }
    scene_output(scene, rotated);
}

static void rope_works_in_place_in_every_mode(void **state) {
    (void)state;
    static const int modes[] = {GGML_ROPE_TYPE_NORMAL, GGML_ROPE_TYPE_NEOX, GGML_ROPE_TYPE_MROPE,
                                GGML_ROPE_TYPE_VISION, GGML_ROPE_TYPE_IMROPE};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        assert_seeds_match_cpu(build_rope, &modes[i], SEEDS, F32_ROUNDING);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(binary_ops_broadcast),
        cmocka_unit_test(activations_follow_strides),
        cmocka_unit_test(row_reductions_follow_strides),
        cmocka_unit_test(rows_may_be_longer_than_the_registers_hold),
        cmocka_unit_test(copies_are_exact),
        cmocka_unit_test(quantised_rows_are_copied_as_they_are),
        cmocka_unit_test(joins_and_repeats_are_exact),
        cmocka_unit_test(set_rows_touches_only_its_rows),
        cmocka_unit_test(rope_works_in_place_in_every_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
