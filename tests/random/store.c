#include "random/store.h"

#include "base/random.h"
#include "ggml-alloc.h"
#include "support/test.h"
#include "support/values.h"

#define MOST_DISTINCT_VALUES 256

struct ggml_tensor *described_tensor(struct ggml_context *context, const struct description *description) {
    const int64_t *ne = description->ne;
    return ggml_new_tensor_3d(context, description->type, ne[0], ne[1] ? ne[1] : 1, ne[2] ? ne[2] : 1);
}

static void draw_row(float *row, int64_t length, const struct description *description, uint64_t *random) {
    const int count = description->distinct_values;
    if (count == 0) {
        for (int64_t i = 0; i < length; i++) {
            row[i] = random_float(random, description->least, description->most);
        }
        return;
    }
    GGML_ASSERT(length <= count && count <= MOST_DISTINCT_VALUES);
    int left[MOST_DISTINCT_VALUES] = {0};
    for (int i = 0; i < count; i++) {
        left[i] = i;
    }
    const float step = (description->most - description->least) / (float)(count - 1);
    for (int64_t i = 0; i < length; i++) {
        const int64_t drawn = random_integer(random, i, count - 1);
        row[i] = description->least + step * (float)left[drawn];
        left[drawn] = left[i];
    }
}

void described_fill(struct ggml_tensor *tensor, const struct description *description, uint64_t seed) {
    const int64_t length = tensor->ne[0];
    float *values = calloc(ggml_nelements(tensor), sizeof *values);
    void *blocks = malloc(ggml_row_size(description->type, length));
    assert_true(values && blocks);
    for (float *row = values; row < values + ggml_nelements(tensor); row += length) {
        draw_row(row, length, description, &seed);
        if (tensor->type != description->type) {
            ggml_quantize_chunk(description->type, row, blocks, 0, 1, length, NULL);
            ggml_get_type_traits(description->type)->to_float(blocks, row, length);
        }
    }
    values_write(tensor, values);
    free(blocks);
    free(values);
}

static uint64_t key_of(const struct description *description) {
    const int64_t fields[] = {description->type,
                              description->ne[0],
                              description->ne[1],
                              description->ne[2],
                              (int64_t)(description->least * 1e6),
                              (int64_t)(description->most * 1e6),
                              description->distinct_values,
                              description->number};
    uint64_t key = 0;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        key = hash_mix(key, (uint64_t)fields[i]);
    }
    return key;
}

struct ggml_tensor *store_get(struct store *store, struct description description) {
    const uint64_t key = key_of(&description);
    for (int i = 0; i < store->count; i++) {
        if (store->keys[i] == key) {
            return store->tensors[i];
        }
    }
    assert_true(store->count < STORE_CAPACITY);
    if (!store->context) {
        store->context =
            ggml_init((struct ggml_init_params){STORE_CAPACITY * ggml_tensor_overhead(), NULL, true});
    }
    struct description held = description;
    held.type = store->dequantises && ggml_is_quantized(held.type) ? GGML_TYPE_F32 : held.type;
    struct ggml_tensor *tensor = described_tensor(store->context, &held);
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(store->context, store->backend);
    assert_non_null(buffer);
    ggml_backend_buffer_set_usage(buffer, store->usage);
    ggml_format_name(tensor, "stored %d", store->count);
    described_fill(tensor, &description, key);
    store->keys[store->count] = key;
    return store->tensors[store->count++] = tensor;
}

bool store_holds(const struct store *store, const struct ggml_tensor *tensor) {
    for (int i = 0; i < store->count; i++) {
        if (store->tensors[i] == tensor) {
            return true;
        }
    }
    return false;
}

void store_clear(struct store *store) {
    while (store->count > 0) {
        ggml_backend_buffer_free(store->tensors[--store->count]->buffer);
    }
    ggml_free(store->context);
    store->context = NULL;
}
