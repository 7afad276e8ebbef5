// A device with little memory left: what only makes a graph faster is skipped.
#include "support/compare.h"
#include "support/rig.h"

#define DEPTH 256
#define TOKENS 1024
#define TENSOR_BYTES (sizeof(float) * DEPTH * TOKENS)

// Its intermediates would move to the ring, and its matmul needs scratch for half of one.
static void build_layer(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(DEPTH, TOKENS));
    for (int step = 0; step < 6; step++) {
        x = ggml_cont(context, ggml_sin(context, x));
    }
    scene_output(scene, ggml_mul_mat(context, scene_input(scene, GGML_TYPE_F16, SHAPE(DEPTH, 16)), x));
}

// Gives the status of the layer with this much memory free, and checks its result if there is one.
static enum ggml_status run_with(uint64_t free_bytes) {
    struct rig rig;
    rig_open(&rig);
    const struct recipe recipe = {build_layer, .allocation = ALLOCATE_REUSING};
    struct scene *scene = scene_create(&recipe, rig.backend);
    uint64_t available = 0, total = 0;
    gpu_device_memory(rig.device.gpu, &available, &total);
    ggml_backend_buffer_t ballast = ggml_backend_alloc_buffer(rig.backend, available - free_bytes);
    assert_non_null(ballast);
    const enum ggml_status status = ggml_backend_graph_compute(rig.backend, scene->graph);
    if (status == GGML_STATUS_SUCCESS) {
        assert_scene_matches_cpu(scene, &recipe, 4 * F16_ROUNDING);
    }
    ggml_backend_buffer_free(ballast);
    scene_destroy(scene);
    rig_close(&rig);
    return status;
}

// Between these, there is room for neither ring, for one of them, or for a ring but then not for scratch.
static void a_graph_runs_in_whatever_it_needs(void **state) {
    (void)state;
    for (uint64_t tensors = 1; tensors <= 32; tensors *= 2) {
        assert_int_equal(run_with(tensors * TENSOR_BYTES + 64 * KIB), GGML_STATUS_SUCCESS);
    }
}

static void with_less_it_fails_and_says_why(void **state) {
    (void)state;
    log_start();
    assert_int_equal(run_with(KIB), GGML_STATUS_FAILED);
    assert_logged("out of device memory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_graph_runs_in_whatever_it_needs),
        cmocka_unit_test(with_less_it_fails_and_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
