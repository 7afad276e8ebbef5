// faults-driver refuses|lies: a driver that cannot compile kernels, or miscompiles them, or takes long to.
#include "faults/bad_driver.h"
#include "matmul/blocks.h"
#include "shaders.h"
#include "support/compare.h"
#include "support/rig.h"

// The CPU narrows activations to 8 bits, and sums attention in f16.
#define TOLERANCE 0.05

static struct rig rig;
static enum compiler_fault fault;
static uint64_t driver_number;

static void open_driver(uint64_t identity) {
    rig_open_as(&rig, identity);
    bad_driver = (struct bad_driver){0};
    log_start();
}

// Verdicts last as long as the process, so each test is of a driver that it has not seen.
static int open_rig(void **state) {
    (void)state;
    open_driver(++driver_number);
    return 0;
}

static int close_rig(void **state) {
    (void)state;
    rig_close(&rig);
    return 0;
}

static void require_matrices(void) {
    if (gpu_device_caps(rig.device.gpu)->tier != GPU_TIER_COOPMAT) {
        skip();
    }
}

static const struct gpu_shader *in_format(const struct gpu_shader *shaders, enum ggml_type type) {
    for (const enum ggml_type *listed = weight_types; *listed != type; listed++) {
        shaders++;
    }
    return shaders;
}

static const struct gpu_shader *default_gemm(enum ggml_type type) {
    const struct gpu_caps *caps = gpu_device_caps(rig.device.gpu);
    const bool is_compact = caps->quirks & QUIRK_SLOW_UNROLLING || caps->limits.subgroup_register_bytes;
    return in_format(is_compact ? shader_gemm_staged_compact : shader_gemm_staged, type);
}

struct sizes {
    enum ggml_type type;
    int64_t depth, tokens;
};

static void build_product(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    struct ggml_tensor *weights = scene_input(scene, sizes->type, SHAPE(sizes->depth, 40));
    struct ggml_tensor *input = scene_input(scene, GGML_TYPE_F32, SHAPE(sizes->depth, sizes->tokens));
    scene_output(scene, ggml_mul_mat(scene->context, weights, input));
}

static void build_two_experts(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *input =
        ggml_swiglu(context, scene_input(scene, GGML_TYPE_F32, SHAPE(2 * sizes->depth, 2)));
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(2));
    scene_set_distinct(scene, 3);
    struct ggml_tensor *terms =
        ggml_mul_mat_id(context, scene_input(scene, sizes->type, SHAPE(sizes->depth, 40, 3)), input, ids);
    terms = ggml_mul(context, terms, scene_input(scene, GGML_TYPE_F32, SHAPE(1, 2)));
    scene_output(scene, ggml_add(context, ggml_view_2d(context, terms, 40, 1, terms->nb[2], 0),
                                 ggml_view_2d(context, terms, 40, 1, terms->nb[2], terms->nb[1])));
}

static void build_attention(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    struct ggml_tensor *queries = scene_input(scene, GGML_TYPE_F32, SHAPE(sizes->depth, sizes->tokens, 2));
    struct ggml_tensor *keys = scene_input(scene, sizes->type, SHAPE(sizes->depth, 32));
    struct ggml_tensor *values = scene_input(scene, sizes->type, SHAPE(sizes->depth, 32));
    scene_output(scene, ggml_flash_attn_ext(scene->context, queries, keys, values, NULL, 0.25F, 0, 0));
}

static void build_indexer(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    struct ggml_tensor *queries = scene_input(scene, GGML_TYPE_F32, SHAPE(sizes->depth, 4, sizes->tokens));
    struct ggml_tensor *keys = scene_input(scene, sizes->type, SHAPE(sizes->depth, 1, 50));
    struct ggml_tensor *weights = scene_input(scene, GGML_TYPE_F32, SHAPE(4, sizes->tokens));
    struct ggml_tensor *mask = scene_input(scene, GGML_TYPE_F16, SHAPE(50, sizes->tokens));
    scene_output(scene, ggml_lightning_indexer(scene->context, queries, keys, weights, mask));
}

static void build_delta_net(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    struct ggml_tensor *operands[5];
    for (size_t i = 0; i < COUNT_OF(operands); i++) {
        operands[i] = scene_input(scene, GGML_TYPE_F32, SHAPE(i < 3 ? sizes->depth : 1, 2, sizes->tokens));
        scene_set_range(scene, i < 4 ? -0.25F : 0, i == 3 ? 0 : 0.25F);
    }
    struct ggml_tensor *states = scene_input(scene, GGML_TYPE_F32, SHAPE(sizes->depth, sizes->depth, 2));
    scene_output(scene, ggml_gated_delta_net(scene->context, operands[0], operands[1], operands[2],
                                             operands[3], operands[4], states, 1));
}

// The second norm has longer rows, and so another kernel.
static void build_norms(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *rows = scene_input(scene, GGML_TYPE_F32, SHAPE(sizes->depth, sizes->tokens));
    rows = ggml_mul(context, ggml_rms_norm(context, rows, 1e-6F),
                    scene_input(scene, GGML_TYPE_F32, SHAPE(sizes->depth)));
    scene_output(scene, ggml_rms_norm(context, ggml_concat(context, rows, rows, 0), 1e-6F));
}

static void build_norm(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    struct ggml_tensor *rows = scene_input(scene, GGML_TYPE_F32, SHAPE(sizes->depth, sizes->tokens));
    scene_output(scene, ggml_norm(scene->context, rows, 1e-6F));
}

// The keys go to a cache.
static void build_rope(struct scene *scene) {
    enum { HEADS = 4, CELLS = 1024 };
    const struct sizes *sizes = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *keys = scene_input(scene, GGML_TYPE_F32, SHAPE(sizes->depth, HEADS, sizes->tokens));
    struct ggml_tensor *positions = scene_input(scene, GGML_TYPE_I32, SHAPE(sizes->tokens));
    scene_set_range(scene, 0, 50);
    struct ggml_tensor *cells = scene_input(scene, GGML_TYPE_I64, SHAPE(sizes->tokens));
    scene_set_distinct(scene, CELLS);
    keys = ggml_rope(context, keys, positions, (int)sizes->depth, GGML_ROPE_TYPE_NEOX);
    scene_output(scene,
                 ggml_set_rows(context, scene_input(scene, sizes->type, SHAPE(sizes->depth * HEADS, CELLS)),
                               ggml_reshape_2d(context, keys, sizes->depth * HEADS, sizes->tokens), cells));
}

static void build_router(struct scene *scene) {
    enum { USED = 4 };
    const struct sizes *sizes = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *scores =
        ggml_soft_max(context, scene_input(scene, GGML_TYPE_F32, SHAPE(sizes->depth, sizes->tokens)));
    struct ggml_tensor *weights =
        ggml_get_rows(context, ggml_reshape_3d(context, scores, 1, sizes->depth, sizes->tokens),
                      ggml_argsort_top_k(context, scores, USED));
    weights = ggml_reshape_2d(context, weights, USED, sizes->tokens);
    scene_output(scene, ggml_div(context, weights, ggml_sum_rows(context, weights)));
}

static void build_embedding(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    struct ggml_tensor *table = scene_input(scene, sizes->type, SHAPE(sizes->depth, 300));
    struct ggml_tensor *tokens = scene_input(scene, GGML_TYPE_I32, SHAPE(sizes->tokens));
    scene_set_range(scene, 0, 299);
    scene_output(scene, ggml_get_rows(scene->context, table, tokens));
}

// The down projection of a Llama layer, with its GLU and its residual.
static void build_down_projection(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *input =
        ggml_swiglu(context, scene_input(scene, GGML_TYPE_F32, SHAPE(2 * sizes->depth, sizes->tokens)));
    struct ggml_tensor *product =
        ggml_mul_mat(context, scene_input(scene, sizes->type, SHAPE(sizes->depth, 40)), input);
    scene_output(scene,
                 ggml_add(context, product, scene_input(scene, GGML_TYPE_F32, SHAPE(40, sizes->tokens))));
}

static void assert_right(scene_builder *build, struct sizes sizes) {
    const struct recipe recipe = {build, &sizes};
    struct scene *scene = scene_create(&recipe, rig.backend);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, TOLERANCE);
    scene_destroy(scene);
}

static void assert_survived(struct bad_driver driver, scene_builder *build, struct sizes sizes) {
    close_rig(NULL);
    open_rig(NULL);
    bad_driver = driver;
    assert_right(build, sizes);
    assert_logged(driver.victims[0]->name);
    assert_logged("failed its self-test");
    assert_logged(driver.fault == COMPILER_REFUSES ? "compiling failed" : "its result is wrong");
}

static void assert_replaced(const struct gpu_shader *shader, scene_builder *build, struct sizes sizes) {
    assert_survived((struct bad_driver){fault, {shader}}, build, sizes);
    assert_null(strstr(logged(), "run on the CPU"));
}

static void assert_left_to_cpu(struct bad_driver driver, scene_builder *build, struct sizes sizes) {
    assert_survived(driver, build, sizes);
    assert_logged("run on the CPU");
}

static void a_bad_norm_is_left_to_the_cpu_and_declined(void **state) {
    (void)state;
    const struct sizes sizes = {GGML_TYPE_F32, 1024, 200};
    assert_left_to_cpu((struct bad_driver){fault, {&shader_norm}}, build_norms, sizes);
    struct scene *scene = scene_create(&(struct recipe){build_norms, &sizes}, rig.backend);
    assert_false(ggml_backend_supports_op(rig.backend, ggml_graph_node(scene->graph, 0)));
    assert_true(ggml_backend_supports_op(rig.backend, ggml_graph_node(scene->graph, 1)));
    scene_destroy(scene);
}

static void a_bad_rope_is_left_to_the_cpu(void **state) {
    (void)state;
    assert_left_to_cpu((struct bad_driver){fault, {&shader_rope}}, build_rope,
                       (struct sizes){GGML_TYPE_F16, 64, 300});
}

static void a_bad_router_is_unfused(void **state) {
    (void)state;
    assert_replaced(&shader_router, build_router, (struct sizes){GGML_TYPE_F32, 16, 5});
}

static void a_bad_helper_is_found_beside_a_kernel_that_has_passed(void **state) {
    (void)state;
    assert_right(build_attention, (struct sizes){GGML_TYPE_F16, 32, 3});
    bad_driver = (struct bad_driver){fault == COMPILER_LIES ? COMPILER_FLUSHES : fault,
                                     {in_format(shader_attention_convert_cache, GGML_TYPE_Q5_0)}};
    assert_right(build_attention, (struct sizes){GGML_TYPE_Q5_0, 32, 3});
    assert_logged("attention_convert_cache_q5_0 failed its self-test");
}

static void a_bad_gemv_kernel_gives_way(void **state) {
    (void)state;
    assert_replaced(in_format(shader_gemv, GGML_TYPE_Q8_0), build_product,
                    (struct sizes){GGML_TYPE_Q8_0, 256, 2});
    assert_replaced(in_format(shader_gemv, GGML_TYPE_Q8_0), build_two_experts,
                    (struct sizes){GGML_TYPE_Q8_0, 256});
}

static void a_bad_short_attention_kernel_gives_way(void **state) {
    (void)state;
    assert_replaced(&shader_attention_short, build_attention, (struct sizes){GGML_TYPE_F16, 32, 3});
}

static void bad_matrix_kernels_give_way_to_portable_ones(void **state) {
    (void)state;
    require_matrices();
    const bool is_rolled = gpu_device_caps(rig.device.gpu)->quirks & QUIRK_SLOW_UNROLLING;
    assert_replaced(default_gemm(GGML_TYPE_F16), build_product, (struct sizes){GGML_TYPE_F16, 96, 20});
    assert_replaced(is_rolled ? &shader_attention_matrix_rolled : &shader_attention_matrix, build_attention,
                    (struct sizes){GGML_TYPE_F16, 64, 9});
    assert_replaced(in_format(shader_indexer_matrix, GGML_TYPE_F16), build_indexer,
                    (struct sizes){GGML_TYPE_F16, 32, 2});
    assert_replaced(&shader_delta_scan, build_delta_net, (struct sizes){GGML_TYPE_F32, 16, 20});

    // What prepares a kernel's operands is tested with it.
    assert_survived((struct bad_driver){COMPILER_REFUSES, {&shader_convert_input_f16}}, build_product,
                    (struct sizes){GGML_TYPE_F16, 96, 20});
}

static void with_no_variant_left_the_cpu_computes(void **state) {
    (void)state;
    const struct bad_driver refuser = {COMPILER_REFUSES,
                                       {in_format(shader_gemv, GGML_TYPE_F32), default_gemm(GGML_TYPE_F32),
                                        in_format(shader_gemm_portable, GGML_TYPE_F32)}};
    assert_left_to_cpu(refuser, build_product, (struct sizes){GGML_TYPE_F32, 64, 1});
    assert_left_to_cpu((struct bad_driver){COMPILER_LIES, {&shader_attention_portable}}, build_attention,
                       (struct sizes){GGML_TYPE_F32, 16, 1});
    assert_left_to_cpu((struct bad_driver){COMPILER_LIES, {&shader_delta_tokens}}, build_delta_net,
                       (struct sizes){GGML_TYPE_F32, 32, 1});
    assert_left_to_cpu(
        (struct bad_driver){COMPILER_LIES, {in_format(shader_indexer_portable, GGML_TYPE_F32)}},
        build_indexer, (struct sizes){GGML_TYPE_F32, 20, 1});
}

static void a_driver_that_flushes_subnormal_scales_is_caught(void **state) {
    (void)state;
    const struct sizes sizes = {GGML_TYPE_Q6_K, 1024, 1};
    assert_survived((struct bad_driver){COMPILER_FLUSHES, {in_format(shader_gemv, sizes.type)}},
                    build_down_projection, sizes);
    assert_left_to_cpu((struct bad_driver){COMPILER_FLUSHES, {in_format(shader_get_rows, sizes.type)}},
                       build_embedding, sizes);
}

static void start_again(void) {
    close_rig(NULL);
    open_driver(driver_number);
}

static void a_pass_is_not_tested_again(void **state) {
    (void)state;
    scene_builder *const builders[] = {build_product, build_norm};
    for (size_t i = 0; i < COUNT_OF(builders); i++) {
        const struct sizes sizes = {GGML_TYPE_F32, 80, 3};
        start_again();
        assert_right(builders[i], sizes);
        assert_int_equal(bad_driver.dispatches, 2);
        start_again();
        assert_right(builders[i], sizes);
        assert_int_equal(bad_driver.dispatches, 1);
        assert_string_equal(logged(), "");
    }
}

static void a_kernel_that_has_passed_may_be_refused_at_a_later_start(void **state) {
    (void)state;
    const struct sizes sizes = {GGML_TYPE_F32, 80, 3};
    assert_right(build_product, sizes);
    assert_right(build_norm, sizes);
    start_again();
    bad_driver = (struct bad_driver){COMPILER_REFUSES, {&shader_norm, in_format(shader_gemv, GGML_TYPE_F32)}};
    assert_right(build_product, sizes);
    assert_logged("(kernel gemv_f32) failed its self-test");
    assert_right(build_norm, sizes);
    assert_logged("kernel norm failed its self-test");
}

static void build_sort(struct scene *scene) {
    const struct sizes *sizes = scene->parameters;
    scene_output(scene, ggml_argsort(scene->context, scene_input(scene, GGML_TYPE_F32, SHAPE(8)),
                                     sizes->tokens ? GGML_SORT_ORDER_DESC : GGML_SORT_ORDER_ASC));
}

// The order of a sort is an argument of one kernel.
static void each_mode_is_tested(void **state) {
    (void)state;
    assert_right(build_sort, (struct sizes){.tokens = 0});
    assert_right(build_sort, (struct sizes){.tokens = 1});
    assert_int_equal(bad_driver.dispatches, 4);
}

static void build_unary(struct scene *scene) {
    struct ggml_tensor *input = scene_input(scene, GGML_TYPE_F32, SHAPE(8));
    scene_output(scene, ggml_unary(scene->context, input, *(const enum ggml_unary_op *)scene->parameters));
}

static void a_long_first_start_is_announced_once(void **state) {
    (void)state;
    bad_driver = (struct bad_driver){COMPILER_DAWDLES, {&shader_unary}};
    static const enum ggml_unary_op functions[] = {GGML_UNARY_OP_ABS, GGML_UNARY_OP_NEG, GGML_UNARY_OP_SGN,
                                                   GGML_UNARY_OP_RELU};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        struct scene *scene = scene_create(&(struct recipe){build_unary, &functions[i]}, rig.backend);
        scene_compute(scene);
        scene_destroy(scene);
    }
    assert_logged("compiling kernels");
    assert_null(strstr(strstr(logged(), "compiling kernels") + 1, "compiling kernels"));
}

#define ON_A_RIG(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(int argc, char **argv) {
    cpu_backend();
    fault = argc > 1 && strcmp(argv[1], "lies") == 0 ? COMPILER_LIES : COMPILER_REFUSES;
    setenv("SCORIA_VARIANT", "delta_chunked_32", 1);
    const struct CMUnitTest with_each_fault[] = {
        ON_A_RIG(a_bad_short_attention_kernel_gives_way),
        ON_A_RIG(bad_matrix_kernels_give_way_to_portable_ones),
        ON_A_RIG(a_bad_gemv_kernel_gives_way),
        ON_A_RIG(a_bad_norm_is_left_to_the_cpu_and_declined),
        ON_A_RIG(a_bad_rope_is_left_to_the_cpu),
        ON_A_RIG(a_bad_router_is_unfused),
        ON_A_RIG(a_bad_helper_is_found_beside_a_kernel_that_has_passed),
    };
    const struct CMUnitTest once[] = {
        ON_A_RIG(with_no_variant_left_the_cpu_computes),
        ON_A_RIG(a_driver_that_flushes_subnormal_scales_is_caught),
        ON_A_RIG(a_pass_is_not_tested_again),
        ON_A_RIG(a_kernel_that_has_passed_may_be_refused_at_a_later_start),
        ON_A_RIG(each_mode_is_tested),
        ON_A_RIG(a_long_first_start_is_announced_once),
    };
    return cmocka_run_group_tests(with_each_fault, NULL, NULL) +
           (fault == COMPILER_REFUSES ? cmocka_run_group_tests(once, NULL, NULL) : 0);
}
