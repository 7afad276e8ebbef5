#include "cases/fill.h"

#include <math.h>

#include "base/random.h"
#include "cases/elements.h"
#include "kernel/types.h"

// The sizes of the pools. A block is slow to quantise or to draw, and an element is not.
#define POOL_BLOCKS 61
#define POOL_ELEMENTS (1 << 20)

#define MOST_SCALES 2
// As bits.
#define F16_LEAST_NORMAL 0x400
#define F16_NAN 0x7e00
#define F16_SIGN 0x8000

// NaN if any weight is.
static float peak_of(enum ggml_type type, const void *block) {
    float values[ELEMENTS_LARGEST_BLOCK];
    elements_decode(type, block, values);
    float peak = 0;
    for (int64_t i = 0; i < ggml_blck_size(type); i++) {
        peak = isnan(values[i]) || fabsf(values[i]) > peak ? fabsf(values[i]) : peak;
    }
    return peak;
}

static void draw_bytes(char *block, size_t count, uint64_t *random) {
    for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
        const uint64_t bytes = random_next(random);
        memcpy(block + at, &bytes, min_u64(sizeof bytes, count - at));
    }
}

void blocks_draw(enum ggml_type type, int64_t count, float least, float most, uint64_t *random, void *row) {
    const size_t block_bytes = ggml_type_size(type);
    for (char *block = row; block < (char *)row + ggml_row_size(type, count); block += block_bytes) {
        float peak;
        do {
            draw_bytes(block, block_bytes, random);
            peak = peak_of(type, block);
        } while (!(least <= peak && peak <= most));
    }
}

// The bits of a block that are f16 scales: in each of the runs, one from its lowest bit to its highest.
struct scales {
    int count;
    struct {
        size_t offset; // of the first of its 16-bit words
        int words;     // each holds an equal share of it, in its top bits
    } runs[MOST_SCALES];
};

static void write_scale(char *first, int words, uint16_t bits) {
    const int share = 16 / words, shift = 16 - share;
    for (int i = 0; i < words; i++) {
        uint16_t word = 0;
        memcpy(&word, first + i * sizeof word, sizeof word);
        word = (uint16_t)((word & ((1U << shift) - 1)) | (unsigned)bits >> i * share << shift);
        memcpy(first + i * sizeof word, &word, sizeof word);
    }
}

// A word is a scale if a NaN in it makes the weights NaN, so a new format needs no entry here.
static struct scales find_scales(enum ggml_type type) {
    const size_t block_bytes = ggml_type_size(type);
    if (type_as_listed(type) == GGML_TYPE_IQ1_M) {
        return (struct scales){1, {{block_bytes - 4 * sizeof(uint16_t), 4}}};
    }
    struct scales scales = {0};
    for (size_t at = 0; ggml_blck_size(type) > 1 && at + 1 < block_bytes && scales.count < MOST_SCALES;
         at += sizeof(uint16_t)) {
        float block[ELEMENTS_LARGEST_BLOCK] = {0}; // larger than any, and aligned
        write_scale((char *)block + at, 1, F16_NAN);
        if (isnan(peak_of(type, block))) {
            scales.runs[scales.count].offset = at;
            scales.runs[scales.count++].words = 1;
        }
    }
    return scales;
}

// A subnormal scale is at least half of the least normal one, and a normal one is less than twice that.
static void draw_small_block(enum ggml_type type, const struct scales *scales, bool is_subnormal,
                             uint64_t *random, char *block) {
    draw_bytes(block, ggml_type_size(type), random);
    const int64_t least = is_subnormal ? F16_LEAST_NORMAL / 2 : F16_LEAST_NORMAL;
    for (int i = 0; i < scales->count; i++) {
        const int64_t magnitude = random_integer(random, least, 2 * least - 1);
        write_scale(block + scales->runs[i].offset, scales->runs[i].words,
                    (uint16_t)(magnitude | (random_flag(random) ? F16_SIGN : 0)));
    }
}

float subnormal_scales_peak(enum ggml_type type) {
    const struct scales scales = find_scales(type);
    uint64_t random = 0;
    float peak = 0, block[ELEMENTS_LARGEST_BLOCK];
    for (int sample = 0; scales.count && sample < 8; sample++) {
        draw_small_block(type, &scales, false, &random, (char *)block);
        peak = fmaxf(peak, peak_of(type, block));
    }
    return peak;
}

// In (0, 1].
static float random_fraction(uint64_t *random) {
    return 1 - random_float(random, 0, 1);
}

static float random_normal(uint64_t *random) {
    const float radius = sqrtf(-2 * logf(random_fraction(random)));
    return radius * cosf(6.2831853F * random_fraction(random));
}

static float draw_element(enum ggml_type type, const struct contents *contents, uint64_t *random) {
    if (contents->fill == FILL_NORMAL) {
        return random_normal(random);
    }
    if (elements_are_indices(type)) {
        return (float)random_integer(random, (int64_t)contents->least, (int64_t)contents->most);
    }
    const float least = fill_draws_blocks(contents->fill) ? -contents->most : contents->least;
    return random_float(random, least, contents->most);
}

// Their quantisers take up to ten seconds to build tables, and any bytes are a valid block.
static bool is_slow_to_quantise(enum ggml_type type) {
    type = type_as_listed(type);
    return type == GGML_TYPE_IQ1_S || type == GGML_TYPE_IQ1_M || type == GGML_TYPE_IQ2_XXS ||
           type == GGML_TYPE_IQ2_XS || type == GGML_TYPE_IQ2_S;
}

static void draw_block(enum ggml_type type, const struct contents *contents, uint64_t *random, void *block) {
    const int64_t size = ggml_blck_size(type);
    if (fill_draws_blocks(contents->fill) && size > 1) {
        blocks_draw(type, size, contents->least, contents->most, random, block);
        return;
    }
    const float peak =
        contents->fill == FILL_NORMAL ? 3 : fmaxf(fabsf(contents->least), fabsf(contents->most));
    if (is_slow_to_quantise(type) && peak >= 1e-3F && peak <= 1e3F) { // as an f16 scale can reach
        blocks_draw(type, size, peak / 2, peak, random, block);
        return;
    }
    float values[ELEMENTS_LARGEST_BLOCK];
    for (int64_t i = 0; i < size; i++) {
        values[i] = draw_element(type, contents, random);
    }
    elements_encode(type, values, block);
}

// The tensor starts with the whole pool, and goes on with runs of a sixteenth of it from random places.
static bool fill_from_pool(const struct ggml_tensor *tensor, const struct contents *contents,
                           uint64_t *random) {
    const size_t block_bytes = ggml_type_size(tensor->type);
    const uint64_t row_blocks = tensor->ne[0] / ggml_blck_size(tensor->type);
    const uint64_t pool_blocks = min_u64(row_blocks * ggml_nrows(tensor),
                                         ggml_blck_size(tensor->type) > 1 ? POOL_BLOCKS : POOL_ELEMENTS);
    char *pool = malloc(pool_blocks * block_bytes + 1);
    if (!pool) {
        return false;
    }
    const struct scales scales =
        contents->fill == FILL_SUBNORMAL_SCALES ? find_scales(tensor->type) : (struct scales){0};
    for (uint64_t i = 0; i < pool_blocks; i++) {
        if (scales.count) {
            draw_small_block(tensor->type, &scales, i % 4 != 3, random, pool + i * block_bytes);
        } else {
            draw_block(tensor->type, contents, random, pool + i * block_bytes);
        }
    }
    uint64_t next = 0, left = pool_blocks;
    for (int64_t row = 0; row < ggml_nrows(tensor); row++) {
        char *target = (char *)tensor->data + elements_row_offset(tensor, row);
        for (uint64_t done = 0; done < row_blocks;) {
            if (left == 0) {
                left = divide_up(pool_blocks, 16);
                next = random_integer(random, 0, (int64_t)(pool_blocks - left));
            }
            const uint64_t count = tensor->nb[0] == block_bytes ? min_u64(left, row_blocks - done) : 1;
            memcpy(target + done * tensor->nb[0], pool + next * block_bytes, count * block_bytes);
            done += count;
            next += count;
            left -= count;
        }
    }
    free(pool);
    return true;
}

static void draw_unit_row(float *values, int64_t width, uint64_t *random) {
    double squares = 0;
    for (int64_t i = 0; i < width; i++) {
        values[i] = random_float(random, -1, 1);
        squares += (double)values[i] * values[i];
    }
    for (int64_t i = 0; squares > 0 && i < width; i++) {
        values[i] /= (float)sqrt(squares);
    }
}

// The first `width` of the `count` values become a random sample of them.
static void shuffle(float *values, int64_t width, int64_t count, uint64_t *random) {
    GGML_ASSERT(width <= count);
    for (int64_t i = 0; i < width; i++) {
        const int64_t other = random_integer(random, i, count - 1);
        const float value = values[other];
        values[other] = values[i];
        values[i] = value;
    }
}

static void draw_sparse_mask(float *values, int64_t width, const struct contents *contents,
                             uint64_t *random) {
    for (int64_t i = 0; i < width; i++) {
        values[i] = i < contents->step ? random_float(random, contents->least, contents->most) : -INFINITY;
    }
    shuffle(values, width, width, random);
}

// Sorting exponential waiting times draws without replacement, in proportion to the rates. `values` has room
// for a pair of a time and an integer in each column.
static void draw_skewed_ranking(float *values, int64_t width, uint64_t *random) {
    for (int64_t n = 0; n < width; n++) {
        values[2 * n] = -logf(random_fraction(random)) * (float)(n + 1);
        values[2 * n + 1] = (float)n;
    }
    qsort(values, width, 2 * sizeof *values, elements_ascending);
    for (int64_t n = 0; n < width; n++) {
        values[n] = values[2 * n + 1];
    }
}

static float element_at(const struct ggml_tensor *tensor, const struct contents *contents, int64_t row,
                        int64_t column, uint64_t seed, uint64_t *random) {
    const int64_t *ne = tensor->ne, index = row * ne[0] + column;
    switch (contents->fill) {
    case FILL_LOG_DECAYS: {
        uint64_t channel = hash_mix(seed, index % (ne[0] * ne[1]));
        return -2 * powf(1e-3F, random_fraction(&channel)) * random_fraction(random);
    }
    case FILL_CYCLE: return (float)((contents->step * column + row) % ((int64_t)contents->most + 1));
    case FILL_MASK:
        return (index + 1) % contents->step ? draw_element(tensor->type, contents, random) : -INFINITY;
    case FILL_CAUSAL_MASK: {
        const bool is_hidden = column > ne[0] - ne[1] + row % ne[1] ||
                               (contents->step && random_integer(random, 1, contents->step) == 1);
        return column > 0 && is_hidden ? -INFINITY : random_float(random, contents->least, contents->most);
    }
    case FILL_LOWER_TRIANGLE: {
        const float value = random_float(random, contents->least, contents->most);
        return column > row % ne[1] ? 0 : value + (float)(column == row % ne[1]);
    }
    case FILL_HADAMARD:
        return (__builtin_parityll(row % ne[1] & column) ? -1.0F : 1.0F) / sqrtf((float)ne[0]);
    default: return contents->values[index];
    }
}

static bool fill_by_rows(const struct ggml_tensor *tensor, const struct contents *contents, uint64_t seed) {
    const int64_t width = tensor->ne[0];
    const int64_t choices = contents->fill == FILL_DISTINCT ? (int64_t)contents->most + 1 : 0;
    GGML_ASSERT(width >= 0 && width <= INT32_MAX && choices >= 0 && choices <= INT32_MAX);
    float *values = calloc(2 * width + choices + 1, sizeof *values);
    if (!values) {
        return false;
    }
    for (int64_t i = 0; i < choices; i++) {
        values[i] = (float)i;
    }
    uint64_t random = seed;
    for (int64_t row = 0; row < ggml_nrows(tensor); row++) {
        switch (contents->fill) {
        case FILL_UNIT_ROWS: draw_unit_row(values, width, &random); break;
        case FILL_DISTINCT: shuffle(values, width, choices, &random); break;
        case FILL_SPARSE_MASK: draw_sparse_mask(values, width, contents, &random); break;
        case FILL_SKEWED_RANKING: draw_skewed_ranking(values, width, &random); break;
        default:
            for (int64_t column = 0; column < width; column++) {
                values[column] = element_at(tensor, contents, row, column, seed, &random);
            }
        }
        elements_write_row(tensor, row, values);
    }
    free(values);
    return true;
}

bool fill_tensor(const struct ggml_tensor *tensor, void *data, const struct contents *contents,
                 uint64_t seed) {
    struct ggml_tensor target = *tensor;
    target.data = data;
    const enum fill fill = contents->fill;
    return fill == FILL_UNIFORM || fill == FILL_NORMAL || fill_draws_blocks(fill)
               ? fill_from_pool(&target, contents, &seed)
               : fill_by_rows(&target, contents, seed);
}
