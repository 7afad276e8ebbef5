#include "plugin/layout.h"

#include <pthread.h>

#include "abi/release.h"
#include "base/text.h"
#include "plugin/layout_probe.h"

#define TYPE_WORD(field) WORD_OF(struct ggml_backend_buffer_type, field)
#define BUFFER_WORD(field) WORD_OF(struct ggml_backend_buffer, field)

static const struct layout layouts[] = {
    {3,
     {0, 1, 3, 4, 7, 8},
     {0, 1, 3, 4, 5, 6, 7, 8, 9, 14, 15, .get_tensor_n = 12}},    // llama.cpp v0.9.0, v1.0.0
    {3, {0, 1, 3, 4, 7, 8}, {0, 1, 3, 4, 5, 6, 7, 8, 9, 11, 12}}, // v0.7.0
    {2, {0, 1, 2, 3, 5, 6}, {0, 1, 3, 4, 5, 6, 7, 8, 9, 11, 12}}, // v0.4.0
    // That of the source that Scoria was built against.
    {GGML_BACKEND_API_VERSION,
     {TYPE_WORD(iface.get_name), TYPE_WORD(iface.alloc_buffer), TYPE_WORD(iface.get_alignment),
      TYPE_WORD(iface.get_max_size), TYPE_WORD(iface.is_host), TYPE_WORD(device)},
     {BUFFER_WORD(iface.free_buffer), BUFFER_WORD(iface.get_base), BUFFER_WORD(iface.memset_tensor),
      BUFFER_WORD(iface.set_tensor), BUFFER_WORD(iface.get_tensor), BUFFER_WORD(iface.set_tensor_2d),
      BUFFER_WORD(iface.get_tensor_2d), BUFFER_WORD(iface.cpy_tensor), BUFFER_WORD(iface.clear),
      BUFFER_WORD(buft), BUFFER_WORD(context)}},
};

static const struct layout *found;
static struct error refusal;

// ggml exports no API version, and drops a backend with another in silence. Each of its own backends has it.
// The CPU's is loaded last, so a plug-in that ggml has found beside it must open that itself.
static ggml_backend_reg_t find_other_backend(void) {
    if (ggml_backend_reg_count() > 0) {
        return ggml_backend_reg_get(0);
    }
    static const char *const names[] = {OS_LIBRARY("ggml-cpu"), OS_LIBRARY("ggml-cpu-x64")};
    char path[OS_PATH_BYTES];
    os_function *start = NULL;
    for (size_t i = 0; !start && i < COUNT_OF(names) && library_path(layouts, path); i++) {
        text_append(path_cut_name(path), sizeof path, "/%s", names[i]);
        start = library_function(library_open(path, &(struct error){0}), "ggml_backend_init");
    }
    return start ? ((ggml_backend_init_t)start)() : NULL;
}

static void find(void) {
    const char *changed = probe_shared_structs();
    ggml_backend_reg_t other = changed || release_is_pinned() ? NULL : find_other_backend();
    bool knows_api = false;
    for (const struct layout *layout = layouts; !changed && !found && layout < layouts + COUNT_OF(layouts);
         layout++) {
        if (!other || other->api_version == layout->api_version) {
            knows_api = true;
            found = probe_buffers(layout) ? layout : NULL;
        }
    }
    if (other && !knows_api) {
        error_set(&refusal, "its ggml %s has backend API %d", ggml_version(), other->api_version);
    }
    error_set(&refusal, "its ggml %s has changed %s", ggml_version(),
              changed ? changed : "the interface of buffers");
}

const struct layout *layout_find(struct error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find);
    if (!found) {
        error_set(error, "%s", refusal.text);
    }
    return found;
}

#define PLACE(words, part, call) (words)->at[found->part.call] = (uintptr_t)calls->call

ggml_backend_buffer_type_t buffer_type_init(struct words *room, const struct buffer_type_calls *calls,
                                            ggml_backend_dev_t device) {
    GGML_ASSERT(layout_find(&(struct error){0}));
    *room = (struct words){0};
    PLACE(room, type, get_name);
    PLACE(room, type, alloc_buffer);
    PLACE(room, type, get_alignment);
    PLACE(room, type, get_max_size);
    PLACE(room, type, is_host);
    room->at[found->type.device] = (uintptr_t)device;
    return (ggml_backend_buffer_type_t)room;
}

ggml_backend_buffer_t buffer_from_words(ggml_backend_buffer_type_t type, const struct words *calls,
                                        void *context, size_t bytes) {
    typedef ggml_backend_buffer_t with_words(ggml_backend_buffer_type_t, struct words, void *, size_t);
    os_function *volatile init = (os_function *)ggml_backend_buffer_init; // or the cast would be seen through
    return ((with_words *)init)(type, *calls, context, bytes);
}

ggml_backend_buffer_t buffer_create(ggml_backend_buffer_type_t type, const struct buffer_calls *calls,
                                    void *context, size_t bytes) {
    struct words words = {0};
    PLACE(&words, buffer, free_buffer);
    PLACE(&words, buffer, get_base);
    PLACE(&words, buffer, memset_tensor);
    PLACE(&words, buffer, set_tensor);
    PLACE(&words, buffer, get_tensor);
    PLACE(&words, buffer, set_tensor_2d);
    PLACE(&words, buffer, get_tensor_2d);
    PLACE(&words, buffer, cpy_tensor);
    PLACE(&words, buffer, clear);
    if (found->buffer.get_tensor_n) {
        PLACE(&words, buffer, get_tensor_n);
    }
    return buffer_from_words(type, &words, context, bytes);
}

bool buffer_has_calls(ggml_backend_buffer_t buffer, const struct buffer_calls *calls) {
    return found && ((uintptr_t *)buffer)[found->buffer.get_base] == (uintptr_t)calls->get_base;
}

void *buffer_context(ggml_backend_buffer_t buffer) {
    return ((void **)buffer)[found->buffer.context];
}

void buffer_adopt(ggml_backend_buffer_t buffer, ggml_backend_buffer_type_t type,
                  void (*free_buffer)(ggml_backend_buffer_t buffer)) {
    ((uintptr_t *)buffer)[found->buffer.type] = (uintptr_t)type;
    ((uintptr_t *)buffer)[found->buffer.free_buffer] = (uintptr_t)free_buffer;
}
