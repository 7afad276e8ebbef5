// Whole sites, as DeepSeek-V4 chains them, against float64.
#include "cases/hyper.h"
#include "hyper/doubles.h"
#include "support/compare.h"

#define STREAMS HYPER_REFERENCE_STREAMS
#define MIXES HYPER_REFERENCE_MIXES
#define SITES 2
#define ROUNDS 20
#define EPSILON 1e-6F
#define FUSED_TOKENS 8
// A site is the norm, the projection, four nodes of gates and PRE. A POST comes with its gates.
#define SITE_NODES 7
#define POST_NODES 5
#define HEAD_NODES (SITE_NODES + 2 * STREAMS - 2)
#define FUSED_NMSE 1e-9
#define HEAD_TOLERANCE 1e-5 // for each element
#define MATMUL_NMSE 5e-4    // test-backend-ops' for MUL_MAT

enum obstacle { NO_OBSTACLE, NORM_IS_OUTPUT, POST_GATES_ARE_OUTPUT, WEIGHTS_ARE_SWAPPED };

struct sample {
    int64_t width, tokens;
    float spread; // about that of the logits
    enum ggml_type type;
    enum obstacle obstacle;
};

// Of each site, after the streams.
enum { PROJECTION, SCALES, BIASES, SITE_INPUTS };

static struct ggml_tensor *build_gates(struct ggml_context *context, struct ggml_tensor *mixes,
                                       struct ggml_tensor *const *inputs, size_t which) {
    const size_t offset = which * STREAMS * sizeof(float);
    struct ggml_tensor *logits = ggml_view_2d(context, mixes, STREAMS, mixes->ne[1], mixes->nb[1], offset);
    logits = ggml_mul(context, logits, ggml_view_1d(context, inputs[SCALES], 1, which * sizeof(float)));
    logits = ggml_add(context, logits, ggml_view_1d(context, inputs[BIASES], STREAMS, offset));
    return ggml_scale_bias(context, ggml_sigmoid(context, logits), which ? 2 : 1, which ? 0 : EPSILON);
}

// The layer between PRE and POST is a NEG.
static struct ggml_tensor *build_site(struct scene *scene, struct ggml_tensor *streams) {
    const struct sample *sample = scene->parameters;
    struct ggml_context *context = scene->context;
    const int64_t row = STREAMS * sample->width;
    struct ggml_tensor *inputs[SITE_INPUTS];
    inputs[PROJECTION] = scene_input(scene, sample->type, SHAPE(row, MIXES));
    scene_set_range(scene, -0.05F, 0.05F);
    inputs[SCALES] = scene_input(scene, GGML_TYPE_F32, SHAPE(3));
    scene_set_range(scene, sample->spread / 2, sample->spread);
    inputs[BIASES] = scene_input(scene, GGML_TYPE_F32, SHAPE(MIXES));

    struct ggml_tensor *normed =
        ggml_rms_norm(context, ggml_reshape_2d(context, streams, row, sample->tokens), EPSILON);
    struct ggml_tensor *mixes = ggml_mul_mat(context, inputs[PROJECTION], normed);
    struct ggml_tensor *matrix =
        ggml_dsv4_hc_comb(context, mixes, inputs[SCALES], inputs[BIASES], EPSILON, ROUNDS);
    struct ggml_tensor *post_gates = build_gates(context, mixes, inputs, 1);
    if (sample->obstacle == NORM_IS_OUTPUT || sample->obstacle == POST_GATES_ARE_OUTPUT) {
        ggml_set_output(sample->obstacle == NORM_IS_OUTPUT ? normed : post_gates);
    }
    struct ggml_tensor *collapsed =
        ggml_dsv4_hc_pre(context, streams, build_gates(context, mixes, inputs, 0));
    return ggml_dsv4_hc_post(context, ggml_neg(context, collapsed), streams, post_gates, matrix);
}

static void build_chain(struct scene *scene) {
    const struct sample *sample = scene->parameters;
    struct ggml_tensor *streams =
        scene_input(scene, GGML_TYPE_F32, SHAPE(sample->width, STREAMS, sample->tokens));
    for (int site = 0; site < SITES; site++) {
        streams = build_site(scene, streams);
    }
    scene_output(scene, streams);
}

// Takes one token's streams through a site, in place.
static void pass_site(const struct hyper_site *site, double *streams) {
    double *update = calloc(site->width * (1 + STREAMS), sizeof *update), *result = update + site->width;
    assert_non_null(update);
    const struct hyper_weights weights = hyper_site_reference(site, streams);
    hyper_pre_reference(site->width, STREAMS, streams, weights.pre, NULL, -1, update);
    hyper_post_reference(site->width, STREAMS, update, streams, weights.post, weights.mixing, result);
    memcpy(streams, result, site->width * STREAMS * sizeof *result);
    free(update);
}

// Before the scene is computed, since the allocator may reuse its inputs.
static double *reference_of(const struct scene *scene) {
    const struct sample *sample = scene->parameters;
    double *streams = doubles_read(scene->inputs[0].tensor);
    for (int site = 0; site < SITES; site++) {
        double *inputs[SITE_INPUTS];
        for (int i = 0; i < SITE_INPUTS; i++) {
            inputs[i] = doubles_read(scene->inputs[1 + site * SITE_INPUTS + i].tensor);
        }
        for (int64_t token = 0; token < sample->tokens; token++) {
            pass_site(&(struct hyper_site){sample->width, inputs[PROJECTION], inputs[SCALES], inputs[BIASES],
                                           EPSILON, EPSILON, ROUNDS},
                      streams + token * STREAMS * sample->width);
        }
        for (int i = 0; i < SITE_INPUTS; i++) {
            free(inputs[i]);
        }
    }
    return streams;
}

// The caller destroys the scene.
static struct scene *checked_scene(const struct sample *sample, enum allocation allocation, double bound) {
    const struct recipe recipe = {build_chain, sample, (uint64_t)sample->tokens, allocation};
    struct scene *scene = scene_create(&recipe, scoria_backend());
    double *reference = reference_of(scene);
    scene_compute(scene);
    assert_near_reference(scene->outputs[0], reference, bound);
    return scene;
}

static void a_site_takes_two_levels_at_decode(void **state) {
    (void)state;
    static const struct sample samples[] = {{256, 1, 0.01F},
                                            {4096, 1, 1},
                                            {512, 3, 8},
                                            {256, FUSED_TOKENS, 60},
                                            {512, 2, 1, GGML_TYPE_F16},
                                            {256, 1, 1, GGML_TYPE_Q8_0}};
    for (const struct sample *sample = samples; sample < samples + COUNT_OF(samples); sample++) {
        scene_destroy(checked_scene(sample, ALLOCATE_REUSING, sample->type ? MATMUL_NMSE : FUSED_NMSE));
        struct scene *scene = checked_scene(sample, ALLOCATE_SCHEDULED, FUSED_NMSE);
        assert_int_equal(scene_fused_nodes(scene, "fuse_hyper_site"), SITE_NODES + POST_NODES);
        // The other levels are those of the layers and of the last POST.
        assert_int_equal(scene_level_count(scene), 2 * SITES + SITES + 1);
        scene_destroy(scene);
    }
}

static void prompts_keep_the_tolerance_of_a_matmul(void **state) {
    (void)state;
    static const int64_t token_counts[] = {FUSED_TOKENS + 1, 256, 336, 512, 513, 1024, 2048};
    static const float spreads[] = {0.01F, 1, 8, 60};
    for (size_t i = 0; i < COUNT_OF(token_counts); i++) {
        const struct sample sample = {256, token_counts[i], spreads[i % COUNT_OF(spreads)]};
        scene_destroy(checked_scene(&sample, ALLOCATE_SCHEDULED, MATMUL_NMSE));
    }
}

static void other_sites_are_left_alone(void **state) {
    (void)state;
    static const struct sample samples[] = {
        {260, 2, 1}, {256, 2, 1, .obstacle = NORM_IS_OUTPUT}, {256, 2, 1, .obstacle = POST_GATES_ARE_OUTPUT}};
    for (const struct sample *sample = samples; sample < samples + COUNT_OF(samples); sample++) {
        struct scene *scene = checked_scene(sample, ALLOCATE_SCHEDULED, FUSED_NMSE);
        assert_int_equal(scene_fused_nodes(scene, "fuse_hyper_site"),
                         sample->obstacle == POST_GATES_ARE_OUTPUT ? SITE_NODES : 0);
        assert_int_equal(scene_uses_fusion(scene, "fuse_hyper_post"), sample->obstacle == NORM_IS_OUTPUT);
        scene_destroy(scene);
    }
}

// A site, and then DeepSeek-V4's head: four mixes, and a PRE that is spelt out.
static void build_head(struct scene *scene) {
    const struct sample *sample = scene->parameters;
    struct ggml_context *context = scene->context;
    const int64_t width = sample->width, tokens = sample->tokens;
    struct ggml_tensor *streams =
        build_site(scene, scene_input(scene, GGML_TYPE_F32, SHAPE(width, STREAMS, tokens)));
    struct ggml_tensor *inputs[SITE_INPUTS];
    inputs[PROJECTION] = scene_input(scene, GGML_TYPE_F32, SHAPE(STREAMS * width, STREAMS));
    scene_set_range(scene, -0.05F, 0.05F);
    inputs[SCALES] = scene_input(scene, GGML_TYPE_F32, SHAPE(1));
    inputs[BIASES] = scene_input(scene, GGML_TYPE_F32, SHAPE(STREAMS));
    struct ggml_tensor *normed =
        ggml_rms_norm(context, ggml_reshape_2d(context, streams, STREAMS * width, tokens), EPSILON);
    struct ggml_tensor *logits =
        ggml_mul(context, ggml_mul_mat(context, inputs[PROJECTION], normed), inputs[SCALES]);
    struct ggml_tensor *weights = ggml_scale_bias(
        context, ggml_sigmoid(context, ggml_add(context, logits, inputs[BIASES])), 1, EPSILON);
    struct ggml_tensor *sum = NULL;
    for (size_t stream = 0; stream < STREAMS; stream++) {
        const size_t weight = sample->obstacle == WEIGHTS_ARE_SWAPPED ? stream ^ 1 : stream;
        struct ggml_tensor *term = ggml_mul(
            context, ggml_view_2d(context, streams, width, tokens, streams->nb[2], stream * streams->nb[1]),
            ggml_view_2d(context, weights, 1, tokens, weights->nb[1], weight * sizeof(float)));
        sum = sum ? ggml_add(context, sum, term) : term;
    }
    scene_output(scene, ggml_neg(context, sum));
}

static void the_head_is_a_site_too(void **state) {
    (void)state;
    static const struct sample samples[] = {
        {256, 1, 1}, {512, 3, 1}, {256, 2, 1, .obstacle = WEIGHTS_ARE_SWAPPED}};
    for (const struct sample *sample = samples; sample < samples + COUNT_OF(samples); sample++) {
        const struct recipe recipe = {build_head, sample, .allocation = ALLOCATE_SCHEDULED};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        assert_int_equal(scene_fused_nodes(scene, "fuse_hyper_head"),
                         sample->obstacle ? 0 : HEAD_NODES + POST_NODES);
        scene_compute(scene);
        assert_scene_matches_cpu(scene, &recipe, HEAD_TOLERANCE);
        scene_destroy(scene);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_site_takes_two_levels_at_decode),
                                       cmocka_unit_test(prompts_keep_the_tolerance_of_a_matmul),
                                       cmocka_unit_test(other_sites_are_left_alone),
                                       cmocka_unit_test(the_head_is_a_site_too)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
