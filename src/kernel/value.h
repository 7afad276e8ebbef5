// A value is a tensor at one moment: a layout over a storage, as one write left it. A view is no node, just
// another layout. An in-place op, or a write through a view, makes a new value in the same storage.
#pragma once

#include "base/range.h"
#include "base/support.h"
#include "ggml.h"
#include "kernel/arguments.h"

struct gpu_buffer;
struct node;

// A node's read or write of a storage.
struct use {
    struct node *node;
    const struct value *value;
};

// The bytes of one ggml tensor and its views, or a temporary of one lowering.
struct storage {
    // Virtual until memory is assigned: no two storages then overlap. Its alignment to 256 bytes never
    // changes.
    uint64_t address;
    uint64_t bytes;
    uint64_t home;             // where ggml has put it; 0 for a temporary
    struct gpu_buffer *buffer; // that holds its home
    struct use *uses;          // the writes in the graph's order, and then the reads
    int write_count, use_count;
    bool is_input;  // it has contents before the graph runs
    bool escapes;   // something may read it after the graph: an input, an output, another split or a callback
    bool is_reused; // ggml has put a later node's result over its home
    bool is_elided; // a fusion keeps it in registers
    bool is_needed; // a fusion recomputes a node from it, so none may elide it
};

// `type`, `ne` and `nb` mean what they do in a ggml tensor.
struct value {
    enum ggml_type type;
    int64_t ne[GGML_MAX_DIMS];
    uint64_t nb[GGML_MAX_DIMS];
    struct storage *storage; // NULL if `offset` is the whole address
    uint64_t offset;
    struct node *producer; // the last node that wrote to the storage; NULL if none has
};

// A packed value. An extent of 0 counts as 1.
struct value value_packed(enum ggml_type type, const int64_t ne[GGML_MAX_DIMS], uint64_t address);

// From the first byte to the last, gaps included.
uint64_t value_bytes(const struct value *value);
bool value_is_contiguous(const struct value *value);
// Whether `value`, which may be NULL, is `count` contiguous floats, in any shape.
bool value_is_f32_array(const struct value *value, int64_t count);
// Whether rows are packed and each starts at a multiple of `bytes`. This may choose between kernels, but
// never decline: supports_op has no address.
bool value_rows_aligned(const struct value *value, uint64_t bytes);

static inline int64_t value_rows(const struct value *value) {
    return value->ne[1] * value->ne[2] * value->ne[3];
}

static inline int64_t value_elements(const struct value *value) {
    return value->ne[0] * value_rows(value);
}

static inline bool value_is_empty(const struct value *value) {
    return value_elements(value) == 0;
}

static inline bool value_is_matrix(const struct value *value) {
    return value->ne[2] == 1 && value->ne[3] == 1;
}

static inline bool value_is_vector(const struct value *value) {
    return value->ne[1] == 1 && value_is_matrix(value);
}

static inline bool value_is_scalar(const struct value *value) {
    return value->ne[0] == 1 && value_is_vector(value);
}

// The next three give zeros for NULL, an absent operand.
static inline uint64_t value_address(const struct value *value) {
    return !value ? 0 : value->storage ? value->storage->address + value->offset : value->offset;
}

static inline struct range value_range(const struct value *value) {
    return (struct range){value_address(value), value ? value_bytes(value) : 0};
}

static inline strided value_strided(const struct value *value) {
    if (!value) {
        return (strided){0};
    }
    return (strided){value_address(value), {value->nb[0], value->nb[1], value->nb[2], value->nb[3]}};
}

static inline bool same_shape(const struct value *a, const struct value *b) {
    return memcmp(a->ne, b->ne, sizeof a->ne) == 0;
}

static inline bool same_strides(const struct value *a, const struct value *b) {
    return memcmp(a->nb, b->nb, sizeof a->nb) == 0;
}

// Whether each index names the same bytes of the same storage in both.
bool values_coincide(const struct value *a, const struct value *b);

// Whether they also hold the same contents. Each use of a value has a copy of it, so never compare pointers.
static inline bool same_value(const struct value *a, const struct value *b) {
    return a && b && a->producer == b->producer && values_coincide(a, b);
}

// The layout of `layout` over the bytes at which `bytes` starts, as when looking through a reshape.
static inline struct value value_laid_over(const struct value *layout, const struct value *bytes) {
    struct value value = *layout;
    value.storage = bytes->storage;
    value.offset = bytes->offset;
    value.producer = bytes->producer;
    return value;
}

#define VALUE_TEXT_BYTES 104

// Such as "f32 4096x512". Returns `text`.
const char *value_text(const struct value *value, char text[VALUE_TEXT_BYTES]);
