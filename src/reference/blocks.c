#include "reference/blocks.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

#define MAX_BLOCK_SIZE 256

// NaN if any weight is.
static float peak_of(enum ggml_type type, const void *block) {
    float values[MAX_BLOCK_SIZE];
    if (type == GGML_TYPE_F32) {
        memcpy(values, block, sizeof *values);
    } else {
        ggml_get_type_traits(type)->to_float(block, values, ggml_blck_size(type));
    }
    float peak = 0;
    for (int64_t i = 0; i < ggml_blck_size(type); i++) {
        peak = isnan(values[i]) || fabsf(values[i]) > peak ? fabsf(values[i]) : peak;
    }
    return peak;
}

void blocks_draw(enum ggml_type type, int64_t depth, float least, float most, uint64_t *random, void *row) {
    const size_t block_bytes = ggml_type_size(type);
    for (char *block = row; block < (char *)row + ggml_row_size(type, depth); block += block_bytes) {
        float peak;
        do {
            for (size_t at = 0; at < block_bytes; at += sizeof(uint64_t)) {
                const uint64_t bytes = random_next(random);
                memcpy(block + at, &bytes, min_u64(sizeof bytes, block_bytes - at));
            }
            peak = peak_of(type, block);
        } while (!(least <= peak && peak <= most));
    }
}
