#include "debug/mirror.h"

#include "runtime/fallback.h"

void *mirror_download(const struct executor *executor, const struct value *value, struct error *error) {
    void *bytes = malloc(value_bytes(value) + 1);
    if (!bytes) {
        error_set(error, "out of host memory");
    } else if (value_is_empty(value) ||
               gpu_download(bytes, executor_locate(executor, value), value_bytes(value))) {
        return bytes;
    }
    gpu_check(executor->target.device, error);
    free(bytes);
    return NULL;
}

static void *find_computed(const struct value *source, const struct mirrored_node *nodes, size_t count) {
    for (const struct mirrored_node *mirror = nodes; mirror < nodes + count; mirror++) {
        const struct value *result = mirror->original->result;
        if (mirror->original == source->producer &&
            range_contains(value_range(result), value_range(source))) {
            return (char *)mirror->node.data + (source->offset - result->offset);
        }
    }
    return NULL;
}

bool mirror_init(struct mirrored_node *mirror, const struct executor *executor, const struct node *node,
                 const struct mirrored_node *earlier, size_t earlier_count, struct error *error) {
    void *result = mirror_download(executor, node->result, error);
    *mirror =
        (struct mirrored_node){node, tensor_detach(node->tensor, result), .blocks[GGML_MAX_SRC] = result};
    bool ok = result != NULL;
    for (int slot = 0; ok && slot < GGML_MAX_SRC; slot++) {
        const struct value *source = node->sources[slot];
        if (node->tensor->src[slot] == node->tensor) {
            mirror->node.src[slot] = &mirror->node;
        } else if (source) {
            void *data = find_computed(source, earlier, earlier_count);
            mirror->blocks[slot] = data ? NULL : mirror_download(executor, source, error);
            mirror->sources[slot] =
                tensor_detach(node->tensor->src[slot], data ? data : mirror->blocks[slot]);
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
