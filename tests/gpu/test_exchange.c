// Copies and sums between logical devices on one GPU.
#include <stdatomic.h>

#include "base/random.h"
#include "gpu/exchange.h"
#include "gpu/internal.h"
#include "plugin/all_reduce.h"
#include "support/backends.h"
#include "support/rig.h"
#include "support/test.h"

#define DEVICES 3
#define LONG_ELEMENTS ((int64_t)(2 * GPU_PARCEL_BYTES / sizeof(float) + 5))

struct ring {
    struct gpu_instance *instance;
    struct device devices[DEVICES];
    ggml_backend_t backends[DEVICES];
    struct ggml_context *contexts[DEVICES];
    ggml_backend_buffer_t buffers[DEVICES];
    struct ggml_tensor *tensors[DEVICES];
    float *values[DEVICES], *read;
};

static void ring_open(struct ring *ring, int64_t elements) {
    struct rig rig;
    rig_find_device(&rig);
    struct settings settings = *gpu_device_settings(rig.device.gpu);
    settings.device_choice = DEVICES_LISTED;
    settings.listed_device_count = DEVICES;
    for (int i = 0; i < DEVICES; i++) {
        settings.listed_devices[i] = (unsigned)(rig.device.gpu - rig.instance->devices);
    }
    rig_close(&rig);
    struct gpu_device *selected[SETTINGS_MAX_DEVICES];
    ring->instance = gpu_instance_create(&settings, &(struct error){0});
    assert_int_equal(gpu_instance_select(ring->instance, selected, &(struct error){0}), DEVICES);
    for (int i = 0; i < DEVICES; i++) {
        device_init(&ring->devices[i], NULL, selected[i], i);
        ring->backends[i] = backend_create(&ring->devices[i].ggml, NULL);
        ring->contexts[i] = ggml_init((struct ggml_init_params){ggml_tensor_overhead(), .no_alloc = true});
        ring->tensors[i] = ggml_new_tensor_1d(ring->contexts[i], GGML_TYPE_F32, elements);
        ring->tensors[i]->flags = GGML_TENSOR_FLAG_COMPUTE;
        ring->buffers[i] = ggml_backend_alloc_ctx_tensors(ring->contexts[i], ring->backends[i]);
        ring->values[i] = malloc(elements * sizeof(float));
    }
    ring->read = malloc(elements * sizeof(float));
}

static void ring_close(struct ring *ring) {
    for (int i = 0; i < DEVICES; i++) {
        ggml_backend_buffer_free(ring->buffers[i]);
        ggml_free(ring->contexts[i]);
        ggml_backend_free(ring->backends[i]);
        free(ring->values[i]);
    }
    free(ring->read);
    gpu_instance_destroy(ring->instance);
}

// Magnitudes differ widely, so that another order of a sum gives other bits.
static void fill(struct ring *ring, int device, uint64_t random) {
    for (int64_t i = 0; i < ring->tensors[device]->ne[0]; i++) {
        const float size = (float)(1 << random_integer(&random, 0, 12));
        ring->values[device][i] = size * random_float(&random, -1, 1);
    }
    ggml_backend_tensor_set(ring->tensors[device], ring->values[device], 0,
                            ggml_nbytes(ring->tensors[device]));
}

static void assert_holds(struct ring *ring, int device, const float *values) {
    ggml_backend_tensor_get(ring->tensors[device], ring->read, 0, ggml_nbytes(ring->tensors[device]));
    assert_true(memcmp((const char *)ring->read, (const char *)values, ggml_nbytes(ring->tensors[device])) ==
                0);
}

static void copy(struct ring *ring, int from, int to) {
    assert_true(ring->backends[to]->iface.cpy_tensor_async(ring->backends[from], ring->backends[to],
                                                           ring->tensors[from], ring->tensors[to]));
}

// Many more parcels than an outbox has slots travel round the ring, and each source is overwritten at once.
static void copies_keep_their_order(void **state) {
    (void)state;
    struct ring ring;
    ring_open(&ring, LONG_ELEMENTS);
    fill(&ring, 0, 1);
    for (int hop = 0; hop < 8 * DEVICES; hop++) {
        copy(&ring, hop % DEVICES, (hop + 1) % DEVICES);
        ggml_backend_buffer_clear(ring.buffers[hop % DEVICES], 0xff);
    }
    assert_holds(&ring, 0, ring.values[0]);
    ring_close(&ring);
}

static PFN_vkWaitSemaphores real_wait;
static PFN_vkGetSemaphoreCounterValue real_poll;
static pthread_t caller;
static atomic_int callers_waits;

static VkResult counted_wait(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout) {
    callers_waits += pthread_equal(pthread_self(), caller) != 0;
    return real_wait(device, info, timeout);
}

static VkResult counted_poll(VkDevice device, VkSemaphore semaphore, uint64_t *value) {
    callers_waits += pthread_equal(pthread_self(), caller) != 0;
    return real_poll(device, semaphore, value);
}

static void a_copy_does_not_make_its_caller_wait(void **state) {
    (void)state;
    struct ring ring;
    ring_open(&ring, 100);
    fill(&ring, 0, 1);
    caller = pthread_self();
    for (int i = 0; i < DEVICES; i++) {
        struct device_api *vk = &ring.devices[i].gpu->vk;
        real_wait = vk->WaitSemaphores;
        real_poll = vk->GetSemaphoreCounterValue;
        vk->WaitSemaphores = counted_wait;
        vk->GetSemaphoreCounterValue = counted_poll;
    }
    copy(&ring, 0, 1);
    copy(&ring, 1, 2);
    assert_int_equal(callers_waits, 0);
    assert_holds(&ring, 2, ring.values[0]);
    assert_true(callers_waits > 0);
    ring_close(&ring);
}

static void check_sum(struct ring *ring, void *communicator, int count, int idle) {
    for (int i = 0; i < count; i++) {
        fill(ring, i, hash_mix(idle + 2, i));
        ring->tensors[i]->flags = i == idle ? 0 : GGML_TENSOR_FLAG_COMPUTE;
    }
    assert_true(communicator_all_reduce(communicator, ring->tensors));
    for (int64_t j = 0; j < ring->tensors[0]->ne[0]; j++) {
        float sum = 0;
        for (int i = 0; i < count; i++) {
            sum += i == idle ? 0 : ring->values[i][j];
        }
        ring->values[0][j] = sum;
    }
    for (int i = 0; i < count; i++) {
        assert_holds(ring, i, ring->values[0]);
    }
}

static void every_device_sums_in_the_same_order(void **state) {
    (void)state;
    for (int count = 2; count <= DEVICES; count++) {
        struct ring ring;
        ring_open(&ring, LONG_ELEMENTS);
        void *communicator = communicator_create(ring.backends, count);
        assert_non_null(communicator);
        for (int idle = -1; idle < 2; idle++) {
            check_sum(&ring, communicator, count, idle);
        }
        ring.tensors[1]->type = GGML_TYPE_I32;
        assert_false(communicator_all_reduce(communicator, ring.tensors));
        communicator_destroy(communicator);
        assert_null(communicator_create((ggml_backend_t[]){ring.backends[0], cpu_backend()}, 2));
        ring_close(&ring);
    }
}

static VkResult never_set(VkDevice device, VkEvent event) {
    (void)device, (void)event;
    return VK_EVENT_RESET;
}

static void read_second(void *argument) {
    struct ring *ring = argument;
    ggml_backend_tensor_get(ring->tensors[1], ring->read, 0, ggml_nbytes(ring->tensors[1]));
}

// The sender's submission loses its completion marker, and only the receiver is asked for data.
static void a_lost_copy_fails_its_receiver(void **state) {
    (void)state;
    struct ring ring;
    ring_open(&ring, 100);
    fill(&ring, 0, 1);
    ring.devices[0].gpu->vk.GetEventStatus = never_set;
    copy(&ring, 0, 1);
    assert_stops(read_second, &ring, "was lost: submission");
    ring_close(&ring);
}

int main(void) {
    // That layer crashes when one thread signals a semaphore while another submits.
    setenv("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "false", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_keep_their_order),
        cmocka_unit_test(a_copy_does_not_make_its_caller_wait),
        cmocka_unit_test(every_device_sums_in_the_same_order),
        cmocka_unit_test(a_lost_copy_fails_its_receiver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
