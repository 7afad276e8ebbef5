// The built-in graphs of `scoria kernels`: each op and fusion, in each type that has kernels of its own.
#include <stdio.h>

#include "check/case.h"
#include "cli/kernel_sources.h"
#include "cli/sample_graphs.h"
#include "ggml-alloc.h"
#include "plugin/described.h"

#define PROMPT 512
#define SMALL_BATCH 4
#define SHORT_CONTEXT 256
#define LONG_CONTEXT 8192

struct listing {
    ggml_backend_t backend;
    struct kernel_list *list;
    struct error *error;
};

static PRINTF_LIKE(3) void start_graphs(const struct listing *listing, enum listed_variants variants,
                                        const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(listing->list->use, KERNEL_USE_BYTES, format, arguments);
    va_end(arguments);
    listing->list->variants = variants;
}

// A graph with a node that the device declines is left out.
static void list_case(const struct listing *listing, const struct seeded_case *c) {
    // The last node's sources must be in memory, so a node of the case's own would not be fused there.
    ggml_build_forward_expand(c->graph,
                              ggml_neg(c->context, ggml_new_tensor_1d(c->context, GGML_TYPE_F32, 1)));
    for (int i = 0; i < ggml_graph_n_nodes(c->graph); i++) {
        if (!ggml_backend_supports_op(listing->backend, ggml_graph_node(c->graph, i))) {
            return;
        }
    }
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(c->context, listing->backend);
    if (!buffer || ggml_backend_graph_compute(listing->backend, c->graph) != GGML_STATUS_SUCCESS) {
        error_set(listing->error, "cannot plan the graph of %s", listing->list->use);
    }
    ggml_backend_buffer_free(buffer);
}

// Lists the graph of one of sample_graphs.h's functions.
#define LIST(listing, function, ...)                           \
    do {                                                       \
        struct seeded_case c;                                  \
        if (case_init(&c, 0, (listing)->error)) {              \
            case_output(&c, function(c.context, __VA_ARGS__)); \
            list_case(listing, &c);                            \
        }                                                      \
        case_finish(&c);                                       \
    } while (0)

static void list_matmuls(const struct listing *listing, enum ggml_type type) {
    start_graphs(listing, VARIANTS_ALL, "matmul of a prompt");
    LIST(listing, graph_matmul, (struct sample_matmul){type, PROMPT});
    start_graphs(listing, VARIANTS_ALL, "experts of a prompt");
    LIST(listing, graph_matmul, (struct sample_matmul){type, PROMPT, .is_routed = true});
    start_graphs(listing, VARIANTS_TIMED, "matmul of a small batch");
    LIST(listing, graph_matmul, (struct sample_matmul){type, SMALL_BATCH});
    LIST(listing, graph_matmul, (struct sample_matmul){type, SMALL_BATCH, .is_exact = true});
}

static void list_blocks(const struct listing *listing, enum ggml_type type) {
    start_graphs(listing, VARIANTS_TIMED, "feed-forward block of a token");
    LIST(listing, graph_feed_forward, type, 1);
    start_graphs(listing, VARIANTS_TIMED, "experts of a token");
    LIST(listing, graph_experts, type, 1);
    start_graphs(listing, VARIANTS_TIMED, "gated projection of a token");
    LIST(listing, graph_gated_projection, type, 1);
    start_graphs(listing, VARIANTS_TIMED, "embeddings");
    LIST(listing, graph_embeddings, type, PROMPT);
}

static void list_attention(const struct listing *listing, enum listed_variants variants,
                           struct sample_attention attention) {
    static const int64_t sizes[][2] = {{1, SHORT_CONTEXT}, {1, LONG_CONTEXT}, {PROMPT, LONG_CONTEXT}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        attention.tokens = sizes[i][0];
        attention.cells = sizes[i][1];
        start_graphs(listing, variants, "%sattention %s heads=%d/%d tokens=%d cells=%d",
                     attention.sparse_cells ? "sparse " : "", ggml_type_name(attention.type),
                     (int)attention.key_width, (int)attention.value_width, (int)attention.tokens,
                     (int)attention.cells);
        LIST(listing, graph_attention, attention);
    }
}

static void list_cache_readers(const struct listing *listing, enum ggml_type type) {
    list_attention(listing, VARIANTS_ALL, (struct sample_attention){type, 128, 128, 32, 8});
    const struct sample_attention others[] = {{type, 64, 64, 64, 8},
                                              {type, 72, 72, 16, 16},
                                              {type, 80, 80, 32, 32},
                                              {type, 192, 128, 16, 16},
                                              {type, 256, 256, 16, 2},
                                              {type, 576, 512, 16, 1},
                                              {type, 512, 512, 64, 1, .sparse_cells = 640}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (others[i].key_width % ggml_blck_size(type) == 0) {
            list_attention(listing, VARIANTS_TIMED, others[i]);
        }
    }
    start_graphs(listing, VARIANTS_ALL, "indexer %s", ggml_type_name(type));
    LIST(listing, graph_indexer, type, 1);
    LIST(listing, graph_indexer, type, PROMPT);
    start_graphs(listing, VARIANTS_TIMED, "keys into a cache of %s", ggml_type_name(type));
    LIST(listing, graph_keys_into_cache, type, PROMPT);
}

// llama.cpp offers no cache in the other formats, but ggml allows one.
static void list_unusual_cache(const struct listing *listing, enum ggml_type type) {
    start_graphs(listing, VARIANTS_NONE, "a cache of %s", ggml_type_name(type));
    LIST(listing, graph_indexer, type, 1);
    LIST(listing, graph_attention, (struct sample_attention){type, 256, 256, 16, 2, 1, LONG_CONTEXT});
}

static void list_delta_nets(const struct listing *listing) {
    for (int head_size = 64; head_size <= 128; head_size *= 2) {
        for (int per_channel = 0; per_channel <= 1; per_channel++) {
            start_graphs(listing, VARIANTS_ALL, "delta net head_size=%d per_channel=%d", head_size,
                         per_channel);
            LIST(listing, graph_delta_net, head_size, per_channel, PROMPT);
        }
    }
}

// The filters are loaded in vectors only with the second number of channels.
static void list_convolutions(const struct listing *listing, enum ggml_type type) {
    for (int padding = 0; padding <= 1; padding++) {
        start_graphs(listing, VARIANTS_ALL, "convolution %s padding=%d", ggml_type_name(type), padding);
        LIST(listing, graph_image_convolution, type, 3, padding);
        LIST(listing, graph_image_convolution, type, 64, padding);
    }
}

static void list_checker_case(const struct listing *listing, struct test_case test_case) {
    struct graph_builder builder;
    if (case_build_graph(&builder, &test_case, 0, listing->error)) {
        list_case(listing, &builder.seeded);
    }
    case_finish(&builder.seeded);
}

// The checker has cases of every op and fused group, so its two simplest of each leave no kernel out.
static void list_other_ops(const struct listing *listing) {
    for (const struct sample_graph *graph = sample_graphs; graph->build; graph++) {
        start_graphs(listing, VARIANTS_TIMED, "%s", graph->name);
        LIST(listing, graph->build, 1);
        LIST(listing, graph->build, PROMPT);
    }
    for (const struct family *family = families; family->build; family++) {
        start_graphs(listing, VARIANTS_NONE, "%s", family->name);
        list_checker_case(listing, (struct test_case){family});
        list_checker_case(listing,
                          (struct test_case){family, {parameter_value_count(family->parameters) > 1}});
    }
}

bool list_built_in_kernels(ggml_backend_dev_t device, uint64_t types, struct kernel_list *list,
                           struct error *error) {
    const struct listing listing = {ggml_backend_dev_init(device, NULL), list, error};
    if (!listing.backend) {
        return error_set(error, "out of host memory");
    }
    described_device_list_into(device, list);
    for (enum ggml_type type = 0; type < TYPE_BITS; type++) {
        if (types & TYPE_BIT(type)) {
            list_matmuls(&listing, type);
            list_blocks(&listing, type);
            (CACHE_TYPES & TYPE_BIT(type) ? list_cache_readers : list_unusual_cache)(&listing, type);
        }
    }
    if (types & TYPE_BIT(GGML_TYPE_F32)) {
        list_delta_nets(&listing);
        list_convolutions(&listing, GGML_TYPE_F32);
        list_convolutions(&listing, GGML_TYPE_F16);
        list_other_ops(&listing);
    }
    ggml_backend_free(listing.backend);
    return !error_is_set(error);
}
