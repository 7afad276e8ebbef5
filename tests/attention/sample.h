// One attention node on Scoria, with seeded operands.
#pragma once

#include "support/scene.h"

enum mask_kind {
    MASK_HOLES,   // random biases; dead cells, dead blocks, and token 2 sees nothing
    MASK_RISING,  // later cells score far higher, so a row's largest score keeps moving
    MASK_SPARSE,  // each token sees a few cells of its own
    MASK_UNIFIED, // two causal sequences take turns with the tokens and with the cells
    MASK_NONE,
};

// A field left at 0 takes its usual value.
struct sample {
    int key_width, value_width;        // 64, and as the keys
    int tokens, cells, batches;        // 3, 200, 1
    int heads, key_heads, value_heads; // 4, 2, and as the keys
    const char *key_type, *value_type; // "f16", and as the keys
    enum mask_kind mask;
    int mask_heads, mask_batches;
    int spare_mask_columns; // past the last cell
    int cache_rows;         // with these, cells are listed rows of a shared cache
    int sparse_cells;       // the hint: the most cells that a token is said to see
    bool sinks;
    float max_bias, soft_cap;
    float query_size, key_size, value_size; // the largest magnitudes, 1; the scale makes up for the first two
    enum case_layout layout;
    uint64_t seed;
};

enum slot { SLOT_QUERIES, SLOT_KEYS, SLOT_VALUES, SLOT_MASK, SLOT_SINKS, SLOT_CACHE_ROWS, SLOT_COUNT };

// Not yet computed. The node is the scene's only output. Cache rows that no query sees hold NaN or
// infinities.
struct scene *sample_create(struct sample sample);
