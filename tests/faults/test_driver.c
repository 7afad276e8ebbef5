// faults-driver refuses|lies: a driver that cannot compile kernels, or miscompiles them, or takes long to.
// Self-tests are remembered for the life of the process, so each fault has a process and each test its
// kernels.
#include "faults/bad_driver.h"
#include "matmul/blocks.h"
#include "shaders.h"
#include "support/compare.h"
#include "support/rig.h"

// The CPU narrows activations to 8 bits, and sums attention in f16.
#define TOLERANCE 0.05

static struct rig rig;
static enum compiler_fault fault;

static int open_rig(void **state) {
    (void)state;
    rig_open(&rig);
    bad_driver = (struct bad_driver){0};
    log_start();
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

static void assert_right(scene_builder *build, struct sizes sizes) {
    const struct recipe recipe = {build, &sizes};
    struct scene *scene = scene_create(&recipe, rig.backend);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, TOLERANCE);
    scene_destroy(scene);
}

static void assert_replaced(const struct gpu_shader *shader, scene_builder *build, struct sizes sizes) {
    close_rig(NULL);
    assert_int_equal(open_rig(NULL), 0);
    bad_driver = (struct bad_driver){fault, {shader}};
    assert_right(build, sizes);
    assert_logged(shader->name);
    assert_logged("failed its self-test");
    assert_logged(fault == COMPILER_LIES ? "its result is wrong" : "compiling failed");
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
    assert_replaced(in_format(shader_gemm_staged, GGML_TYPE_F16), build_product,
                    (struct sizes){GGML_TYPE_F16, 96, 20});
    assert_replaced(is_rolled ? &shader_attention_matrix_rolled : &shader_attention_matrix, build_attention,
                    (struct sizes){GGML_TYPE_F16, 64, 9});
    assert_replaced(in_format(shader_indexer_matrix, GGML_TYPE_F16), build_indexer,
                    (struct sizes){GGML_TYPE_F16, 32, 2});
    assert_replaced(&shader_delta_scan, build_delta_net, (struct sizes){GGML_TYPE_F32, 16, 20});

    // What prepares a kernel's operands is tested with it.
    bad_driver = (struct bad_driver){COMPILER_REFUSES, {&shader_convert_input_f16}};
    assert_right(build_product, (struct sizes){GGML_TYPE_BF16, 96, 20});
    assert_logged("(kernel gemm_staged_bf16) failed its self-test");
}

static void assert_fails(struct bad_driver driver, scene_builder *build, struct sizes sizes) {
    close_rig(NULL);
    open_rig(NULL);
    bad_driver = driver;
    struct scene *scene = scene_create(&(struct recipe){build, &sizes}, rig.backend);
    assert_int_equal(ggml_backend_graph_compute(rig.backend, scene->graph), GGML_STATUS_FAILED);
    assert_logged("no other is left");
    scene_destroy(scene);
}

static void with_no_kernel_left_the_graph_fails(void **state) {
    (void)state;
    const struct bad_driver refuser = {COMPILER_REFUSES,
                                       {in_format(shader_gemv, GGML_TYPE_F32),
                                        in_format(shader_gemm_staged, GGML_TYPE_F32),
                                        in_format(shader_gemm_portable, GGML_TYPE_F32)}};
    assert_fails(refuser, build_product, (struct sizes){GGML_TYPE_F32, 64, 1});
    const struct bad_driver liar = {COMPILER_LIES,
                                    {&shader_attention_portable, &shader_delta_tokens,
                                     in_format(shader_indexer_portable, GGML_TYPE_F32)}};
    assert_fails(liar, build_attention, (struct sizes){GGML_TYPE_F32, 16, 1});
    assert_fails(liar, build_delta_net, (struct sizes){GGML_TYPE_F32, 32, 1});
    assert_fails(liar, build_indexer, (struct sizes){GGML_TYPE_F32, 20, 1});
}

static void a_pass_is_not_tested_again(void **state) {
    const struct sizes sizes = {GGML_TYPE_F32, 80, 3};
    assert_right(build_product, sizes);
    const int with_test = bad_driver.dispatches;
    close_rig(state);
    assert_int_equal(open_rig(state), 0);
    assert_right(build_product, sizes);
    assert_int_equal(bad_driver.dispatches, 1);
    assert_true(with_test > 1);
    assert_string_equal(logged(), "");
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
    };
    const struct CMUnitTest once[] = {
        ON_A_RIG(with_no_kernel_left_the_graph_fails),
        ON_A_RIG(a_pass_is_not_tested_again),
        ON_A_RIG(a_long_first_start_is_announced_once),
    };
    return cmocka_run_group_tests(with_each_fault, NULL, NULL) +
           (fault == COMPILER_REFUSES ? cmocka_run_group_tests(once, NULL, NULL) : 0);
}
