// Arithmetic, text and allocation helpers that every layer uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/platform.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_index) __attribute__((format(OS_PRINTF, format_index, (format_index) + 1)))
#define KIB ((uint64_t)1024)
#define MIB (1024 * KIB)

static inline uint64_t min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

static inline uint64_t divide_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step;
}

static inline uint64_t round_up(uint64_t value, uint64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

static inline uint64_t power_of_two_at_least(uint64_t value) {
    uint64_t power = 1;
    while (power < value) {
        power *= 2;
    }
    return power;
}

// Where the result stands for its words, `hash` is 0 or an earlier result: a plain number could cancel
// against `word`.
static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 29);
}

// Whether the first `length` bytes of `text` are the whole of `word`.
static inline bool is_word(const char *word, const char *text, size_t length) {
    return strlen(word) == length && strncmp(word, text, length) == 0;
}

// Returns `items` with room for at least `count` + 1 of them, or NULL with `items` left intact.
static inline void *array_make_room(void *items, size_t count, size_t *capacity, size_t item_bytes) {
    if (count < *capacity) {
        return items;
    }
    const size_t larger = max_u64(16, 2 * count);
    void *moved = realloc(items, larger * item_bytes);
    if (moved) {
        *capacity = larger;
    }
    return moved;
}
