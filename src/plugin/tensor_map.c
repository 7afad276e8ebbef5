#include "plugin/tensor_map.h"

// A view brings its base with it.
static size_t count_mentions(const struct ggml_tensor *tensor) {
    return tensor->view_src ? 2 : 1;
}

bool tensor_map_init(struct tensor_map *map, const struct ggml_cgraph *graph) {
    size_t mentions = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        mentions += count_mentions(graph->nodes[i]);
        for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
            mentions += graph->nodes[i]->src[slot] ? count_mentions(graph->nodes[i]->src[slot]) : 0;
        }
    }
    map->slot_count = power_of_two_at_least(mentions + 1);
    map->slots = calloc(map->slot_count, sizeof *map->slots);
    return map->slots != NULL;
}

void tensor_map_finish(struct tensor_map *map) {
    free(map->slots);
}

struct tensor_entry *tensor_map_entry(struct tensor_map *map, const struct ggml_tensor *tensor) {
    for (uint64_t hash = hash_mix(0, (uintptr_t)tensor);; hash++) {
        struct tensor_entry *entry = &map->slots[hash & (map->slot_count - 1)];
        if (!entry->tensor || entry->tensor == tensor) {
            entry->tensor = tensor;
            return entry;
        }
    }
}
