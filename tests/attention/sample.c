#include "attention/sample.h"

#include <math.h>
#include <string.h>

#include "support/test.h"
#include "support/values.h"

#define SPARSE_CELLS_WORD 4
#define USUALLY(field, value) ((field) = (field) ? (field) : (value))

static enum ggml_type type_named(const char *name) {
    enum ggml_type type = 0;
    while (!ggml_type_name(type) || strcmp(ggml_type_name(type), name) != 0) {
        type++;
    }
    return type;
}

static struct ggml_tensor *add_operand(struct scene *scene, const char *type, struct shape shape,
                                       float size) {
    const struct sample *sample = scene->parameters;
    struct ggml_tensor *tensor = scene_view(scene, type_named(type), shape, sample->layout);
    scene_set_range(scene, -size, size);
    return tensor;
}

static void build(struct scene *scene) {
    const struct sample *s = scene->parameters;
    const int rows = s->cache_rows ? s->cache_rows : s->cells, caches = s->cache_rows ? 1 : s->batches;
    struct ggml_tensor *queries =
        add_operand(scene, "f32", SHAPE(s->key_width, s->tokens, s->heads, s->batches), s->query_size);
    struct ggml_tensor *keys =
        add_operand(scene, s->key_type, SHAPE(s->key_width, rows, s->key_heads, caches), s->key_size);
    struct ggml_tensor *values =
        add_operand(scene, s->value_type, SHAPE(s->value_width, rows, s->value_heads, caches), s->value_size);
    struct ggml_tensor *mask = NULL, *node = NULL;
    if (s->mask != MASK_NONE) {
        mask =
            scene_input(scene, GGML_TYPE_F16,
                        SHAPE(s->cells + s->spare_mask_columns, s->tokens, s->mask_heads, s->mask_batches));
    }
    const float scale = 3 / sqrtf((float)s->key_width) / (s->query_size * s->key_size);
    if (s->cache_rows) {
        struct ggml_tensor *list = scene_input(scene, GGML_TYPE_I32, SHAPE(s->cells, s->batches));
        scene_set_range(scene, (float)-rows / 8, (float)rows - 1);
        node = ggml_flash_attn_ext_rows(scene->context, queries, keys, values, mask, list, scale, s->max_bias,
                                        s->soft_cap);
    } else {
        node =
            ggml_flash_attn_ext(scene->context, queries, keys, values, mask, scale, s->max_bias, s->soft_cap);
    }
    node->op_params[SPARSE_CELLS_WORD] = s->sparse_cells;
    if (s->sinks) {
        ggml_flash_attn_ext_add_sinks(node, add_operand(scene, "f32", SHAPE(s->heads), 10));
    }
    scene_output(scene, node);
}

static float mask_value(enum mask_kind kind, const int64_t *ne, int64_t index, uint64_t *random) {
    const int64_t token = index / ne[0] % ne[1], cell = index % ne[0], position = ne[0] - ne[1] + token;
    const float bias = random_float(random, -1, 1);
    switch (kind) {
    case MASK_RISING: return bias + (float)((cell * (token % 3 + 1)) % 512) / 8;
    case MASK_SPARSE: return random_integer(random, 0, 63) == 0 ? bias : -INFINITY;
    case MASK_UNIFIED: return cell <= position && cell % 2 == position % 2 ? 0 : -INFINITY;
    default: return token == 2 || cell % 7 == 3 || cell / 128 % 4 == 1 || bias > 0.6F ? -INFINITY : bias;
    }
}

// Returns the values, which the caller frees.
static float *write_mask(struct scene *scene, enum mask_kind kind, struct ggml_tensor *mask) {
    float *values = values_read(mask);
    for (int64_t i = 0; i < ggml_nelements(mask); i++) {
        values[i] = mask_value(kind, mask->ne, i, &scene->random);
    }
    values_write(mask, values);
    return values;
}

// One flag for each row of the cache; the caller frees them.
static bool *find_seen_rows(const struct ggml_tensor *node, const float *mask) {
    const struct ggml_tensor *list = node->src[SLOT_CACHE_ROWS];
    const int64_t cells = node->src[SLOT_MASK]->ne[0];
    bool *seen = calloc(node->src[SLOT_KEYS]->ne[1], sizeof *seen);
    assert_non_null(seen);
    float *rows = list ? values_read(list) : NULL;
    for (int64_t i = 0; i < ggml_nelements(node->src[SLOT_MASK]); i++) {
        for (int64_t batch = 0; mask[i] != -INFINITY && batch < node->ne[3]; batch++) {
            const int64_t row = rows ? (int64_t)rows[batch * cells + i % cells] : i % cells;
            if (row >= 0 && row < node->src[SLOT_KEYS]->ne[1]) {
                seen[row] = true;
            }
        }
    }
    free(rows);
    return seen;
}

// Every 16 bits of a spoiled row, the scales of quantised blocks among them, are an f16 NaN or infinity.
static void spoil_unseen_rows(struct ggml_tensor *cache, const bool *seen) {
    const size_t halves = ggml_row_size(cache->type, cache->ne[0]) / 2;
    uint16_t *bits = malloc(ggml_nbytes(cache));
    assert_non_null(bits);
    ggml_backend_tensor_get(cache, bits, 0, ggml_nbytes(cache));
    for (int64_t i = 0; i < ggml_nrows(cache); i++) {
        const int64_t row = i % cache->ne[1], head = i / cache->ne[1] % cache->ne[2];
        const size_t offset =
            row * cache->nb[1] + head * cache->nb[2] + i / cache->ne[1] / cache->ne[2] * cache->nb[3];
        for (size_t half = 0; !seen[row] && half < halves; half++) {
            bits[offset / 2 + half] = row % 2 ? 0xffff : 0x7c00;
        }
    }
    ggml_backend_tensor_set(cache, bits, 0, ggml_nbytes(cache));
    free(bits);
}

static void complete_shape(struct sample *sample) {
    USUALLY(sample->key_width, 64);
    USUALLY(sample->value_width, sample->key_width);
    USUALLY(sample->tokens, 3);
    USUALLY(sample->cells, 200);
    USUALLY(sample->batches, 1);
    USUALLY(sample->heads, 4);
    USUALLY(sample->key_heads, 2);
    USUALLY(sample->value_heads, sample->key_heads);
}

struct scene *sample_create(struct sample sample) {
    complete_shape(&sample);
    USUALLY(sample.key_type, "f16");
    USUALLY(sample.value_type, sample.key_type);
    USUALLY(sample.query_size, 1);
    USUALLY(sample.key_size, 1);
    USUALLY(sample.value_size, 1);
    struct scene *scene = scene_create(&(struct recipe){build, &sample, sample.seed}, scoria_backend());
    scene->parameters = NULL;
    const struct ggml_tensor *node = scene->outputs[0];
    if (node->src[SLOT_MASK]) {
        float *mask = write_mask(scene, sample.mask, node->src[SLOT_MASK]);
        bool *seen = find_seen_rows(node, mask);
        spoil_unseen_rows(node->src[SLOT_KEYS], seen);
        spoil_unseen_rows(node->src[SLOT_VALUES], seen);
        free(seen);
        free(mask);
    }
    return scene;
}
