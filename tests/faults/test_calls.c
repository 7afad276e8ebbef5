// Each call that can fail does so in turn, from opening a device to reading a result. The validation layers
// report a Vulkan object that is left over.
#include <math.h>
#include <string.h>

#include "faults/saboteur.h"
#include "ggml-alloc.h"
#include "support/rig.h"
#include "support/test.h"

#define COLUMNS 64
#define ROWS 16
#define TOKENS 9
#define RUNS 2 // the second is a replay

static bool names_a_cause(const char *text) {
    return strstr(text, "out of host memory") || strstr(text, "out of device memory") ||
           strstr(text, "the device was lost");
}

static void fill(struct ggml_tensor *tensor, float value) {
    float values[COLUMNS * ROWS];
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = value;
    }
    ggml_backend_tensor_set(tensor, values, 0, ggml_nbytes(tensor));
}

struct work {
    ggml_backend_t backend;
    struct ggml_cgraph *graph;
    struct ggml_tensor *weights, *input;
    int right_runs;
};

// It ignores the status, as llama.cpp sometimes does: whatever can be read is right.
static void run(void *argument) {
    struct work *work = argument;
    fill(work->weights, 1);
    for (int value = 1; value <= RUNS; value++) {
        fill(work->input, (float)value);
        ggml_backend_graph_compute(work->backend, work->graph);
        float results[ROWS * TOKENS] = {0};
        ggml_backend_tensor_get(ggml_graph_node(work->graph, -1), results, 0, sizeof results);
        for (size_t i = 0; i < COUNT_OF(results); i++) {
            assert_true(fabsf(results[i] - (float)(2 * COLUMNS * value)) < 0.1F);
        }
        work->right_runs++;
    }
}

static bool compute(ggml_backend_t backend) {
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = MIB, .no_alloc = true});
    struct work work = {backend, ggml_new_graph(context),
                        ggml_new_tensor_2d(context, GGML_TYPE_F32, COLUMNS, ROWS),
                        ggml_new_tensor_2d(context, GGML_TYPE_F32, COLUMNS, TOKENS)};
    ggml_build_forward_expand(work.graph,
                              ggml_mul_mat(context, work.weights, ggml_scale(context, work.input, 2)));
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, backend);
    const char *stop = buffer ? catch_stop(run, &work) : NULL;
    assert_true(!stop || names_a_cause(stop));
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
    return work.right_runs == RUNS;
}

// Returns whether a call failed.
static bool try_with_failure(enum victim victim, long spared, long *noticed) {
    const long blocks_before = saboteur_live_blocks();
    struct rig rig;
    rig_find_device(&rig);
    log_start();
    saboteur_arm(victim, spared);
    rig.backend = backend_create(&rig.device.ggml, NULL);
    const bool ok = rig.backend && compute(rig.backend);
    rig_close(&rig);
    const bool was_struck = saboteur_disarm();

    assert_true(ok || (was_struck && names_a_cause(logged())));
    assert_int_equal(saboteur_live_blocks(), blocks_before);
    *noticed += !ok;
    return was_struck;
}

static void fail_each_in_turn(enum victim victim) {
    long noticed = 0;
    for (long spared = 0; try_with_failure(victim, spared, &noticed); spared++) {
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
    log_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(any_vulkan_call_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
