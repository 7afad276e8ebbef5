// Each call that can fail does so in turn, from opening a device to reading a result. The validation layers
// report a Vulkan object that is left over.
#include <math.h>
#include <string.h>

#include "faults/saboteur.h"
#include "ggml-alloc.h"
#include "plugin/plugin.h"
#include "support/test.h"

#define COLUMNS 64
#define ROWS 16
#define TOKENS 9
#define RUNS 2 // the second is a replay

static bool cause_was_named;

static void look_for_cause(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    cause_was_named |= level >= GGML_LOG_LEVEL_WARN &&
                       (strstr(text, "out of host memory") || strstr(text, "out of device memory") ||
                        strstr(text, "the device was lost"));
}

static void fill(struct ggml_tensor *tensor, float value) {
    float values[COLUMNS * ROWS];
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = value;
    }
    ggml_backend_tensor_set(tensor, values, 0, ggml_nbytes(tensor));
}

// Returns whether it was computed. If so it is right, and otherwise the status or NaN says that it is not.
static bool run(ggml_backend_t backend, struct ggml_cgraph *graph, struct ggml_tensor *input, float value) {
    fill(input, value);
    if (ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS) {
        return false;
    }
    float results[ROWS * TOKENS] = {0};
    ggml_backend_tensor_get(ggml_graph_node(graph, -1), results, 0, sizeof results);
    const bool is_computed = !isnan(results[0]);
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        assert_true(is_computed ? fabsf(results[i] - 2 * COLUMNS * value) < 0.1F : isnan(results[i]));
    }
    return is_computed;
}

static bool compute(ggml_backend_t backend) {
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = MIB, .no_alloc = true});
    struct ggml_tensor *weights = ggml_new_tensor_2d(context, GGML_TYPE_F32, COLUMNS, ROWS);
    struct ggml_tensor *input = ggml_new_tensor_2d(context, GGML_TYPE_F32, COLUMNS, TOKENS);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, ggml_mul_mat(context, weights, ggml_scale(context, input, 2)));
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    bool ok = buffer != NULL;
    if (buffer) {
        fill(weights, 1);
    }
    for (int i = 1; buffer && i <= RUNS; i++) {
        ok &= run(backend, graph, input, (float)i);
    }
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
    return ok;
}

// On a device of its own, since a failure stays with the device. Returns whether a call failed.
static bool try_with_failure(const struct settings *settings, enum victim victim, long spared,
                             long *noticed) {
    const long blocks_before = saboteur_live_blocks();
    struct gpu_instance *instance = gpu_instance_create(settings, &(struct error){0});
    struct gpu_device *selected[SETTINGS_MAX_DEVICES] = {0};
    assert_true(instance && gpu_instance_select(instance, selected, &(struct error){0}) > 0);
    struct device device;
    device_init(&device, NULL, selected[0], 0);

    cause_was_named = false;
    saboteur_arm(victim, spared);
    ggml_backend_t backend = backend_create(&device.ggml, NULL);
    const bool ok = backend && compute(backend);
    ggml_backend_free(backend);
    gpu_instance_destroy(instance);
    const bool was_struck = saboteur_disarm();

    assert_true(ok || (was_struck && cause_was_named));
    assert_int_equal(saboteur_live_blocks(), blocks_before);
    *noticed += !ok;
    return was_struck;
}

static void fail_each_in_turn(enum victim victim) {
    struct settings settings;
    assert_true(settings_read(&settings, &(struct error){0}));
    long noticed = 0;
    for (long spared = 0; try_with_failure(&settings, victim, spared, &noticed); spared++) {
    }
    assert_true(noticed >= 10);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    fail_each_in_turn(VICTIM_ALLOCATOR);
}

static void any_vulkan_call_may_fail(void **state) {
    (void)state;
    fail_each_in_turn(VICTIM_VULKAN);
}

int main(void) {
    ggml_backend_init(); // sends Scoria's log to ggml's
    ggml_log_set(look_for_cause, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_vulkan_call_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
