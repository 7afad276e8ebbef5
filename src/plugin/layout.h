// The adapter to ggml's private structs. Between the releases that Scoria knows, only buffers and buffer
// types differ, so no other file touches their fields.
#pragma once

#include "base/os.h"
#include "ggml-backend-impl.h"

// More than any of these structs has.
#define LAYOUT_MAX_WORDS 32

// In words from the start of the struct.
struct layout {
    int api_version;
    struct {
        uint8_t get_name, alloc_buffer, get_alignment, get_max_size, is_host, device;
    } type;
    struct {
        uint8_t free_buffer, get_base, memset_tensor, set_tensor, get_tensor, set_tensor_2d, get_tensor_2d,
            cpy_tensor, clear, type, context;
        uint8_t get_tensor_n; // 0 if there is none
    } buffer;
};

// The one that the running ggml has. If it has none that Scoria knows, this is NULL and the error says why.
// It may be called from any thread, and the functions below need it to have one.
const struct layout *layout_find(struct error *error);

struct buffer_type_calls {
    const char *(*get_name)(ggml_backend_buffer_type_t type);
    ggml_backend_buffer_t (*alloc_buffer)(ggml_backend_buffer_type_t type, size_t bytes);
    size_t (*get_alignment)(ggml_backend_buffer_type_t type);
    size_t (*get_max_size)(ggml_backend_buffer_type_t type);
    bool (*is_host)(ggml_backend_buffer_type_t type);
};

// Room for a buffer type, or for a buffer's interface, in any layout.
struct words {
    uintptr_t at[LAYOUT_MAX_WORDS];
};

// Returns ggml's pointer to it.
ggml_backend_buffer_type_t buffer_type_init(struct words *room, const struct buffer_type_calls *calls,
                                            ggml_backend_dev_t device);

struct buffer_calls {
    void (*free_buffer)(ggml_backend_buffer_t buffer);
    void *(*get_base)(ggml_backend_buffer_t buffer);
    void (*memset_tensor)(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, uint8_t value,
                          size_t offset, size_t bytes);
    void (*set_tensor)(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t bytes);
    void (*get_tensor)(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t bytes);
    void (*set_tensor_2d)(ggml_backend_buffer_t buffer, struct ggml_tensor *tensor, const void *data,
                          size_t offset, size_t bytes, size_t count, size_t stride, size_t data_stride);
    void (*get_tensor_2d)(ggml_backend_buffer_t buffer, const struct ggml_tensor *tensor, void *data,
                          size_t offset, size_t bytes, size_t count, size_t stride, size_t data_stride);
    void (*get_tensor_n)(ggml_backend_buffer_t buffer, const struct ggml_tensor *const *tensors,
                         void *const *data, const size_t *offsets, const size_t *bytes, size_t count);
    bool (*cpy_tensor)(ggml_backend_buffer_t buffer, const struct ggml_tensor *source,
                       struct ggml_tensor *target);
    void (*clear)(ggml_backend_buffer_t buffer, uint8_t value);
};

ggml_backend_buffer_t buffer_create(ggml_backend_buffer_type_t type, const struct buffer_calls *calls,
                                    void *context, size_t bytes);
bool buffer_has_calls(ggml_backend_buffer_t buffer, const struct buffer_calls *calls);
void *buffer_context(ggml_backend_buffer_t buffer);
// Makes another backend's buffer one of this type, which is freed so.
void buffer_adopt(ggml_backend_buffer_t buffer, ggml_backend_buffer_type_t type,
                  void (*free_buffer)(ggml_backend_buffer_t buffer));

// ggml_backend_buffer_init. It takes the interface by value, and on every ABI here the callee of such a call
// ignores words beyond those that it expects.
ggml_backend_buffer_t buffer_from_words(ggml_backend_buffer_type_t type, const struct words *calls,
                                        void *context, size_t bytes);

static inline ggml_backend_dev_t buffer_device(ggml_backend_buffer_t buffer) {
    return ggml_backend_buft_get_device(ggml_backend_buffer_get_type(buffer));
}
