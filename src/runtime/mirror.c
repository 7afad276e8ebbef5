#include "runtime/mirror.h"

struct gpu_span memory_map_find(const struct memory_map *map, const struct ggml_tensor *tensor) {
    const bool is_relocated = map->ring && ranges_overlap(gpu_buffer_range(map->ring), tensor_range(tensor));
    struct gpu_buffer *buffer = is_relocated ? map->ring : map->graph->buffer_of(map->device, tensor);
    return (struct gpu_span){buffer, buffer ? tensor_address(tensor) - gpu_buffer_range(buffer).address : 0};
}

void *mirror_download(const struct memory_map *map, const struct ggml_tensor *tensor, struct error *error) {
    const struct gpu_span span = memory_map_find(map, tensor);
    void *bytes = malloc(ggml_nbytes(tensor) + 1);
    if (!bytes) {
        error_set(error, "out of host memory");
    } else if (ggml_is_empty(tensor) || (span.buffer && gpu_download(bytes, span, ggml_nbytes(tensor)))) {
        return bytes;
    } else if (gpu_check(map->device, error)) {
        error_set(error, "'%s' is not in this device's memory", tensor->name);
    }
    free(bytes);
    return NULL;
}

struct ggml_tensor mirror_detach(const struct ggml_tensor *tensor, void *data) {
    struct ggml_tensor copy = *tensor;
    copy.buffer = NULL;
    copy.view_src = NULL;
    copy.extra = NULL;
    copy.data = data;
    return copy;
}

// Goes by data flow, since a result that a fusion never writes may share its address with a live tensor.
static void *find_computed(const struct ggml_tensor *source, const struct mirrored_node *nodes,
                           size_t count) {
    const struct ggml_tensor *producer = tensor_behind_views(source);
    for (const struct mirrored_node *mirror = nodes; mirror < nodes + count; mirror++) {
        if (mirror->original == producer) {
            return (char *)mirror->node.data + (tensor_address(source) - tensor_address(producer));
        }
    }
    return NULL;
}

bool mirror_init(struct mirrored_node *mirror, const struct memory_map *map, const struct ggml_tensor *node,
                 const struct mirrored_node *earlier, size_t earlier_count, struct error *error) {
    void *result = mirror_download(map, node, error);
    *mirror = (struct mirrored_node){node, mirror_detach(node, result), .blocks[GGML_MAX_SRC] = result};
    bool ok = result != NULL;
    for (int slot = 0; ok && slot < GGML_MAX_SRC; slot++) {
        const struct ggml_tensor *source = node->src[slot];
        if (source) {
            void *data = find_computed(source, earlier, earlier_count);
            mirror->blocks[slot] = data ? NULL : mirror_download(map, source, error);
            mirror->sources[slot] = mirror_detach(source, data ? data : mirror->blocks[slot]);
            mirror->node.src[slot] = &mirror->sources[slot];
            ok = mirror->sources[slot].data != NULL;
        }
    }
    return ok;
}

void mirror_finish(struct mirrored_node *mirror) {
    for (size_t i = 0; i < COUNT_OF(mirror->blocks); i++) {
        free(mirror->blocks[i]);
    }
}

void *mirror_copy_result(const struct mirrored_node *mirror, struct error *error) {
    void *bytes = malloc(ggml_nbytes(&mirror->node));
    if (!bytes) {
        error_set(error, "out of host memory");
        return NULL;
    }
    return memcpy(bytes, mirror->node.data, ggml_nbytes(&mirror->node));
}
