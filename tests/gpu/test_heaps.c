// The choice of memory, on layouts that this machine may not have. They are modelled on drivers' layouts, and
// were not recorded from any.
#include "gpu/heaps.h"
#include "support/test.h"

#define GIB (1024 * MIB)
#define LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define MAPPED (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
#define CACHED VK_MEMORY_PROPERTY_HOST_CACHED_BIT
#define LOCAL_HEAP VK_MEMORY_HEAP_DEVICE_LOCAL_BIT

struct machine {
    enum gpu_kind kind;
    VkPhysicalDeviceMemoryProperties memory;
};

// Its last heap is a small window on the first.
static const struct machine card_with_window = {
    GPU_DISCRETE,
    {.memoryTypeCount = 5,
     .memoryTypes = {{0, 1}, {LOCAL | MAPPED, 2}, {LOCAL, 0}, {MAPPED, 1}, {MAPPED | CACHED, 1}},
     .memoryHeapCount = 3,
     .memoryHeaps = {{8 * GIB, LOCAL_HEAP}, {32 * GIB}, {256 * MIB, LOCAL_HEAP}}}};

static const struct machine card_with_resizable_bar = {
    GPU_DISCRETE,
    {.memoryTypeCount = 5,
     .memoryTypes = {{LOCAL | MAPPED, 1},
                     {LOCAL | VK_MEMORY_PROPERTY_DEVICE_UNCACHED_BIT_AMD, 1},
                     {LOCAL, 1},
                     {MAPPED | CACHED, 0},
                     {LOCAL | VK_MEMORY_PROPERTY_PROTECTED_BIT, 1}},
     .memoryHeapCount = 2,
     .memoryHeaps = {{32 * GIB}, {24 * GIB, LOCAL_HEAP}}}};

// The firmware sets a little of the RAM aside, and that is the local heap.
static const struct machine apu = {
    GPU_INTEGRATED,
    {.memoryTypeCount = 4,
     .memoryTypes = {{LOCAL, 1}, {MAPPED, 0}, {LOCAL | MAPPED, 1}, {MAPPED | CACHED, 0}},
     .memoryHeapCount = 2,
     .memoryHeaps = {{30 * GIB}, {2 * GIB, LOCAL_HEAP}}}};

static const struct machine one_type = {GPU_SOFTWARE,
                                        {.memoryTypeCount = 1,
                                         .memoryTypes = {{LOCAL | MAPPED | CACHED, 0}},
                                         .memoryHeapCount = 1,
                                         .memoryHeaps = {{16 * GIB, LOCAL_HEAP}}}};

// `expected` has a digit for each type, best first.
static void assert_ranking(const struct machine *machine, enum gpu_memory_role role, uint32_t allowed_types,
                           const char *expected) {
    uint32_t types[VK_MAX_MEMORY_TYPES];
    char digits[VK_MAX_MEMORY_TYPES + 1] = "";
    const uint32_t count = heaps_rank_types(&machine->memory, machine->kind, role, allowed_types, types);
    for (uint32_t i = 0; i < count; i++) {
        digits[i] = (char)('0' + types[i]);
    }
    assert_string_equal(digits, expected);
}

static void a_card_keeps_tensors_in_its_main_pool(void **state) {
    (void)state;
    assert_ranking(&card_with_window, GPU_MEMORY_DEVICE, UINT32_MAX, "2");
    assert_ranking(&card_with_resizable_bar, GPU_MEMORY_DEVICE, UINT32_MAX, "20");
}

static void unified_memory_spills_out_of_the_local_heap(void **state) {
    (void)state;
    assert_ranking(&apu, GPU_MEMORY_DEVICE, UINT32_MAX, "0213");
    assert_ranking(&one_type, GPU_MEMORY_DEVICE, UINT32_MAX, "0");
}

static void pinned_memory_is_mapped_and_cached_if_it_can_be(void **state) {
    (void)state;
    assert_ranking(&card_with_window, GPU_MEMORY_HOST, UINT32_MAX, "431");
    assert_ranking(&card_with_resizable_bar, GPU_MEMORY_HOST, UINT32_MAX, "30");
    assert_ranking(&apu, GPU_MEMORY_HOST, UINT32_MAX, "312");
    assert_ranking(&one_type, GPU_MEMORY_HOST, UINT32_MAX, "0");
}

static void only_allowed_types_are_ranked(void **state) {
    (void)state;
    assert_ranking(&card_with_resizable_bar, GPU_MEMORY_DEVICE, ~(1U << 2), "0");
    assert_ranking(&card_with_window, GPU_MEMORY_DEVICE, ~(1U << 2), "");
}

static void assert_memory(const struct machine *machine, const uint64_t available[VK_MAX_MEMORY_HEAPS],
                          uint64_t expected_free, uint64_t expected_total) {
    uint64_t free_bytes = 1, total_bytes = 1;
    heaps_measure(&machine->memory, machine->kind, available, &free_bytes, &total_bytes);
    assert_int_equal(free_bytes, expected_free);
    assert_int_equal(total_bytes, expected_total);
}

static void each_usable_heap_counts_once(void **state) {
    (void)state;
    const uint64_t available[VK_MAX_MEMORY_HEAPS] = {5 * GIB, GIB, 100 * MIB};
    assert_memory(&card_with_window, available, 5 * GIB, 8 * GIB);
    assert_memory(&card_with_resizable_bar, available, GIB, 24 * GIB);
    assert_memory(&apu, available, 6 * GIB, 32 * GIB);
}

static void free_memory_never_passes_the_total(void **state) {
    (void)state;
    const uint64_t available[VK_MAX_MEMORY_HEAPS] = {UINT64_MAX, 3 * GIB};
    assert_memory(&card_with_window, available, 8 * GIB, 8 * GIB);
    assert_memory(&apu, available, 32 * GIB, 32 * GIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_card_keeps_tensors_in_its_main_pool),
        cmocka_unit_test(unified_memory_spills_out_of_the_local_heap),
        cmocka_unit_test(pinned_memory_is_mapped_and_cached_if_it_can_be),
        cmocka_unit_test(only_allowed_types_are_ranked),
        cmocka_unit_test(each_usable_heap_counts_once),
        cmocka_unit_test(free_memory_never_passes_the_total),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
