// Seeded tensors that outlive a graph, as a model's weights and caches do. Each is made on first use.
#pragma once

#include "ggml-backend.h"

// Equal descriptions give equal contents on every backend.
struct description {
    enum ggml_type type;
    int64_t ne[3]; // a 0 counts as 1
    float least, most;
    // Each row is a shuffle of values evenly spaced from `least` to `most`, cut to the row's length.
    // With 0 the values are uniform.
    int distinct_values;
    int number; // tells tensors apart that are otherwise alike
};

#define STORE_CAPACITY 128

struct store {
    ggml_backend_t backend;
    enum ggml_backend_buffer_usage usage;
    // Quantised weights are held as the f32 that they stand for, so that the CPU does not round activations.
    bool dequantises;
    struct ggml_context *context;
    struct ggml_tensor *tensors[STORE_CAPACITY];
    uint64_t keys[STORE_CAPACITY];
    int count;
};

struct ggml_tensor *store_get(struct store *store, struct description description);
bool store_holds(const struct store *store, const struct ggml_tensor *tensor);
// Frees every tensor. The store can be used again.
void store_clear(struct store *store);

struct ggml_tensor *described_tensor(struct ggml_context *context, const struct description *description);
void described_fill(struct ggml_tensor *tensor, const struct description *description, uint64_t seed);
