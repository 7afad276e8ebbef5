// A device with little memory left when its stream is created, which then has only a part of an arena.
#include "support/compare.h"
#include "support/rig.h"

#define DEPTH 256
#define TOKENS 1024
#define TENSOR_BYTES (sizeof(float) * DEPTH * TOKENS)

// Its intermediates would move to the arena, and its matmul needs a temporary of half their size.
static void build_layer(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(DEPTH, TOKENS));
    for (int step = 0; step < 6; step++) {
        x = ggml_cont(context, ggml_sin(context, x));
    }
    scene_output(scene, ggml_mul_mat(context, scene_input(scene, GGML_TYPE_F16, SHAPE(DEPTH, 16)), x));
}

static ggml_backend_buffer_t fill_up(struct rig *rig, uint64_t free_bytes) {
    uint64_t available = 0, total = 0;
    gpu_device_memory(rig->device.gpu, &available, &total);
    ggml_backend_buffer_t ballast =
        ggml_backend_buft_alloc_buffer(rig->device.buffer_type, available - free_bytes);
    assert_non_null(ballast);
    return ballast;
}

// Gives the status of the layer with this much memory free, and checks its result if there is one. The stream
// is created before the device fills up, or after.
static enum ggml_status run_with(uint64_t free_bytes, bool has_arena) {
    struct rig rig;
    rig_open(&rig);
    const struct recipe recipe = {build_layer, .allocation = ALLOCATE_REUSING};
    struct scene *scene = scene_create(&recipe, rig.backend);
    ggml_backend_buffer_t ballast = fill_up(&rig, free_bytes);
    ggml_backend_t backend = has_arena ? rig.backend : backend_create(&rig.device.ggml, NULL);
    assert_non_null(backend);
    const enum ggml_status status = ggml_backend_graph_compute(backend, scene->graph);
    if (status == GGML_STATUS_SUCCESS) {
        assert_scene_matches_cpu(scene, &recipe, 4 * F16_ROUNDING);
    }
    ggml_backend_free(has_arena ? NULL : backend);
    ggml_backend_buffer_free(ballast);
    scene_destroy(scene);
    rig_close(&rig);
    return status;
}

// Between these, the arena has to grow, holds only the temporary, or has room for values too.
static void a_graph_runs_in_whatever_it_needs(void **state) {
    (void)state;
    for (uint64_t tensors = 1; tensors <= 32; tensors *= 2) {
        assert_int_equal(run_with(tensors * TENSOR_BYTES + 64 * KIB, false), GGML_STATUS_SUCCESS);
    }
}

static void a_stream_that_came_first_needs_no_more_memory(void **state) {
    (void)state;
    assert_int_equal(run_with(KIB, true), GGML_STATUS_SUCCESS);
}

static void with_less_it_fails_and_says_why(void **state) {
    (void)state;
    log_start();
    assert_int_equal(run_with(KIB, false), GGML_STATUS_FAILED);
    assert_logged("out of device memory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_graph_runs_in_whatever_it_needs),
        cmocka_unit_test(a_stream_that_came_first_needs_no_more_memory),
        cmocka_unit_test(with_less_it_fails_and_says_why),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
