#include "kernel/value.h"

#include <inttypes.h>
#include <stdio.h>

struct value value_packed(enum ggml_type type, const int64_t ne[GGML_MAX_DIMS], uint64_t address) {
    struct value value = {.type = type, .ne = {ne[0]}, .nb = {ggml_type_size(type)}, .offset = address};
    uint64_t bytes = ggml_row_size(type, ne[0]);
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        value.ne[dim] = ne[dim] ? ne[dim] : 1;
        value.nb[dim] = bytes;
        bytes *= (uint64_t)value.ne[dim];
    }
    return value;
}

// Planning asks these two of every value many times over, and most values are f32.
static uint64_t block_elements(enum ggml_type type) {
    return type == GGML_TYPE_F32 ? 1 : (uint64_t)ggml_blck_size(type);
}

static uint64_t block_bytes(enum ggml_type type) {
    return type == GGML_TYPE_F32 ? sizeof(float) : ggml_type_size(type);
}

uint64_t value_bytes(const struct value *value) {
    if (value_is_empty(value)) {
        return 0;
    }
    const uint64_t block = block_elements(value->type), columns = (uint64_t)value->ne[0];
    uint64_t bytes =
        block == 1 ? block_bytes(value->type) + (columns - 1) * value->nb[0] : columns * value->nb[0] / block;
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        bytes += (uint64_t)(value->ne[dim] - 1) * value->nb[dim];
    }
    return bytes;
}

bool value_is_contiguous(const struct value *value) {
    const uint64_t block = block_elements(value->type);
    uint64_t packed_stride = block_bytes(value->type);
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const uint64_t extent =
            dim == 0 && block > 1 ? (uint64_t)value->ne[0] / block : (uint64_t)value->ne[dim];
        if (extent != 1 && value->nb[dim] != packed_stride) {
            return false;
        }
        packed_stride *= extent;
    }
    return true;
}

bool value_is_f32_array(const struct value *value, int64_t count) {
    return value && value->type == GGML_TYPE_F32 && value_is_contiguous(value) &&
           value_elements(value) == count;
}

bool value_rows_aligned(const struct value *value, uint64_t bytes) {
    uint64_t offsets = value_address(value);
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        offsets |= value->ne[dim] > 1 ? value->nb[dim] : 0;
    }
    return value->nb[0] == ggml_type_size(value->type) && offsets % bytes == 0;
}

bool values_coincide(const struct value *a, const struct value *b) {
    bool coincide = a->storage == b->storage && a->offset == b->offset && a->type == b->type;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        coincide &= a->ne[dim] == b->ne[dim] && (a->ne[dim] == 1 || a->nb[dim] == b->nb[dim]);
    }
    return coincide;
}

const char *value_text(const struct value *value, char text[VALUE_TEXT_BYTES]) {
    int dims = GGML_MAX_DIMS;
    while (dims > 1 && value->ne[dims - 1] <= 1) {
        dims--;
    }
    int used = snprintf(text, VALUE_TEXT_BYTES, "%s ", ggml_type_name(value->type));
    for (int dim = 0; dim < dims; dim++) {
        used += snprintf(text + used, VALUE_TEXT_BYTES - used, "%s%" PRId64, dim ? "x" : "", value->ne[dim]);
    }
    return text;
}
