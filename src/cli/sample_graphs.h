// Graphs at the sizes of real models. Each function returns its graph's result.
#pragma once

#include "ggml.h"

struct sample_matmul {
    enum ggml_type type;
    int64_t tokens;
    bool is_routed;
    bool is_exact; // asks for f32 activations, which only the portable kernels keep
};
struct ggml_tensor *graph_matmul(struct ggml_context *context, struct sample_matmul matmul);

// A feed-forward block with its norm and residual, which the GEMV takes as prologue and epilogue.
struct ggml_tensor *graph_feed_forward(struct ggml_context *context, enum ggml_type type, int64_t tokens);
// The same with a router and experts.
struct ggml_tensor *graph_experts(struct ggml_context *context, enum ggml_type type, int64_t tokens);
// A projection whose prologue has a chain of elementwise steps.
struct ggml_tensor *graph_gated_projection(struct ggml_context *context, enum ggml_type type, int64_t tokens);
struct ggml_tensor *graph_embeddings(struct ggml_context *context, enum ggml_type type, int64_t tokens);
// With their norm and rotation.
struct ggml_tensor *graph_keys_into_cache(struct ggml_context *context, enum ggml_type type, int64_t tokens);

// A kernel of 3x3, with a bias and an activation.
struct ggml_tensor *graph_image_convolution(struct ggml_context *context, enum ggml_type type, int channels,
                                            int padding);

struct sample_attention {
    enum ggml_type type;
    int64_t key_width, value_width, heads, key_heads, tokens, cells;
    int32_t sparse_cells; // the most that a token sees; 0 for dense attention
};
struct ggml_tensor *graph_attention(struct ggml_context *context, struct sample_attention attention);

struct ggml_tensor *graph_delta_net(struct ggml_context *context, int64_t head_size, bool per_channel,
                                    int64_t tokens);
struct ggml_tensor *graph_indexer(struct ggml_context *context, enum ggml_type type, int64_t tokens);

// The other ops whose kernels depend on their sizes, up to an entry without a builder.
extern const struct sample_graph {
    const char *name;
    struct ggml_tensor *(*build)(struct ggml_context *context, int64_t tokens);
} sample_graphs[];
