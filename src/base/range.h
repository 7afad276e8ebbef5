// A run of bytes in a device's address space. The zero value is empty and overlaps nothing.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct range {
    uint64_t address;
    uint64_t bytes;
};

static inline bool ranges_overlap(struct range a, struct range b) {
    return a.bytes && b.bytes && a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

static inline bool range_contains(struct range outer, struct range inner) {
    return outer.address <= inner.address && inner.address + inner.bytes <= outer.address + outer.bytes;
}

static inline bool ranges_equal(struct range a, struct range b) {
    return a.address == b.address && a.bytes == b.bytes;
}
