// Each device sends its tensor to all the others, a parcel at a time, and adds up what it gets in a graph of
// its own.
#include "plugin/all_reduce.h"

#include "base/log.h"
#include "gpu/exchange.h"
#include "plugin/plugin.h"

#define PARCEL_ELEMENTS ((int64_t)(GPU_PARCEL_BYTES / sizeof(float)))
#define MOST_NODES ((size_t)2 * SETTINGS_MAX_DEVICES) // the parts, and their sums

struct rank {
    ggml_backend_t backend;
    struct gpu_device *gpu;
    ggml_backend_buffer_t inbox; // a parcel for each other rank
    struct ggml_tensor *parts[SETTINGS_MAX_DEVICES];
};

struct communicator {
    struct rank ranks[SETTINGS_MAX_DEVICES];
    size_t count;
    struct ggml_context *context; // of one parcel's graphs
};

void communicator_destroy(void *communicator) {
    struct communicator *self = communicator;
    for (size_t i = 0; i < self->count; i++) {
        ggml_backend_buffer_free(self->ranks[i].inbox);
    }
    ggml_free(self->context);
    free(self);
}

static bool add_rank(struct communicator *self, ggml_backend_t backend, size_t count, struct error *error) {
    if (!backend_is_ours(backend)) {
        return error_set(error, "%s is not Scoria's", ggml_backend_name(backend));
    }
    struct rank *rank = &self->ranks[self->count++];
    *rank = (struct rank){backend, device_of(backend->device)->gpu};
    for (const struct rank *other = self->ranks; other < rank; other++) {
        if (other->gpu == rank->gpu) {
            return error_set(error, "%s is listed twice", ggml_backend_name(backend));
        }
        if (!gpu_link(rank->gpu, other->gpu, error) || !gpu_link(other->gpu, rank->gpu, error)) {
            return false;
        }
    }
    rank->inbox = ggml_backend_alloc_buffer(backend, (count - 1) * GPU_PARCEL_BYTES);
    return rank->inbox || error_set(error, "out of device memory");
}

void *communicator_create(ggml_backend_t *backends, size_t count) {
    struct communicator *self = count > 1 && count <= SETTINGS_MAX_DEVICES ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        return NULL;
    }
    const size_t graph_bytes =
        MOST_NODES * ggml_tensor_overhead() + ggml_graph_overhead_custom(MOST_NODES, false);
    self->context = ggml_init((struct ggml_init_params){.mem_size = count * graph_bytes, .no_alloc = true});
    struct error error = {0};
    for (size_t i = 0; i < count; i++) {
        if (!add_rank(self, backends[i], count, &error)) {
            log_line(LOG_WARNING, "llama.cpp's slower all-reduce is used: %s", error.text);
            communicator_destroy(self);
            return NULL;
        }
    }
    return self;
}

// The rank's own part lies in its tensor, and the others in its inbox.
static void place_parts(struct communicator *self, size_t index, const struct ggml_tensor *tensor,
                        int64_t first, int64_t elements) {
    struct rank *rank = &self->ranks[index];
    char *inbox = ggml_backend_buffer_get_base(rank->inbox);
    for (size_t i = 0; i < self->count; i++) {
        struct ggml_tensor *part = rank->parts[i] =
            ggml_new_tensor_1d(self->context, GGML_TYPE_F32, elements);
        part->buffer = i == index ? tensor_buffer(tensor) : rank->inbox;
        part->data = i == index ? (char *)tensor->data + first * sizeof(float)
                                : inbox + (i - (i > index)) * GPU_PARCEL_BYTES;
    }
}

static struct gpu_parcel parcel_from(const struct communicator *self, size_t sender) {
    const struct ggml_tensor *own = self->ranks[sender].parts[sender];
    struct gpu_parcel parcel = {tensor_span(self->ranks[sender].gpu, own, 0), ggml_nbytes(own)};
    for (size_t i = 0; i < self->count; i++) {
        if (i != sender) {
            parcel.targets[parcel.target_count++] =
                tensor_span(self->ranks[i].gpu, self->ranks[i].parts[sender], 0);
        }
    }
    return parcel;
}

// The running sum moves into the rank's own part when its turn comes, since two addends may swap places.
static void add_parts(const struct communicator *self, size_t index) {
    const struct rank *rank = &self->ranks[index];
    struct ggml_tensor *sum = rank->parts[0];
    for (size_t i = 1; i < self->count; i++) {
        sum = i == index ? ggml_add_inplace(self->context, rank->parts[i], sum)
                         : ggml_add_inplace(self->context, sum, rank->parts[i]);
    }
    struct ggml_cgraph *graph = ggml_new_graph_custom(self->context, MOST_NODES, false);
    ggml_build_forward_expand(graph, sum);
    if (ggml_backend_graph_compute_async(rank->backend, graph) != GGML_STATUS_SUCCESS) {
        device_stop_if_failed(rank->backend->device);
    }
}

bool communicator_all_reduce(void *communicator, struct ggml_tensor **tensors) {
    struct communicator *self = communicator;
    const int64_t elements = ggml_nelements(tensors[0]);
    for (size_t i = 0; i < self->count; i++) {
        if (tensors[i]->type != GGML_TYPE_F32 || !ggml_is_contiguous(tensors[i]) ||
            ggml_nelements(tensors[i]) != elements ||
            !tensor_span(self->ranks[i].gpu, tensors[i], 0).buffer) {
            return false;
        }
    }
    // A device whose share of the weights is empty has not computed its tensor.
    for (size_t i = 0; i < self->count; i++) {
        if (!(tensors[i]->flags & GGML_TENSOR_FLAG_COMPUTE)) {
            gpu_fill(tensor_span(self->ranks[i].gpu, tensors[i], 0), 0, ggml_nbytes(tensors[i]));
        }
    }
    for (int64_t first = 0; first < elements; first += PARCEL_ELEMENTS) {
        ggml_reset(self->context);
        for (size_t i = 0; i < self->count; i++) {
            place_parts(self, i, tensors[i], first, (int64_t)min_u64(elements - first, PARCEL_ELEMENTS));
        }
        struct gpu_parcel parcels[SETTINGS_MAX_DEVICES];
        for (size_t i = 0; i < self->count; i++) {
            parcels[i] = parcel_from(self, i);
        }
        gpu_exchange(parcels, self->count);
        for (size_t i = 0; i < self->count; i++) {
            add_parts(self, i);
        }
    }
    return true;
}
