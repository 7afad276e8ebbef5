#include "plugin/preparation.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "ggml-impl.h"
#include "plugin/import.h"
#include "plugin/plugin.h"
#include "runtime/prepare.h"
#include "select/tuning_cache.h"

// The sizes of a small batch differ in their kernels. Above that, both ends of each range that shares a
// ranking are prepared.
static const int64_t token_counts[] = {1,  2,  3,   4,   5,   6,   7,   8,    9,    16,   17,   32,  33,
                                       64, 65, 128, 129, 256, 257, 512, 1024, 1536, 2048, 3072, 4096};
// Attention takes other kernels once it has to split the cells. The depths in between are for its short
// kernel, which is the same for all batches above one token.
static const struct {
    int64_t cells, most_tokens;
} depths[] = {{256, INT64_MAX}, {1024, INT64_MAX}, {4096, 2}, {8192, 2}, {16384, 2}, {INT64_MAX, INT64_MAX}};

// llama.cpp's limit. Its smaller graph has a token for each sequence. Two larger graphs are an encoder's
// warm-up and its first picture, which should not wait for every other size.
#define MOST_SEQUENCES 256

struct topology {
    uint64_t hash;
    struct sized_graph smallest; // its tensors are gone
    int64_t prepared_tokens;     // every size up to this is prepared
};

// It leaves out the tensors' addresses, so that like layers in splits of their own are prepared once.
static uint64_t hash_topology(const struct ggml_cgraph *split) {
    uint64_t hash = 0;
    for (int i = 0; i < split->n_nodes; i++) {
        const struct ggml_tensor *node = split->nodes[i], *first = node->src[0];
        hash = hash_mix(hash_mix(hash, node->op), first ? first->type : GGML_TYPE_COUNT);
        hash = first && first->data && !first->view_src ? hash_mix(hash, ggml_nbytes(first)) : hash;
    }
    return hash;
}

static void sized_graph_finish(struct sized_graph *sized) {
    graph_finish(&sized->graph);
    free(sized->positions);
    *sized = (struct sized_graph){0};
}

// Call sized_graph_finish in either case.
static bool import_sized(struct sized_graph *sized, const struct ggml_cgraph *split, struct error *error) {
    *sized =
        (struct sized_graph){.positions = malloc(((size_t)split->n_nodes + 1) * sizeof *sized->positions)};
    if (!sized->positions || !graph_import(&sized->graph, split, NULL, error)) {
        return error_set(error, "out of host memory");
    }
    for (int i = 0, count = 0; i < split->n_nodes; i++) {
        sized->positions[count] = i;
        count += tensor_runs(split->nodes[i]);
    }
    sized->tokens = graph_count_tokens(&sized->graph);
    return true;
}

// NULL when out of memory.
static struct topology *find_or_add(struct preparation *preparation, uint64_t hash) {
    for (size_t i = 0; i < preparation->count; i++) {
        if (preparation->topologies[i].hash == hash) {
            return &preparation->topologies[i];
        }
    }
    struct topology *topologies = array_make_room(preparation->topologies, preparation->count,
                                                  &preparation->capacity, sizeof *topologies);
    if (!topologies) {
        return NULL;
    }
    preparation->topologies = topologies;
    topologies[preparation->count] = (struct topology){hash};
    return &topologies[preparation->count++];
}

// llama.cpp's programs hide ggml's log below the level of errors, so this goes straight to standard error.
static void announce(const struct gpu_caps *caps) {
    static atomic_bool has_announced;
    if (!atomic_exchange(&has_announced, true)) {
        (void)fprintf(stderr, "scoria: preparing this model's kernels for %s; later starts are quicker\n",
                      caps->name);
    }
}

static bool has_attention(const struct graph *graph) {
    bool found = false;
    for (int i = 0; i < graph->node_count; i++) {
        found |= graph->nodes[i].op == OP_FLASH_ATTN_EXT;
    }
    return found;
}

// The sizes above `least` and up to `most`.
static bool prepare_sizes(struct executor *executor, const struct sized_graph *base,
                          const struct sized_graph *other, int64_t least, int64_t most, struct error *error) {
    struct graph graphs[(COUNT_OF(token_counts) + 1) * COUNT_OF(depths)];
    const size_t depth_count = has_attention(&base->graph) ? COUNT_OF(depths) : 1;
    size_t count = 0;
    bool ok = true;
    for (size_t i = 0; i <= COUNT_OF(token_counts); i++) {
        const int64_t tokens = i < COUNT_OF(token_counts) && token_counts[i] < most ? token_counts[i] : most;
        for (size_t depth = 0; ok && tokens > least && depth < depth_count; depth++) {
            ok = tokens > depths[depth].most_tokens ||
                 graph_resize(&graphs[count++], base, other, tokens, depths[depth].cells) ||
                 error_set(error, "out of host memory");
        }
        least = tokens > least ? tokens : least;
    }
    ok = ok && prepare_graphs(executor, graphs, count, announce, error);
    while (count > 0) {
        graph_finish(&graphs[--count]);
    }
    return ok;
}

// A device keeps its pipelines, so a later context of the same model finds them ready.
static bool is_first_on_device(const struct target *target, uint64_t hash, int64_t tokens) {
    char key[TUNING_KEY_BYTES];
    (void)snprintf(key, sizeof key, "prepared:%p:%" PRIx64 ":%" PRId64, (void *)target->device, hash, tokens);
    const bool is_first = !tuning_cache_find(target->caps, key, (char[TUNING_VALUE_BYTES]){0});
    tuning_cache_remember(target->caps, key, "");
    return is_first;
}

static bool add_sized(struct topology *topology, struct executor *executor, struct sized_graph *sized,
                      struct error *error) {
    struct sized_graph *known = &topology->smallest;
    const int64_t most = sized->tokens > known->tokens ? sized->tokens : known->tokens;
    bool ok = true;
    if (known->tokens && known->tokens != sized->tokens &&
        (known->tokens <= MOST_SEQUENCES || sized->tokens <= MOST_SEQUENCES) &&
        most > topology->prepared_tokens) {
        ok = !is_first_on_device(&executor->target, topology->hash, most) ||
             prepare_sizes(executor, sized, known, topology->prepared_tokens, most, error);
        topology->prepared_tokens = most;
    }
    if (!known->tokens || sized->tokens < known->tokens) {
        const struct sized_graph replaced = *known;
        *known = *sized;
        *sized = replaced;
    }
    return ok;
}

void preparation_add(struct preparation *preparation, struct executor *executor,
                     const struct ggml_cgraph *split) {
    struct sized_graph sized;
    struct error error = {0};
    if (import_sized(&sized, split, &error) && sized.tokens) {
        struct topology *topology = find_or_add(preparation, hash_topology(split));
        if (topology) {
            add_sized(topology, executor, &sized, &error);
        }
    }
    if (error_is_set(&error)) {
        log_line(LOG_DEBUG, "a graph could not be prepared: %s", error.text);
    }
    sized_graph_finish(&sized);
}

void preparation_clear(struct preparation *preparation) {
    for (size_t i = 0; i < preparation->count; i++) {
        sized_graph_finish(&preparation->topologies[i].smallest);
    }
    free(preparation->topologies);
    *preparation = (struct preparation){0};
}
