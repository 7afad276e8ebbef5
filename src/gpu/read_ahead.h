// Guesses the downloads that will follow from those that have come. llama.cpp saves a slot to a file with one
// blocking read for each layer or, where V is transposed, for each row of each layer. Their offsets advance
// evenly, in cycles of one read for each range of cells. No Vulkan calls.
#pragma once

#include "base/range.h"
#include "base/support.h"

#define READ_AHEAD_HISTORY 64

// The zero value has seen no read. Ranges are offsets into one buffer.
struct read_ahead {
    struct range history[READ_AHEAD_HISTORY]; // a ring
    size_t seen;

    // What has been fetched: `cycles` times the cycle's reads, packed, each time `stride` bytes further on.
    struct range cycle[READ_AHEAD_HISTORY];
    size_t cycle_reads;
    uint64_t cycle_bytes, cycles, stride;
    uint64_t hits;
};

// Whether the read has been fetched, and where it lies in the packed bytes.
bool read_ahead_find(struct read_ahead *ahead, struct range read, uint64_t *offset);
// For a read that was not found: replaces what has been fetched by a new guess, which starts with that read
// and takes at most `room` bytes. Returns false if there is none.
bool read_ahead_guess(struct read_ahead *ahead, struct range read, uint64_t buffer_bytes, uint64_t room);
