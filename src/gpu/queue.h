// A device's one queue. Transfers and programs take effect in the order of their calls, from any thread.
// Small transfers are gathered and travel with the next submission.
// The first failure is latched: from then on nothing is submitted and every wait returns false.
#pragma once

#include "gpu/buffer.h"

// A place in a buffer.
struct gpu_span {
    struct gpu_buffer *buffer;
    uint64_t offset;
};

// Names everything queued up to some moment.
typedef uint64_t gpu_timeline_value;

// `data` may be reused as soon as this returns.
void gpu_upload(struct gpu_span target, const void *data, uint64_t bytes);
// Waits for the data. On failure `data` holds nothing of use.
bool gpu_download(void *data, struct gpu_span source, uint64_t bytes);

// `count` rows in a buffer, and as many in the caller's memory.
struct gpu_rows {
    struct gpu_span span;
    uint64_t bytes, count, stride; // of a row; the stride is the buffer's
    void *data;
    uint64_t data_stride;
};

void gpu_upload_rows(const struct gpu_rows *rows);
// At least one set of rows, all of one device. They share a wait for every 8 MiB.
bool gpu_download_rows(const struct gpu_rows *rows, size_t count);
// If downloads through this call advance evenly, with no other work between them, the next ones are fetched
// too.
bool gpu_download_ahead(const struct gpu_rows *rows);

// Both buffers belong to one device.
void gpu_copy(struct gpu_span target, struct gpu_span source, uint64_t bytes);
void gpu_fill(struct gpu_span target, uint8_t value, uint64_t bytes);

gpu_timeline_value gpu_flush(struct gpu_device *device);
bool gpu_wait(struct gpu_device *device, gpu_timeline_value timeline_value);
bool gpu_finish(struct gpu_device *device);
// The same as far as anyone can tell, but uploads alone are left to travel with the next submission.
bool gpu_settle(struct gpu_device *device);

// Returns false and gives the cause if the queue has failed.
bool gpu_check(struct gpu_device *device, struct error *error);
// Latches a failure of a layer above, after which the device's memory does not hold what its user expects.
void gpu_fail(struct gpu_device *device, const struct error *cause);

// Where a kernel reports an index that is out of range, as four words: 1, the index, its bound and 0. The
// next wait latches that as a failure.
uint64_t gpu_index_report_address(const struct gpu_device *device);
