// ggml's backend interface: transfers, pinned memory, events and threads.
#include <pthread.h>
#include <string.h>

#include "gpu/queue.h"
#include "support/compare.h"

#define ELEMENTS 1000
#define BYTES (ELEMENTS * sizeof(float))
#define ROUNDS 40
#define LARGE_BYTES (70 * MIB)

static ggml_backend_dev_t device(void) {
    return ggml_backend_get_device(scoria_backend());
}

static void build_doubling(struct scene *scene) {
    const int64_t elements = scene->parameters ? *(const int64_t *)scene->parameters : ELEMENTS;
    scene_output(scene, ggml_scale(scene->context, scene_input(scene, GGML_TYPE_F32, SHAPE(elements)), 2));
}

static struct scene *doubling_on(ggml_backend_t backend) {
    return scene_create(&(struct recipe){build_doubling}, backend);
}

static void count_from(float *values, int first) {
    for (int i = 0; i < ELEMENTS; i++) {
        values[i] = (float)(first + i);
    }
}

static bool is_multiple_of_count(const float *values, int first, int factor) {
    int i = 0;
    while (i < ELEMENTS && values[i] == (float)(factor * (first + i))) {
        i++;
    }
    return i == ELEMENTS;
}

static ggml_backend_buffer_t pinned_buffer(size_t bytes) {
    ggml_backend_buffer_t buffer =
        ggml_backend_buft_alloc_buffer(ggml_backend_dev_host_buffer_type(device()), bytes);
    assert_non_null(buffer);
    assert_true(ggml_backend_buffer_is_host(buffer));
    return buffer;
}

// Random writes, fills and reads of any offset and length, mirrored in host memory.
static void mirror_transfers(int64_t elements, int count) {
    struct scene *scene = scene_create(&(struct recipe){build_doubling, &elements}, scoria_backend());
    struct ggml_tensor *tensor = scene->outputs[0];
    const int64_t total = (int64_t)ggml_nbytes(tensor);
    uint8_t *mirror = malloc(total), *read = malloc(total);
    assert_true(mirror && read);
    memset(mirror, 0xff, total);
    uint64_t random = 0;
    for (int i = 0; i < count; i++) {
        const int64_t offset = random_integer(&random, 0, 18);
        const int64_t length =
            i % 4 < 2 ? total - offset - random_integer(&random, 0, 9) : random_integer(&random, 1, 9);
        if (i % 2) {
            memset(mirror + offset, i, length);
            ggml_backend_tensor_memset(tensor, i, offset, length);
        } else {
            for (int64_t at = 0; at < length; at++) {
                mirror[offset + at] = hash_mix(i, at);
            }
            ggml_backend_tensor_set(tensor, mirror + offset, offset, length);
        }
        const int64_t start = random_integer(&random, 0, offset);
        ggml_backend_tensor_get(tensor, read, start, total - start);
        assert_int_equal(memcmp(read, mirror + start, total - start), 0);
    }
    free(mirror);
    free(read);
    scene_destroy(scene);
}

static void transfers_take_any_offset_and_length(void **state) {
    (void)state;
    mirror_transfers(16, 200);
}

static void transfers_may_be_larger_than_the_staging_memory(void **state) {
    (void)state;
    mirror_transfers((int64_t)(LARGE_BYTES / sizeof(float)), 2);
}

// Every round reuses the same two tensors, and nothing waits until the end.
static void queue_rounds(float *host) {
    ggml_backend_t backend = scoria_backend();
    struct scene *scene = doubling_on(backend);
    for (int round = 0; round < ROUNDS; round++) {
        float *values = host + (size_t)round * ELEMENTS;
        count_from(values, round);
        ggml_backend_tensor_set_async(backend, scene->inputs[0].tensor, values, 0, BYTES);
        assert_int_equal(ggml_backend_graph_compute_async(backend, scene->graph), GGML_STATUS_SUCCESS);
        ggml_backend_tensor_get_async(backend, scene->outputs[0], values, 0, BYTES);
    }
    ggml_backend_synchronize(backend);
    for (int round = 0; round < ROUNDS; round++) {
        assert_true(is_multiple_of_count(host + (size_t)round * ELEMENTS, round, 2));
    }
    scene_destroy(scene);
}

static void asynchronous_work_keeps_its_order(void **state) {
    (void)state;
    static float pageable[ROUNDS * ELEMENTS];
    queue_rounds(pageable);
    ggml_backend_buffer_t pinned = pinned_buffer(sizeof pageable);
    queue_rounds(ggml_backend_buffer_get_base(pinned));
    ggml_backend_buffer_free(pinned);
}

// A small upload waits in staging memory, and a large one is read from pinned memory where it lies.
static void an_upload_has_taken_its_data_when_it_returns(void **state) {
    (void)state;
    for (int64_t elements = ELEMENTS; elements <= 1000LL * ELEMENTS; elements *= 1000) {
        struct scene *scene = scene_create(&(struct recipe){build_doubling, &elements}, scoria_backend());
        const size_t bytes = ggml_nbytes(scene->outputs[0]);
        ggml_backend_buffer_t pinned = pinned_buffer(bytes);
        float *values = ggml_backend_buffer_get_base(pinned);
        count_from(values + elements - ELEMENTS, 7);
        ggml_backend_tensor_set(scene->inputs[0].tensor, values, 0, bytes);
        ggml_backend_synchronize(scoria_backend());
        memset(values, 0, bytes);
        scene_compute(scene);
        ggml_backend_tensor_get(scene->outputs[0], values, bytes - BYTES, BYTES);
        assert_true(is_multiple_of_count(values, 7, 2));
        ggml_backend_buffer_free(pinned);
        scene_destroy(scene);
    }
}

// From the second round on, the download's copy travels with the graph.
static void a_download_after_a_graph_is_never_stale(void **state) {
    (void)state;
    struct scene *scene = doubling_on(scoria_backend());
    float values[ELEMENTS];
    for (int round = 0; round < 8; round++) {
        count_from(values, round);
        ggml_backend_tensor_set(scene->inputs[0].tensor, values, 0, BYTES);
        scene_compute(scene);
        const bool overwrites = round == 3 || round == 4;
        if (overwrites) {
            ggml_backend_tensor_set(scene->outputs[0], values, 0, BYTES);
        }
        if (round == 4 || round == 6) {
            ggml_backend_buffer_free(ggml_backend_alloc_buffer(scoria_backend(), BYTES));
        }
        const gpu_timeline_value before = overwrites ? 0 : gpu_flush(scoria_gpu());
        ggml_backend_tensor_get(scene->outputs[0], values, 0, BYTES);
        assert_true(is_multiple_of_count(values, round, overwrites ? 1 : 2));
        assert_true(round != 2 || gpu_flush(scoria_gpu()) == before);
    }
    scene_destroy(scene);
}

static void an_event_orders_two_streams_and_the_host(void **state) {
    (void)state;
    ggml_backend_t first = scoria_backend(), second = ggml_backend_dev_init(device(), NULL);
    struct scene *producer = doubling_on(first), *consumer = doubling_on(second);
    ggml_backend_buffer_t pinned = pinned_buffer(BYTES);
    float *values = ggml_backend_buffer_get_base(pinned);
    ggml_backend_event_t event = ggml_backend_event_new(device());
    assert_non_null(event);
    ggml_backend_event_synchronize(event); // one that was never recorded does not block

    for (int round = 0; round < ROUNDS; round++) {
        count_from(values, round);
        ggml_backend_tensor_set_async(first, producer->inputs[0].tensor, values, 0, BYTES);
        assert_int_equal(ggml_backend_graph_compute_async(first, producer->graph), GGML_STATUS_SUCCESS);
        ggml_backend_tensor_copy_async(first, second, producer->outputs[0], consumer->inputs[0].tensor);
        ggml_backend_event_record(event, first);
        ggml_backend_event_wait(second, event);
        assert_int_equal(ggml_backend_graph_compute_async(second, consumer->graph), GGML_STATUS_SUCCESS);
        ggml_backend_tensor_get_async(second, consumer->outputs[0], values, 0, BYTES);
        ggml_backend_event_record(event, second);
        ggml_backend_event_synchronize(event);
        assert_true(is_multiple_of_count(values, round, 4));
    }
    ggml_backend_event_free(event);
    scene_destroy(producer);
    scene_destroy(consumer);
    ggml_backend_free(second);
    ggml_backend_buffer_free(pinned);
}

struct worker {
    pthread_t thread;
    struct scene *scene;
    int first, right_rounds;
};

static void *work(void *argument) {
    struct worker *worker = argument;
    struct scene *scene = worker->scene;
    float values[ELEMENTS];
    for (int round = 0; round < ROUNDS; round++) {
        count_from(values, worker->first + round);
        ggml_backend_tensor_set(scene->inputs[0].tensor, values, 0, BYTES);
        const bool computed = ggml_backend_graph_compute(scene->backend, scene->graph) == GGML_STATUS_SUCCESS;
        ggml_backend_tensor_get(scene->outputs[0], values, 0, BYTES);
        worker->right_rounds += computed && is_multiple_of_count(values, worker->first + round, 2);
    }
    return NULL;
}

static void two_threads_share_a_device(void **state) {
    (void)state;
    struct worker workers[2];
    for (int i = 0; i < 2; i++) {
        workers[i] =
            (struct worker){.scene = doubling_on(ggml_backend_dev_init(device(), NULL)), .first = i * 5000};
    }
    for (int i = 0; i < 2; i++) {
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < 2; i++) {
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
    }
    for (int i = 0; i < 2; i++) {
        assert_int_equal(workers[i].right_rounds, ROUNDS);
        ggml_backend_t backend = workers[i].scene->backend;
        scene_destroy(workers[i].scene);
        ggml_backend_free(backend);
    }
}

static void memory_figures_are_sane_and_a_huge_buffer_is_refused(void **state) {
    (void)state;
    size_t free_bytes = 0, total_bytes = 0;
    ggml_backend_dev_memory(device(), &free_bytes, &total_bytes);
    assert_true(total_bytes > 0 && free_bytes <= total_bytes);
    assert_null(ggml_backend_alloc_buffer(scoria_backend(), (size_t)1 << 50));
    assert_matches_cpu(&(struct recipe){build_doubling}, EXACT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transfers_take_any_offset_and_length),
        cmocka_unit_test(transfers_may_be_larger_than_the_staging_memory),
        cmocka_unit_test(asynchronous_work_keeps_its_order),
        cmocka_unit_test(an_upload_has_taken_its_data_when_it_returns),
        cmocka_unit_test(a_download_after_a_graph_is_never_stale),
        cmocka_unit_test(an_event_orders_two_streams_and_the_host),
        cmocka_unit_test(two_threads_share_a_device),
        cmocka_unit_test(memory_figures_are_sane_and_a_huge_buffer_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
