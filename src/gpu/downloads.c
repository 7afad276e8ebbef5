// Downloads. As many as fit in a batch's staging memory share one wait.
#include <string.h>

#include "gpu/queue_state.h"

// Walks over the bytes of some rows, in order.
struct cursor {
    const struct gpu_rows *rows, *end;
    uint64_t row, done;
};

struct piece {
    struct gpu_span source;
    uint8_t *data;
    uint64_t bytes;
};

static bool has_bytes(struct cursor *cursor) {
    while (cursor->rows < cursor->end && (cursor->row == cursor->rows->count || cursor->rows->bytes == 0)) {
        cursor->rows++;
        cursor->row = 0;
    }
    return cursor->rows < cursor->end;
}

static struct piece take_piece(struct cursor *cursor, uint64_t most_bytes) {
    const struct gpu_rows *rows = cursor->rows;
    const struct piece piece = {
        {rows->span.buffer, rows->span.offset + cursor->row * rows->stride + cursor->done},
        (uint8_t *)rows->data + cursor->row * rows->data_stride + cursor->done,
        min_u64(rows->bytes - cursor->done, most_bytes)};
    cursor->done = (cursor->done + piece.bytes) % rows->bytes;
    cursor->row += cursor->done == 0;
    return piece;
}

static bool fetch(struct queue *queue, struct regions *regions) {
    regions_record(regions);
    return gpu_finish(queue->device);
}

static void download_batch(struct queue *queue, struct cursor *cursor) {
    struct cursor planned = *cursor;
    uint64_t bytes = 0;
    for (size_t i = 0; i < MAX_BATCH_REGIONS && bytes < STAGING_BYTES && has_bytes(&planned); i++) {
        bytes += take_piece(&planned, STAGING_BYTES - bytes).bytes;
    }
    struct regions regions;
    if (!regions_begin(&regions, queue, bytes, false)) {
        return;
    }
    planned = *cursor;
    for (uint64_t done = 0; done < bytes && has_bytes(&planned);) {
        const struct piece piece = take_piece(&planned, bytes - done);
        regions_add(&regions, piece.source, piece.bytes);
        done += piece.bytes;
    }
    fetch(queue, &regions);
    for (uint64_t done = 0; done < bytes && has_bytes(cursor);) {
        const struct piece piece = take_piece(cursor, bytes - done);
        copier_copy(queue->copier, piece.data, regions.staged + done, piece.bytes);
        done += piece.bytes;
    }
}

bool gpu_download_rows(const struct gpu_rows *rows, size_t count) {
    struct queue *queue = rows->span.buffer->device->queue;
    struct cursor cursor = {rows, rows + count};
    pthread_mutex_lock(&queue->lock);
    const bool is_read_back =
        count == 1 && rows->count == 1 && readbacks_take(queue, rows->data, rows->span, rows->bytes);
    while (!is_read_back && !queue->failed && has_bytes(&cursor)) {
        download_batch(queue, &cursor);
    }
    pthread_mutex_unlock(&queue->lock);
    return !queue->failed;
}

bool gpu_download(void *data, struct gpu_span source, uint64_t bytes) {
    return gpu_download_rows(&(struct gpu_rows){source, bytes, 1, .data = data}, 1);
}

// Returns the staged bytes of the read, or NULL if it is of no series.
static const uint8_t *read_series(struct queue *queue, struct gpu_buffer *buffer, struct range read) {
    struct series *series = &queue->series;
    if (series->buffer != buffer || series->as_of != queue->submitted || queue->gathering ||
        series->buffers_released != queue->device->buffers_released) {
        *series = (struct series){buffer, .buffers_released = queue->device->buffers_released};
    }
    struct read_ahead *ahead = &series->ahead;
    uint64_t offset = 0;
    if (read_ahead_find(ahead, read, &offset)) {
        return series->staged + offset;
    }
    struct regions regions;
    if (!read_ahead_guess(ahead, read, buffer->range.bytes, STAGING_BYTES) ||
        !regions_begin(&regions, queue, ahead->cycles * ahead->cycle_bytes, false)) {
        ahead->cycles = 0;
        return NULL;
    }
    for (uint64_t cycle = 0; cycle < ahead->cycles; cycle++) {
        for (const struct range *next = ahead->cycle; next < ahead->cycle + ahead->cycle_reads; next++) {
            regions_add(&regions, (struct gpu_span){buffer, next->address + cycle * ahead->stride},
                        next->bytes);
        }
    }
    fetch(queue, &regions);
    return series->staged = regions.staged;
}

bool gpu_download_ahead(const struct gpu_rows *rows) {
    struct queue *queue = rows->span.buffer->device->queue;
    const struct range read = {rows->span.offset, rows->count * rows->bytes};
    if (read.bytes == 0 || (rows->count > 1 && rows->stride != rows->bytes)) {
        return gpu_download_rows(rows, 1);
    }
    pthread_mutex_lock(&queue->lock);
    const uint8_t *staged = read_series(queue, rows->span.buffer, read);
    for (uint64_t row = 0; staged && row < rows->count; row++) {
        memcpy((uint8_t *)rows->data + row * rows->data_stride, staged + row * rows->bytes, rows->bytes);
    }
    if (!staged) {
        gpu_download_rows(rows, 1);
    }
    queue->series.as_of = queue->submitted;
    pthread_mutex_unlock(&queue->lock);
    return !queue->failed;
}
