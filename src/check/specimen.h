// One node with all the bytes behind its tensors, in a form that can travel to another process.
#pragma once

#include "base/support.h"
#include "ggml.h"

#define SPECIMEN_RESULT GGML_MAX_SRC // the slot after the sources
#define SPECIMEN_SLOTS (GGML_MAX_SRC + 1)

// No pointer within a ggml_tensor here means anything.
struct specimen {
    struct specimen_slot {
        struct ggml_tensor tensor;
        int root; // -1 for an empty slot
        bool is_view;
    } slots[SPECIMEN_SLOTS];
    struct ggml_tensor roots[SPECIMEN_SLOTS]; // the contiguous tensors that own the bytes
    void *bytes[SPECIMEN_SLOTS];              // of each root; NULL for a result that has yet to be written
    int root_count;
    bool must_be_declined;
};

// Borrows the bytes of a node in host memory.
void specimen_init(struct specimen *specimen, const struct ggml_tensor *node);

// These fail when the other end has gone.
bool channel_send(int channel, const void *data, size_t bytes);
bool channel_receive(int channel, void *data, size_t bytes);
bool specimen_send(int channel, const struct specimen *specimen);
// A result's own bytes arrive as NaN. Call specimen_release in either case.
bool specimen_receive(int channel, struct specimen *specimen);
void specimen_release(struct specimen *specimen);
