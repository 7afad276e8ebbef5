// Attention for a few tokens that also normalises, rotates and caches their keys and values.
#include <math.h>

#include "kernel/rotation.h"
#include "support/compare.h"

#define CACHE_CELLS 320 // of a stream
#define MOST_ROWS 8
#define TOLERANCE (2 * F16_ROUNDING) // a new key may round the other way

enum { NO_ROPE = -1 };
enum norm { NO_NORM, PLAIN_NORM, NORM_WITH_GAIN };
enum oddity { ORDINARY, KEYS_ARE_OUTPUT, WRITES_PAST_THE_VIEW, UNEQUAL_BASES };

struct layer {
    int64_t width, heads, kv_heads, tokens, streams, cells;
    int rope_mode, rotated;
    enum norm norm;
    bool scales_queries, has_sinks;
    float soft_cap;
    enum oddity oddity;
    int turned_back;    // the last elements of each head of the result
    bool widens_caches; // to f32, since with f16 ones the CPU rounds the queries and the sums
};

static struct ggml_tensor *new_heads(struct scene *scene, int64_t heads) {
    const struct layer *layer = scene->parameters;
    return scene_input(scene, GGML_TYPE_F32, SHAPE(layer->width, heads, layer->tokens * layer->streams));
}

static struct ggml_tensor *rotated_heads(struct scene *scene, int64_t heads, struct ggml_tensor *positions,
                                         float base) {
    const struct layer *layer = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = new_heads(scene, heads);
    x = layer->norm >= PLAIN_NORM ? ggml_rms_norm(context, x, 1e-6F) : x;
    if (layer->norm == NORM_WITH_GAIN) {
        x = ggml_mul(context, x, scene_input(scene, GGML_TYPE_F32, SHAPE(layer->width)));
    }
    if (layer->rope_mode == GGML_ROPE_TYPE_IMROPE) {
        int sections[GGML_MROPE_SECTIONS] = {11, 11, 10};
        return ggml_rope_multi(context, x, positions, NULL, layer->rotated, sections, layer->rope_mode, 0,
                               base, 1, 0, 1, 0, 0);
    }
    return layer->rope_mode == NO_ROPE ? x
                                       : ggml_rope_ext(context, x, positions, NULL, layer->rotated,
                                                       layer->rope_mode, 0, base, 1, 0, 1, 0, 0);
}

// Returns the view that attention takes.
static struct ggml_tensor *cache_rows(struct scene *scene, struct ggml_tensor *heads, const float *cells) {
    const struct layer *layer = scene->parameters;
    struct ggml_context *context = scene->context;
    const int64_t row = heads->ne[0] * heads->ne[1];
    struct ggml_tensor *cache = scene_input(scene, GGML_TYPE_F16, SHAPE(row, CACHE_CELLS * layer->streams));
    struct ggml_tensor *indices = scene_input(scene, GGML_TYPE_I64, SHAPE(heads->ne[2]));
    scene_set_values(scene, cells);
    scene_output(scene,
                 ggml_set_rows(context, cache, ggml_reshape_2d(context, heads, row, heads->ne[2]), indices));
    cache = ggml_view_4d(context, cache, layer->width, layer->kv_heads, layer->cells, layer->streams,
                         layer->width * cache->nb[0], cache->nb[1], CACHE_CELLS * cache->nb[1], 0);
    cache = layer->widens_caches ? ggml_cast(context, cache, GGML_TYPE_F32) : cache;
    return ggml_permute(context, cache, 0, 2, 1, 3);
}

// New tokens take scattered cells. Each sees them up to its own, and two in three of the others.
static void place_tokens(const struct layer *layer, float *cells, float *mask) {
    for (int64_t row = 0; row < layer->tokens * layer->streams; row++) {
        const int64_t stream = row / layer->tokens, token = row % layer->tokens;
        for (int64_t cell = 0; cell < layer->cells; cell++) {
            mask[row * layer->cells + cell] = cell % 3 == 0 ? -INFINITY : 0;
        }
        for (int64_t other = 0; other < layer->tokens; other++) {
            const int64_t cell = (7 + 37 * other + 5 * stream) % layer->cells;
            mask[row * layer->cells + cell] = other <= token ? 0 : -INFINITY;
            if (other == token) {
                cells[row] = (float)(stream * CACHE_CELLS + cell);
            }
        }
    }
    cells[0] = layer->oddity == WRITES_PAST_THE_VIEW ? CACHE_CELLS - 1 : cells[0];
}

static void build_layer(struct scene *scene) {
    const struct layer *layer = scene->parameters;
    struct ggml_context *context = scene->context;
    static float cells[MOST_ROWS], mask_values[MOST_ROWS * CACHE_CELLS];
    place_tokens(layer, cells, mask_values);
    const int64_t axes = layer->rope_mode == GGML_ROPE_TYPE_IMROPE ? 4 : 1;
    struct ggml_tensor *positions =
        scene_input(scene, GGML_TYPE_I32, SHAPE(axes * layer->tokens * layer->streams));
    scene_set_range(scene, 0, 100);
    struct ggml_tensor *queries = rotated_heads(scene, layer->heads, positions, 1e4F);
    queries = layer->scales_queries ? ggml_scale(context, queries, 0.7F) : queries;
    ggml_build_forward_expand(scene->graph, queries);
    struct ggml_tensor *keys =
        rotated_heads(scene, layer->kv_heads, positions, layer->oddity == UNEQUAL_BASES ? 1e5F : 1e4F);
    if (layer->oddity == KEYS_ARE_OUTPUT) {
        scene_output(scene, keys);
    }
    keys = cache_rows(scene, keys, cells);
    struct ggml_tensor *values = cache_rows(scene, new_heads(scene, layer->kv_heads), cells);
    struct ggml_tensor *mask =
        scene_input(scene, GGML_TYPE_F16, SHAPE(layer->cells, layer->tokens, 1, layer->streams));
    scene_set_values(scene, mask_values);
    queries = ggml_reshape_4d(context, queries, layer->width, layer->heads, layer->tokens, layer->streams);
    struct ggml_tensor *result = ggml_flash_attn_ext(context, ggml_permute(context, queries, 0, 2, 1, 3),
                                                     keys, values, mask, 0.4F, 0, layer->soft_cap);
    if (layer->has_sinks) {
        ggml_flash_attn_ext_add_sinks(result, scene_input(scene, GGML_TYPE_F32, SHAPE(layer->heads)));
    }
    if (layer->turned_back) {
        result = ggml_reshape_3d(context, result, layer->width, layer->heads, positions->ne[0]);
        result = ggml_rope_ext_back(context, result, positions, NULL, layer->turned_back, layer->rope_mode, 0,
                                    1e4F, 1, 0, 1, 0, 0);
        result->op_params[ROTATION_OFFSET_WORD] = (int32_t)layer->width - layer->turned_back;
    }
    scene_output(scene, result);
}

static void check(struct layer layer, size_t fused_nodes) {
    const struct recipe recipe = {build_layer, &layer, .allocation = ALLOCATE_SCHEDULED};
    struct scene *scene = scene_create(&recipe, scoria_backend());
    assert_int_equal(scene_fused_nodes(scene, "fuse_attention"), fused_nodes);
    scene_compute(scene);
    struct layer exact = layer;
    exact.widens_caches = true;
    assert_scene_matches_cpu(scene, &(struct recipe){build_layer, &exact}, TOLERANCE);
    scene_destroy(scene);
}

// The fused nodes are FLASH_ATTN_EXT, two SET_ROWS, and each node of the queries' and the keys' chains.
static void each_kind_of_layer_is_fused(void **state) {
    (void)state;
    check((struct layer){128, 8, 2, 1, 1, 256, GGML_ROPE_TYPE_NORMAL, 128}, 5);
    check((struct layer){64, 8, 1, 3, 1, 256, GGML_ROPE_TYPE_NEOX, 64, .has_sinks = true}, 5);
    check((struct layer){256, 4, 2, 4, 1, 256, GGML_ROPE_TYPE_IMROPE, 64, NORM_WITH_GAIN}, 9);
    check((struct layer){256, 2, 2, 1, 1, 300, GGML_ROPE_TYPE_NEOX, 256, NORM_WITH_GAIN, true, .soft_cap = 3},
          10);
    check((struct layer){96, 3, 3, 8, 1, 61, GGML_ROPE_TYPE_NEOX, 48, PLAIN_NORM}, 7);
    check((struct layer){128, 4, 2, 2, 1, 256, NO_ROPE}, 3);
}

// New rows fall on both sides of a split's end, and heads share workgroups.
static void several_kv_splits(void **state) {
    (void)state;
    check((struct layer){64, 6, 2, 8, 1, 320, GGML_ROPE_TYPE_NEOX, 64, NORM_WITH_GAIN, .has_sinks = true}, 9);
    check((struct layer){128, 4, 1, 1, 3, 300, GGML_ROPE_TYPE_NORMAL, 128}, 5);
}

// The last ROPE_BACK keeps its own kernel, since its pairs are not neighbours.
static void the_result_is_turned_back(void **state) {
    (void)state;
    check((struct layer){128, 4, 1, 1, 1, 256, GGML_ROPE_TYPE_NORMAL, 128, .has_sinks = true,
                         .turned_back = 64},
          6);
    check((struct layer){96, 3, 3, 2, 3, 61, GGML_ROPE_TYPE_NORMAL, 96, .turned_back = 6}, 6);
    check(
        (struct layer){64, 6, 2, 3, 2, 300, GGML_ROPE_TYPE_NORMAL, 64, .has_sinks = true, .turned_back = 18},
        6);
    check((struct layer){64, 4, 2, 2, 1, 256, GGML_ROPE_TYPE_NEOX, 64, .turned_back = 64}, 5);
}

static void streams_keep_to_their_own_cells(void **state) {
    (void)state;
    check((struct layer){128, 4, 2, 1, 5, 256, GGML_ROPE_TYPE_NEOX, 128, NORM_WITH_GAIN}, 9);
    check((struct layer){64, 4, 1, 2, 3, 256, GGML_ROPE_TYPE_NORMAL, 64}, 5);
}

static void a_row_outside_the_view_is_cached_all_the_same(void **state) {
    (void)state;
    check((struct layer){64, 4, 2, 2, 1, 256, GGML_ROPE_TYPE_NEOX, 64, .oddity = WRITES_PAST_THE_VIEW}, 5);
}

static void other_rotations_keep_their_own_kernels(void **state) {
    (void)state;
    check((struct layer){64, 4, 2, 2, 1, 256, GGML_ROPE_TYPE_NEOX, 64, .oddity = KEYS_ARE_OUTPUT}, 3);
    check((struct layer){64, 4, 2, 2, 1, 256, GGML_ROPE_TYPE_NEOX, 64, .oddity = UNEQUAL_BASES}, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_kind_of_layer_is_fused),
                                       cmocka_unit_test(several_kv_splits),
                                       cmocka_unit_test(the_result_is_turned_back),
                                       cmocka_unit_test(streams_keep_to_their_own_cells),
                                       cmocka_unit_test(a_row_outside_the_view_is_cached_all_the_same),
                                       cmocka_unit_test(other_rotations_keep_their_own_kernels)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
