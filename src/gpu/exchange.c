// A device sends through an outbox, a ring of slots in host memory that its targets share where their drivers
// can import it. A target's queue waits for a timeline semaphore before it reads a slot.
//
// Drivers share semaphores only within one GPU, or through Linux's sync files, which signal a cancelled
// submission like any other. So a thread of the outbox waits for the sender, checks its completion marker,
// and signals them.
#include "gpu/exchange.h"

#include "gpu/queue_state.h"

#define SLOTS 16
#define RING_BYTES (SLOTS * GPU_PARCEL_BYTES)

// A device's view of the ring.
struct port {
    struct gpu_buffer *ring; // the shared memory itself, or else a copy that the thread keeps up
    VkSemaphore arrived;     // the number of the last parcel that the device may read
};

struct slot {
    uint64_t bytes;
    gpu_timeline_value written_by;
    struct reader {
        const struct port *port;
        gpu_timeline_value read_by;
    } readers[SETTINGS_MAX_DEVICES];
    size_t reader_count;
};

struct outbox {
    void *memory;
    struct port ports[SETTINGS_MAX_DEVICES]; // the sender's is the first
    size_t port_count;
    struct slot slots[SLOTS]; // parcel n, counting from 1, is in slot n % SLOTS
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; // guards the rest
    pthread_cond_t changed;
    uint64_t sent, relayed;
    bool is_closing;
};

// Held for a whole exchange, so that a slot has been given to its readers before it comes round again.
static pthread_mutex_t exchange_lock = PTHREAD_MUTEX_INITIALIZER;

static struct gpu_span slot_span(const struct port *port, uint64_t parcel) {
    return (struct gpu_span){port->ring, parcel % SLOTS * GPU_PARCEL_BYTES};
}

// Readers are let go after a failure too, once they have failed themselves.
static void relay(struct outbox *outbox, uint64_t parcel) {
    const struct slot *slot = &outbox->slots[parcel % SLOTS];
    struct gpu_device *sender = outbox->ports->ring->device;
    struct error cause = {0}, loss = {0};
    if (!gpu_wait(sender, slot->written_by) && !gpu_check(sender, &cause)) {
        error_set(&loss, "a copy from %s was lost: %s", sender->caps.name, cause.text);
    }
    const uint8_t *written = span_mapping(slot_span(outbox->ports, parcel)), *copied = written;
    for (const struct reader *reader = slot->readers; reader < slot->readers + slot->reader_count; reader++) {
        uint8_t *read = span_mapping(slot_span(reader->port, parcel));
        if (read != written && read != copied) {
            copied = memcpy(read, written, slot->bytes);
        }
    }
    for (const struct reader *reader = slot->readers; reader < slot->readers + slot->reader_count; reader++) {
        struct gpu_device *device = reader->port->ring->device;
        const VkSemaphoreSignalInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO,
                                            .semaphore = reader->port->arrived,
                                            .value = parcel};
        if (error_is_set(&loss)) {
            queue_fail(device->queue, &loss);
        }
        if (!api_succeeded(device->vk.SignalSemaphore(device->handle, &info), "signalling a copy", &cause)) {
            queue_fail(device->queue, &cause);
        }
    }
}

static void *run_relay(void *argument) {
    struct outbox *outbox = argument;
    pthread_mutex_lock(&outbox->lock);
    while (outbox->relayed < outbox->sent || !outbox->is_closing) {
        if (outbox->relayed == outbox->sent) {
            pthread_cond_wait(&outbox->changed, &outbox->lock);
            continue;
        }
        pthread_mutex_unlock(&outbox->lock);
        relay(outbox, outbox->relayed + 1);
        pthread_mutex_lock(&outbox->lock);
        outbox->relayed++;
        pthread_cond_broadcast(&outbox->changed);
    }
    pthread_mutex_unlock(&outbox->lock);
    return NULL;
}

static struct port *find_port(struct outbox *outbox, const struct gpu_device *device) {
    for (struct port *port = outbox->ports; port < outbox->ports + outbox->port_count; port++) {
        if (port->ring->device == device) {
            return port;
        }
    }
    return NULL;
}

static bool add_port(struct outbox *outbox, struct gpu_device *device, struct error *error) {
    uint8_t *memory = outbox->memory;
    struct port port = {buffer_import(device, memory + -(uintptr_t)memory % IMPORT_ALIGNMENT, RING_BYTES)};
    port.ring = port.ring ? port.ring : gpu_buffer_create(device, GPU_MEMORY_HOST, RING_BYTES, error);
    if (!port.ring || !queue_create_timeline(device, &port.arrived, error)) {
        buffer_release(port.ring);
        return false;
    }
    outbox->ports[outbox->port_count++] = port;
    return true;
}

void outbox_close(struct gpu_device *sender) {
    struct outbox *outbox = sender->outbox;
    if (!outbox) {
        return;
    }
    pthread_mutex_lock(&outbox->lock);
    outbox->is_closing = true;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
    if (outbox->has_thread) {
        pthread_join(outbox->thread, NULL);
    }
    for (struct port *port = outbox->ports; port < outbox->ports + outbox->port_count; port++) {
        struct gpu_device *device = port->ring->device;
        gpu_buffer_destroy(port->ring);
        device->vk.DestroySemaphore(device->handle, port->arrived, NULL);
    }
    pthread_cond_destroy(&outbox->changed);
    pthread_mutex_destroy(&outbox->lock);
    free(outbox->memory);
    free(outbox);
    sender->outbox = NULL;
}

static struct outbox *open_outbox(struct gpu_device *sender, struct error *error) {
    struct outbox *outbox = sender->outbox = calloc(1, sizeof *outbox);
    if (!outbox) {
        error_set(error, "out of host memory");
        return NULL;
    }
    pthread_mutex_init(&outbox->lock, NULL);
    pthread_cond_init(&outbox->changed, NULL);
    outbox->memory = malloc(RING_BYTES + IMPORT_ALIGNMENT);
    outbox->has_thread = outbox->memory && add_port(outbox, sender, error) &&
                         pthread_create(&outbox->thread, NULL, run_relay, outbox) == 0;
    if (!outbox->has_thread) {
        outbox_close(sender);
        error_set(error, "out of host memory");
        return NULL;
    }
    return outbox;
}

bool gpu_link(struct gpu_device *source, struct gpu_device *target, struct error *error) {
    pthread_mutex_lock(&exchange_lock);
    struct outbox *outbox = source->outbox ? source->outbox : open_outbox(source, error);
    const bool ok = outbox && (find_port(outbox, target) || add_port(outbox, target, error));
    pthread_mutex_unlock(&exchange_lock);
    return ok;
}

// Waits until the thread and the readers are done with the slot of the next parcel.
static struct slot *take_slot(struct outbox *outbox) {
    pthread_mutex_lock(&outbox->lock);
    while (outbox->sent - outbox->relayed == SLOTS) {
        pthread_cond_wait(&outbox->changed, &outbox->lock);
    }
    pthread_mutex_unlock(&outbox->lock);
    struct slot *slot = &outbox->slots[(outbox->sent + 1) % SLOTS];
    for (const struct reader *reader = slot->readers; reader < slot->readers + slot->reader_count; reader++) {
        queue_flush_and_wait(reader->port->ring->device->queue, reader->read_by);
    }
    return slot;
}

static void send_parcel(const struct gpu_parcel *parcel) {
    struct gpu_device *sender = parcel->source.buffer->device;
    struct outbox *outbox = sender->outbox;
    struct slot *slot = take_slot(outbox);
    gpu_copy(slot_span(outbox->ports, outbox->sent + 1), parcel->source, parcel->bytes);
    *slot = (struct slot){parcel->bytes, gpu_flush(sender), .reader_count = parcel->target_count};
    for (size_t i = 0; i < parcel->target_count; i++) {
        slot->readers[i].port = find_port(outbox, parcel->targets[i].buffer->device);
    }
    pthread_mutex_lock(&outbox->lock);
    outbox->sent++;
    pthread_cond_broadcast(&outbox->changed);
    pthread_mutex_unlock(&outbox->lock);
}

static void receive_parcel(const struct gpu_parcel *parcel) {
    struct outbox *outbox = parcel->source.buffer->device->outbox;
    for (size_t i = 0; i < parcel->target_count; i++) {
        struct reader *reader = &outbox->slots[outbox->sent % SLOTS].readers[i];
        reader->read_by = transfers_copy_after(parcel->targets[i], slot_span(reader->port, outbox->sent),
                                               parcel->bytes, reader->port->arrived, outbox->sent);
    }
}

void gpu_exchange(const struct gpu_parcel *parcels, size_t count) {
    pthread_mutex_lock(&exchange_lock);
    for (size_t i = 0; i < count; i++) {
        send_parcel(&parcels[i]);
    }
    for (size_t i = 0; i < count; i++) {
        receive_parcel(&parcels[i]);
    }
    pthread_mutex_unlock(&exchange_lock);
}
