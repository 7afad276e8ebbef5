// A failure is never data: each call of ggml's interface returns it as a status, or stops the process.
#include "faults/bad_driver.h"
#include "support/compare.h"
#include "support/rig.h"

#define ELEMENTS 8

static struct rig rig;
static struct scene *scene;
static ggml_backend_buffer_t pinned;
static ggml_backend_event_t event;

static void build_doubling(struct scene *built) {
    scene_output(built, ggml_scale(built->context, scene_input(built, GGML_TYPE_F32, SHAPE(ELEMENTS)), 2));
}

static ggml_backend_buffer_t pinned_buffer(void) {
    return ggml_backend_buft_alloc_buffer(ggml_backend_dev_host_buffer_type(&rig.device.ggml), KIB);
}

static int set_up(void **state) {
    (void)state;
    bad_driver = (struct bad_driver){0};
    rig_open(&rig);
    scene = scene_create(&(struct recipe){build_doubling}, rig.backend);
    pinned = pinned_buffer();
    event = ggml_backend_event_new(&rig.device.ggml);
    scene_compute(scene);
    log_start();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    ggml_backend_event_free(event);
    ggml_backend_buffer_free(pinned);
    scene_destroy(scene);
    rig_close(&rig);
    return 0;
}

static enum ggml_status queue_graph(void) {
    return ggml_backend_graph_compute_async(rig.backend, scene->graph);
}

static void read_result(void *unused) {
    (void)unused;
    float values[ELEMENTS];
    ggml_backend_tensor_get(scene->outputs[0], values, 0, sizeof values);
}

static void synchronize(void *unused) {
    (void)unused;
    ggml_backend_synchronize(rig.backend);
}

static void start_download(void) {
    ggml_backend_tensor_get_async(rig.backend, scene->outputs[0], ggml_backend_buffer_get_base(pinned), 0,
                                  ELEMENTS * sizeof(float));
}

static void download_and_synchronize(void *unused) {
    start_download();
    synchronize(unused);
}

static void download_and_await_event(void *unused) {
    (void)unused;
    start_download();
    ggml_backend_event_record(event, rig.backend);
    ggml_backend_event_synchronize(event);
}

static void write_input(void *unused) {
    (void)unused;
    ggml_backend_tensor_set(scene->inputs[0].tensor, (float[ELEMENTS]){0}, 0, ELEMENTS * sizeof(float));
}

static void (*const waits[])(void *) = {read_result, synchronize, download_and_synchronize,
                                        download_and_await_event};

// The graph is submitted, and then the device is lost at the first call of the wait, or at the second.
static void no_wait_outlives_a_lost_device(void **state) {
    for (size_t i = 0; i < 2 * COUNT_OF(waits); i++) {
        assert_int_equal(queue_graph(), GGML_STATUS_SUCCESS);
        bad_driver.losing_call = 1 + (waits[i / 2] != synchronize && i % 2);
        assert_stops(waits[i / 2], NULL, "the device was lost");
        tear_down(state);
        set_up(state);
    }
}

static void a_lost_submission_is_a_status_and_then_a_stop(void **state) {
    (void)state;
    bad_driver.losing_call = 1;
    assert_int_equal(queue_graph(), GGML_STATUS_FAILED);
    assert_logged("the device was lost");
    // llama.cpp synchronizes before it opens a slot's file for writing.
    assert_stops(synchronize, NULL, "the device was lost");
}

static void a_dropped_submission_stops_the_read(void **state) {
    (void)state;
    // Many more than there are slots for completion markers, so that an old one could be mistaken for the
    // new.
    for (int run = 0; run < 100; run++) {
        assert_int_equal(queue_graph(), GGML_STATUS_SUCCESS);
    }
    bad_driver.doomed_submission = 2;
    for (int run = 0; run < 3; run++) {
        queue_graph();
    }
    assert_stops(read_result, NULL, "never ran to its end");
    assert_int_equal(queue_graph(), GGML_STATUS_FAILED);
}

// As after a K-shift, whose status llama.cpp drops. The device itself is healthy.
static void a_failed_graph_is_latched(void **state) {
    (void)state;
    const char *cause = "op_params word 5 is set";
    scene->outputs[0]->op_params[5] = 1;
    assert_int_equal(ggml_backend_graph_compute(rig.backend, scene->graph), GGML_STATUS_FAILED);
    scene->outputs[0]->op_params[5] = 0;
    assert_int_equal(queue_graph(), GGML_STATUS_FAILED);
    assert_stops(write_input, NULL, cause);
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        assert_stops(waits[i], NULL, cause);
    }
}

static void build_long_chain(struct scene *built) {
    struct ggml_tensor *x = scene_input(built, GGML_TYPE_F32, SHAPE(ELEMENTS));
    for (int i = 0; i < 300; i++) {
        x = ggml_neg(built->context, x);
    }
    scene_output(built, x);
}

// A large split that keeps coming back is compared while it runs, so its old plan has run by then.
static void a_late_edit_of_a_large_split_fails_it(void **state) {
    (void)state;
    struct scene *chain =
        scene_create(&(struct recipe){build_long_chain, .allocation = ALLOCATE_SCHEDULED}, rig.backend);
    for (int run = 0; run < 5; run++) {
        scene_compute(chain);
    }
    chain->outputs[0]->src[0] = chain->inputs[0].tensor;
    assert_int_equal(ggml_backend_sched_graph_compute(chain->scheduler, chain->graph), GGML_STATUS_FAILED);
    assert_stops(read_result, NULL, "call ggml_backend_sched_reset");
    scene_destroy(chain);
}

static void a_buffer_without_an_address_is_refused(void **state) {
    (void)state;
    bad_driver.has_no_address_space = true;
    assert_null(ggml_backend_alloc_buffer(rig.backend, KIB));
    assert_logged("out of host memory");
    ggml_backend_buffer_t pageable = pinned_buffer();
    memset(ggml_backend_buffer_get_base(pageable), 1, KIB);
    ggml_backend_buffer_free(pageable);

    struct rig other;
    rig_find_device(&other);
    assert_null(backend_create(&other.device.ggml, NULL));
    rig_close(&other);
}

#define ON_A_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_A_RIG(no_wait_outlives_a_lost_device),
        ON_A_RIG(a_lost_submission_is_a_status_and_then_a_stop),
        ON_A_RIG(a_dropped_submission_stops_the_read),
        ON_A_RIG(a_failed_graph_is_latched),
        ON_A_RIG(a_late_edit_of_a_large_split_fails_it),
        ON_A_RIG(a_buffer_without_an_address_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
