// The hash table in which a selector keeps what it knows of kernels and rankings.
#include "select/internal.h"

#define FIRST_TABLE_SIZE 256

static struct entry *slot_of(struct entry *entries, size_t capacity, uint64_t id) {
    size_t slot = id % capacity;
    while (entries[slot].id && entries[slot].id != id) {
        slot = (slot + 1) % capacity;
    }
    return &entries[slot];
}

struct entry *entry_find(const struct stream_selector *selector, uint64_t id) {
    return slot_of(selector->entries, selector->entry_capacity, id);
}

bool entries_grow(struct stream_selector *selector) {
    const size_t capacity = max_u64(FIRST_TABLE_SIZE, 2 * selector->entry_capacity);
    struct entry *entries = calloc(capacity, sizeof *entries);
    if (!entries) {
        return false;
    }
    for (size_t i = 0; i < selector->entry_capacity; i++) {
        if (selector->entries[i].id) {
            *slot_of(entries, capacity, selector->entries[i].id) = selector->entries[i];
        }
    }
    free(selector->entries);
    selector->entries = entries;
    selector->entry_capacity = capacity;
    return true;
}

struct entry *entry_find_or_add(struct stream_selector *selector, uint64_t id, struct error *error) {
    if (!entry_find(selector, id)->id) {
        if (2 * selector->entry_count >= selector->entry_capacity && !entries_grow(selector)) {
            error_set(error, "out of host memory");
            return NULL;
        }
        selector->entry_count++;
        entry_find(selector, id)->id = id;
    }
    return entry_find(selector, id);
}
