#include "gpu/tables.h"

#include "gpu/internal.h"

struct table {
    const void *data;
    struct gpu_buffer *buffer;
    struct table *next;
};

static struct table *add_table(struct gpu_device *device, const void *data, uint64_t bytes,
                               struct error *error) {
    struct table *table = malloc(sizeof *table);
    if (!table) {
        error_set(error, "out of host memory");
        return NULL;
    }
    *table = (struct table){data, gpu_buffer_create(device, GPU_MEMORY_DEVICE, bytes, error), device->tables};
    if (table->buffer) {
        gpu_upload((struct gpu_span){table->buffer, 0}, data, bytes);
        gpu_finish(device);
    }
    if (!table->buffer || !gpu_check(device, error)) {
        buffer_release(table->buffer);
        free(table);
        return NULL;
    }
    device->tables = table;
    return table;
}

uint64_t gpu_table_address(struct gpu_device *device, const void *data, uint64_t bytes, struct error *error) {
    pthread_mutex_lock(&device->open_lock);
    const struct table *table = device->tables;
    while (table && table->data != data) {
        table = table->next;
    }
    table = table ? table : add_table(device, data, bytes, error);
    pthread_mutex_unlock(&device->open_lock);
    return table ? table->buffer->range.address : 0;
}

void tables_release(struct gpu_device *device) {
    while (device->tables) {
        struct table *table = device->tables;
        device->tables = table->next;
        buffer_release(table->buffer);
        free(table);
    }
}
