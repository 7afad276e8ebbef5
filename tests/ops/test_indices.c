// An index that is out of range, where no NaN could show it, fails the device.
#include <stdio.h>

#include "support/compare.h"
#include "support/rig.h"

#define WIDTH 32
#define BOUND 2 // rows or experts
#define MOST_TOKENS 20

struct stray {
    scene_builder *build;
    enum ggml_type type;
    int64_t tokens;
    float index; // the last token's; the others have 1
};

static struct ggml_tensor *indices_of(struct scene *scene, enum ggml_type type, struct shape shape) {
    static float indices[MOST_TOKENS];
    const struct stray *stray = scene->parameters;
    for (int64_t token = 0; token < stray->tokens; token++) {
        indices[token] = token == stray->tokens - 1 ? stray->index : 1;
    }
    struct ggml_tensor *tensor = scene_input(scene, type, shape);
    scene_set_values(scene, indices);
    return tensor;
}

static void store(struct scene *scene, struct ggml_tensor *rows) {
    const struct stray *stray = scene->parameters;
    struct ggml_tensor *cache = scene_input(scene, stray->type, SHAPE(WIDTH, BOUND));
    scene_output(scene,
                 ggml_set_rows(scene->context, cache, rows, indices_of(scene, GGML_TYPE_I64, SHAPE(1))));
}

static void build_store(struct scene *scene) {
    store(scene, scene_input(scene, GGML_TYPE_F32, SHAPE(WIDTH)));
}

static void build_rope_and_store(struct scene *scene) {
    struct ggml_tensor *heads = scene_input(scene, GGML_TYPE_F32, SHAPE(WIDTH));
    heads = ggml_rope(scene->context, heads, scene_input(scene, GGML_TYPE_I32, SHAPE(1)), WIDTH, 0);
    store(scene, ggml_view_2d(scene->context, heads, WIDTH, 1, heads->nb[2], 0));
}

static void build_look_up(struct scene *scene) {
    struct ggml_tensor *table = scene_input(scene, GGML_TYPE_I32, SHAPE(WIDTH, BOUND));
    scene_output(scene, ggml_get_rows(scene->context, table, indices_of(scene, GGML_TYPE_I32, SHAPE(1))));
}

static void build_experts(struct scene *scene) {
    const struct stray *stray = scene->parameters;
    struct ggml_tensor *weights = scene_input(scene, stray->type, SHAPE(WIDTH, WIDTH, BOUND));
    struct ggml_tensor *input = scene_input(scene, GGML_TYPE_F32, SHAPE(WIDTH, 1, stray->tokens));
    struct ggml_tensor *ids = indices_of(scene, GGML_TYPE_I32, SHAPE(1, stray->tokens));
    scene_output(scene, ggml_mul_mat_id(scene->context, weights, input, ids));
}

static void compute_and_wait(void *scene) {
    ggml_backend_graph_compute(((struct scene *)scene)->backend, ((struct scene *)scene)->graph);
}

static void assert_fails(struct stray stray, int reported) {
    struct rig rig;
    rig_open(&rig);
    struct scene *scene = scene_create(&(struct recipe){stray.build, &stray}, rig.backend);
    char cause[80];
    (void)snprintf(cause, sizeof cause, "index %d is out of range: the tensor has %d rows", reported, BOUND);
    assert_stops(compute_and_wait, scene, cause);
    scene_destroy(scene);
    rig_close(&rig);
}

static void a_row_is_not_dropped_in_silence(void **state) {
    (void)state;
    assert_fails((struct stray){build_store, GGML_TYPE_F16, 1, BOUND}, BOUND);
    assert_fails((struct stray){build_store, GGML_TYPE_F16, 1, -1}, -1);
    // 2^32 would pass for row 0 if only its lower half were read.
    assert_fails((struct stray){build_store, GGML_TYPE_F16, 1, 0x1p32F}, -1);
    assert_fails((struct stray){build_store, GGML_TYPE_Q8_0, 1, BOUND}, BOUND);
    const struct stray rotated = {build_rope_and_store, GGML_TYPE_F16, 1, BOUND};
    struct scene *scene = scene_create(&(struct recipe){rotated.build, &rotated}, scoria_backend());
    assert_true(scene_uses_fusion(scene, "fuse_rope"));
    scene_destroy(scene);
    assert_fails(rotated, BOUND);
}

// The bits of a NaN would read as -1, which stands for no expert.
static void integers_are_not_made_up(void **state) {
    (void)state;
    assert_fails((struct stray){build_look_up, GGML_TYPE_I32, 1, BOUND}, BOUND);
}

static void only_minus_one_skips_an_expert(void **state) {
    (void)state;
    static const int ids[] = {BOUND, 9, -2, INT32_MIN};
    for (size_t i = 0; i < 2 * COUNT_OF(ids); i++) {
        const int id = ids[i / 2];
        assert_fails((struct stray){build_experts, GGML_TYPE_F16, i % 2 ? MOST_TOKENS : 1, (float)id}, id);
    }
}

int main(void) {
    log_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_is_not_dropped_in_silence),
        cmocka_unit_test(integers_are_not_made_up),
        cmocka_unit_test(only_minus_one_skips_an_expert),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
