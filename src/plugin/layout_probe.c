#include "plugin/layout_probe.h"

#include "abi/release.h"
#include "ggml-impl.h"

#define MOST_ARGUMENTS 8
// The upper bits of a narrow argument are undefined.
#define ANY UINTPTR_MAX
#define A(pointer) ((uintptr_t)(pointer))

static bool was_called;
static uintptr_t arguments[MOST_ARGUMENTS];

// As a pointer, a size or a flag, 1 sends no caller down another path.
static uintptr_t decoy(void) {
    return 1;
}

static uintptr_t witness(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f,
                         uintptr_t g, uintptr_t h) {
    memcpy(arguments, (uintptr_t[]){a, b, c, d, e, f, g, h}, sizeof arguments);
    was_called = true;
    return 1;
}

static struct words decoys(void) {
    struct words words;
    for (size_t i = 0; i < COUNT_OF(words.at); i++) {
        words.at[i] = A(decoy);
    }
    return words;
}

static void put(void *object, size_t word, uintptr_t value) {
    memcpy((uintptr_t *)object + word, &value, sizeof value);
}

// `expected` ends at a 0.
static bool was_called_with(const uintptr_t expected[MOST_ARGUMENTS]) {
    bool matches = was_called;
    for (size_t i = 0; i < MOST_ARGUMENTS && expected[i]; i++) {
        matches &= expected[i] == ANY || expected[i] == arguments[i];
    }
    was_called = false;
    return matches;
}

// Whether `call` reaches the callback in that word of the object, with the arguments that follow.
#define REACHES(object, word, call, ...)                               \
    (put(object, word, A(witness)), call, put(object, word, A(decoy)), \
     was_called_with((uintptr_t[MOST_ARGUMENTS]){__VA_ARGS__}))

static char data[64];

// Only its size and its buffer are looked at.
static struct ggml_tensor tensor_in(ggml_backend_buffer_t buffer) {
    return (struct ggml_tensor){GGML_TYPE_I8, buffer, {64, 1, 1, 1}, {1, 64, 64, 64}, .data = data};
}

static bool probe_type(const struct layout *layout, ggml_backend_buffer_type_t type) {
    put(type, layout->type.device, A(data));
    const bool has_device = (void *)ggml_backend_buft_get_device(type) == data;
    put(type, layout->type.device, A(decoy));
    return has_device && REACHES(type, layout->type.get_name, ggml_backend_buft_name(type), A(type)) &&
           REACHES(type, layout->type.alloc_buffer, ggml_backend_buft_alloc_buffer(type, 5), A(type), 5) &&
           REACHES(type, layout->type.get_alignment, ggml_backend_buft_get_alignment(type), A(type)) &&
           REACHES(type, layout->type.get_max_size, ggml_backend_buft_get_max_size(type), A(type)) &&
           REACHES(type, layout->type.is_host, ggml_backend_buft_is_host(type), A(type));
}

static bool probe_batched_read(size_t word, ggml_backend_buffer_t buffer) {
    typedef void read_n(const struct ggml_tensor *const *tensors, void *data, const size_t *offsets,
                        const size_t *bytes, const size_t *data_offsets, size_t count);
    read_n *read = (read_n *)release_function("ggml_backend_tensor_get_n");
    const struct ggml_tensor tensor = tensor_in(buffer), *tensors[] = {&tensor};
    const size_t offsets[] = {1}, bytes[] = {2};
    return read && REACHES(buffer, word, read(tensors, data, offsets, bytes, offsets, 1), A(buffer),
                           A(tensors), ANY, A(offsets), A(bytes), 1);
}

static bool probe_buffer(const struct layout *layout, ggml_backend_buffer_t buffer) {
    struct ggml_tensor own = tensor_in(buffer), other = own, *tensor = &own;
#define BUFFER_REACHES(name, call, ...) REACHES(buffer, layout->buffer.name, call, A(buffer), __VA_ARGS__)
    return BUFFER_REACHES(get_base, ggml_backend_buffer_get_base(buffer), 0) &&
           BUFFER_REACHES(memset_tensor, ggml_backend_tensor_memset(tensor, 9, 1, 2), A(tensor), ANY, 1, 2) &&
           BUFFER_REACHES(set_tensor, ggml_backend_tensor_set(tensor, data, 1, 2), A(tensor), A(data), 1,
                          2) &&
           BUFFER_REACHES(get_tensor, ggml_backend_tensor_get(tensor, data, 1, 2), A(tensor), A(data), 1,
                          2) &&
           BUFFER_REACHES(set_tensor_2d, ggml_backend_tensor_set_2d(tensor, data, 1, 2, 3, 4, 5), A(tensor),
                          A(data), 1, 2, 3, 4, 5) &&
           BUFFER_REACHES(get_tensor_2d, ggml_backend_tensor_get_2d(tensor, data, 1, 2, 3, 4, 5), A(tensor),
                          A(data), 1, 2, 3, 4, 5) &&
           BUFFER_REACHES(cpy_tensor, ggml_backend_buffer_copy_tensor(&other, tensor), A(&other),
                          A(tensor)) &&
           BUFFER_REACHES(clear, ggml_backend_buffer_clear(buffer, 9), 0) &&
           (!layout->buffer.get_tensor_n || probe_batched_read(layout->buffer.get_tensor_n, buffer));
}

bool probe_buffers(const struct layout *layout) {
    struct words room = decoys(), calls = decoys();
    ggml_backend_buffer_type_t type = (ggml_backend_buffer_type_t)&room;
    ggml_backend_buffer_t buffer = buffer_from_words(type, &calls, data, sizeof data);
    // The first word that is no callback lies within the buffer, whatever its size.
    const uintptr_t *words = (const uintptr_t *)buffer;
    size_t first_field = 0;
    while (words[first_field] == A(decoy)) {
        first_field++;
    }
    const bool matches = first_field == layout->buffer.type && words[first_field] == A(type) &&
                         words[layout->buffer.context] == A(data) && probe_type(layout, type) &&
                         probe_buffer(layout, buffer);
    if (matches) {
        put(buffer, layout->buffer.free_buffer, A(witness));
    }
    ggml_backend_buffer_free(buffer);
    return was_called_with((uintptr_t[MOST_ARGUMENTS]){0});
}

static bool probe_registry(void) {
    struct words room = decoys();
    ggml_backend_reg_t registry = (ggml_backend_reg_t)&room;
#define REGISTRY_REACHES(name, call, ...) \
    REACHES(registry, WORD_OF(struct ggml_backend_reg, iface.name), call, A(registry), __VA_ARGS__)
    return REGISTRY_REACHES(get_name, ggml_backend_reg_name(registry), 0) &&
           REGISTRY_REACHES(get_device_count, ggml_backend_reg_dev_count(registry), 0) &&
           REGISTRY_REACHES(get_device, ggml_backend_reg_dev_get(registry, 5), 5) &&
           REGISTRY_REACHES(get_proc_address, ggml_backend_reg_get_proc_address(registry, data), A(data));
}

#define DEVICE_REACHES(name, call, ...) \
    REACHES(device, WORD_OF(struct ggml_backend_device, iface.name), call, A(device), __VA_ARGS__)

// ggml clears the properties before it asks for them, which shows their size.
static bool probe_properties(ggml_backend_dev_t device) {
    struct words room = decoys();
    struct ggml_backend_dev_props *properties = (struct ggml_backend_dev_props *)&room;
    const size_t count = sizeof *properties / sizeof(uintptr_t);
    return DEVICE_REACHES(get_props, ggml_backend_dev_get_props(device, properties), A(properties)) &&
           !room.at[count - 1] && room.at[count];
}

static bool probe_device(void) {
    struct words room = decoys();
    ggml_backend_dev_t device = (ggml_backend_dev_t)&room;
    put(device, WORD_OF(struct ggml_backend_device, reg), A(data));
    struct ggml_backend_event event = {device, device};
    struct ggml_tensor node = tensor_in(NULL);
    size_t sizes[2];
    return (void *)ggml_backend_dev_backend_reg(device) == data && probe_properties(device) &&
           DEVICE_REACHES(get_name, ggml_backend_dev_name(device), 0) &&
           DEVICE_REACHES(get_description, ggml_backend_dev_description(device), 0) &&
           DEVICE_REACHES(get_memory, ggml_backend_dev_memory(device, sizes, sizes + 1), A(sizes),
                          A(sizes + 1)) &&
           DEVICE_REACHES(get_type, ggml_backend_dev_type(device), 0) &&
           DEVICE_REACHES(init_backend, ggml_backend_dev_init(device, data), A(data)) &&
           DEVICE_REACHES(get_buffer_type, ggml_backend_dev_buffer_type(device), 0) &&
           DEVICE_REACHES(get_host_buffer_type, ggml_backend_dev_host_buffer_type(device), 0) &&
           DEVICE_REACHES(supports_op, ggml_backend_dev_supports_op(device, &node), A(&node)) &&
           DEVICE_REACHES(supports_buft, ggml_backend_dev_supports_buft(device, (void *)data), A(data)) &&
           DEVICE_REACHES(offload_op, ggml_backend_dev_offload_op(device, &node), A(&node)) &&
           DEVICE_REACHES(event_new, ggml_backend_event_new(device), 0) &&
           DEVICE_REACHES(event_synchronize, ggml_backend_event_synchronize(&event), A(&event)) &&
           DEVICE_REACHES(event_free, ggml_backend_event_free(&event), A(&event));
}

// Only the scheduler calls graph_optimize. It is the one word between event_wait and the device.
static bool probe_backend(void) {
    struct words room = decoys(), other_room = decoys();
    ggml_backend_t backend = (ggml_backend_t)&room, other = (ggml_backend_t)&other_room;
    put(backend, WORD_OF(struct ggml_backend, device), A(data));
    struct ggml_tensor own = tensor_in(NULL), source = own, *tensor = &own;
    struct ggml_backend_event event = {0};
    struct ggml_cgraph graph = {0};
#define BACKEND_REACHES(name, call, ...) \
    REACHES(backend, WORD_OF(struct ggml_backend, iface.name), call, __VA_ARGS__)
    return (void *)ggml_backend_get_device(backend) == data &&
           BACKEND_REACHES(get_name, ggml_backend_name(backend), A(backend)) &&
           BACKEND_REACHES(set_tensor_async, ggml_backend_tensor_set_async(backend, tensor, data, 1, 2),
                           A(backend), A(tensor), A(data), 1, 2) &&
           BACKEND_REACHES(get_tensor_async, ggml_backend_tensor_get_async(backend, tensor, data, 1, 2),
                           A(backend), A(tensor), A(data), 1, 2) &&
           BACKEND_REACHES(get_tensor_2d_async,
                           ggml_backend_tensor_get_2d_async(backend, tensor, data, 1, 2, 3, 4, 5), A(backend),
                           A(tensor), A(data), 1, 2, 3, 4, 5) &&
           BACKEND_REACHES(cpy_tensor_async, ggml_backend_tensor_copy_async(other, backend, &source, tensor),
                           A(other), A(backend), A(&source), A(tensor)) &&
           BACKEND_REACHES(synchronize, ggml_backend_synchronize(backend), A(backend)) &&
           BACKEND_REACHES(graph_compute, ggml_backend_graph_compute_async(backend, &graph), A(backend),
                           A(&graph)) &&
           BACKEND_REACHES(event_record, ggml_backend_event_record(&event, backend), A(backend), A(&event)) &&
           BACKEND_REACHES(event_wait, ggml_backend_event_wait(backend, &event), A(backend), A(&event)) &&
           BACKEND_REACHES(free, ggml_backend_free(backend), A(backend));
}

// A graph's arrays follow it in memory, with the nodes first. No pointer is followed before it is seen to
// lead there.
static bool probe_graph(void) {
    _Alignas(GGML_MEM_ALIGN) char memory[8 * KIB];
    struct ggml_context *context = ggml_init((struct ggml_init_params){sizeof memory, memory});
    struct ggml_tensor *twice_used = ggml_sqr(context, ggml_new_tensor_1d(context, GGML_TYPE_F32, 1));
    struct ggml_cgraph *graph = ggml_new_graph_custom(context, 8, false);
    ggml_build_forward_expand(graph, ggml_add(context, twice_used, twice_used));
    const struct ggml_hash_set *set = &graph->visited_hash_set;
    const uintptr_t arrays[] = {A(graph->use_counts), A(set->keys), A(set->used)};
    bool matches = (void *)ggml_graph_nodes(graph) == graph + 1 && (void *)graph->nodes == graph + 1 &&
                   graph->size == 8 && graph->n_nodes == 2 && !graph->uid && set->size - 1 < 64;
    for (size_t i = 0; i < COUNT_OF(arrays); i++) {
        matches &= arrays[i] > A(graph) && arrays[i] < A(graph) + KIB;
    }
    matches = matches && ggml_node_get_use_count(graph, 0) == 2;
    ggml_free(context);
    return matches;
}

const char *probe_shared_structs(void) {
    return !probe_graph()      ? "struct ggml_cgraph"
           : !probe_registry() ? "the interface of registries"
           : !probe_device()   ? "the interface of devices"
           : !probe_backend()  ? "the interface of streams"
                               : NULL;
}
