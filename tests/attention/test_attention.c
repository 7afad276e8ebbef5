// FLASH_ATTN_EXT against float64. Most samples share one head size, since each other size is another
// pipeline.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "attention/reference.h"
#include "attention/sample.h"
#include "ops/attention/attention.h"
#include "support/compare.h"
#include "support/values.h"
#include "support/variants.h"

#define PADDING_CELLS 256 // llama.cpp pads the cells to a multiple of this
#define CHECK(...) check((struct sample){__VA_ARGS__})

// NULL unless the run forces a variant.
static const char *forced_variant;

static bool is_read_in_place(const struct ggml_tensor *cache) {
    struct value value = {cache->type, .offset = (uintptr_t)cache->data};
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        value.ne[dim] = cache->ne[dim];
        value.nb[dim] = cache->nb[dim];
    }
    return attention_reads_in_place(&value);
}

static bool stays_in_f32(const struct scene *scene) {
    const struct ggml_tensor *node = scene->outputs[0];
    return !scene_variant_kernel(scene, "attention_coopmat").shader &&
           !scene_variant_kernel(scene, "attention_tiled_f16").shader &&
           is_read_in_place(node->src[SLOT_KEYS]) && is_read_in_place(node->src[SLOT_VALUES]);
}

// Returns how many results are rightly NaN or infinite.
static int64_t compute_and_compare(struct scene *scene) {
    scene_compute(scene);
    return assert_matches_reference(scene->outputs[0], stays_in_f32(scene) ? IN_F32 : THROUGH_F16);
}

// Returns the number of dispatches.
static size_t check(struct sample sample) {
    struct scene *scene = sample_create(sample);
    assert_int_equal(compute_and_compare(scene), 0);
    const size_t dispatches = scene_dispatch_count(scene);
    scene_destroy(scene);
    return dispatches;
}

static void fill_with(struct ggml_tensor *tensor, float value) {
    float *values = values_read(tensor);
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        values[i] = value;
    }
    values_write(tensor, values);
    free(values);
}

static void the_intended_variant_runs(void **state) {
    (void)state;
    struct scene *scene = sample_create((struct sample){0});
    if (!forced_variant || !scene_runs_forced(scene, forced_variant)) {
        assert_non_null(
            scene_variant_kernel(scene, forced_variant ? "attention_portable" : "attention_short").shader);
    }
    scene_destroy(scene);
}

static void a_prompt_takes_the_kernel_that_suits_the_device(void **state) {
    (void)state;
    const struct gpu_caps *caps = gpu_device_caps(scoria_gpu());
    const bool is_intel_like = caps->limits.subgroup_register_bytes != 0;
    const char *expected = caps->float16 && !is_intel_like ? "attention_tiled_f16" : "attention_tiled";
    if (caps->limits.subgroup_size < 8) {
        expected = "attention_portable";
    } else if (caps->tier == GPU_TIER_COOPMAT) {
        expected = is_intel_like ? "attention_coopmat_staged_32" : "attention_coopmat";
    }
    struct scene *scene = sample_create((struct sample){.tokens = 9});
    assert_string_equal(scene_variant_kernel(scene, "attention").variant, expected);
    scene_destroy(scene);
}

static void cells_around_each_block_and_kv_split(void **state) {
    (void)state;
    static const int counts[] = {1, 7, 8, 63, 64, 65, 127, 128, 129, 256, 257, 1023, 1024, 1025, 4500};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        CHECK(.cells = counts[i], .seed = i);
    }
    CHECK(.heads = 64, .cells = 520);
    CHECK(.cells = 129, .mask = MASK_NONE);
    CHECK(.cells = 9, .spare_mask_columns = 7);
}

static void rows_around_each_tile(void **state) {
    (void)state;
    static const int counts[] = {1, 7, 8, 9, 15, 16, 17};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        CHECK(.tokens = counts[i], .heads = 2, .seed = i);
    }
    // Enough workgroups for the largest tile, which a group of three heads does not divide.
    CHECK(.tokens = 43, .heads = 6, .batches = 12, .cells = 72);
    CHECK(.tokens = 65, .heads = 8, .cells = 704, .mask = MASK_RISING);
}

static void head_sizes(void **state) {
    (void)state;
    static const int widths[][2] = {{8, 72}, {65, 67}, {200, 128}, {576, 512}};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        CHECK(.key_width = widths[i][0], .value_width = widths[i][1], .cells = 264, .seed = i);
    }
}

static void sinks_slopes_and_caps(void **state) {
    (void)state;
    for (int cells = 200; cells <= 600; cells += 400) {
        CHECK(.cells = cells, .sinks = true);
        CHECK(.cells = cells, .heads = 6, .max_bias = 8, .mask = MASK_RISING);
        CHECK(.cells = cells, .soft_cap = 1.5F, .sinks = true, .max_bias = 2);
    }
}

static void broadcasts_and_strides(void **state) {
    (void)state;
    CHECK(.batches = 4, .mask_batches = 2, .mask_heads = 2);
    CHECK(.key_heads = 4, .value_heads = 1);
    CHECK(.key_heads = 2, .value_heads = 1, .cells = 264);
    CHECK(.mask_heads = 2, .cells = 264);
    CHECK(.tokens = 1, .batches = 12, .mask_batches = 12, .heads = 6, .cells = 264, .max_bias = 4);
    CHECK(.tokens = 1, .batches = 12, .mask_batches = 12, .heads = 6, .sinks = true);
    for (uint64_t seed = 0; seed < 12; seed++) {
        CHECK(.batches = 2, .cells = 264, .layout = LAYOUT_PACKED_ROWS, .seed = seed);
    }
}

static void listed_cache_rows(void **state) {
    (void)state;
    require_newer_host();
    CHECK(.cache_rows = 500, .cells = 300, .batches = 3, .mask_batches = 3, .sinks = true);
    CHECK(.cache_rows = 500, .batches = 2, .mask_batches = 2, .key_type = "q4_1", .value_type = "q8_0");
}

// A sparse token sees about one cell in 64.
static size_t check_sparse(struct sample sample) {
    sample.heads = sample.heads ? sample.heads : 16;
    sample.key_heads = sample.key_heads ? sample.key_heads : 1;
    sample.mask = MASK_SPARSE;
    return check(sample);
}

static void each_token_walks_its_own_sparse_indices(void **state) {
    (void)state;
    // The list, then attention: one KV split takes all the sparse indices.
    assert_int_equal(check_sparse((struct sample){.tokens = 9, .cells = 4200, .sparse_cells = 128}), 2);
    check_sparse(
        (struct sample){.tokens = 12, .cells = 64, .sparse_cells = 8, .sinks = true}); // some have none
    check_sparse((struct sample){.tokens = 2, .cells = 20000, .sparse_cells = 640, .spare_mask_columns = 8});
    check_sparse((struct sample){.tokens = 9,
                                 .cells = 2048,
                                 .sparse_cells = 64,
                                 .heads = 24,
                                 .key_heads = 2,
                                 .batches = 4,
                                 .mask_batches = 2,
                                 .max_bias = 8,
                                 .soft_cap = 2});
}

static void more_open_cells_than_the_hint_allows(void **state) {
    (void)state;
    // About half of the tokens fit the room for 128.
    check_sparse((struct sample){.tokens = 9, .cells = 8200, .sparse_cells = 128});
    CHECK(.tokens = 3, .heads = 16, .key_heads = 1, .cells = 9000, .sparse_cells = 300);
    CHECK(.tokens = 9, .heads = 16, .key_heads = 1, .sparse_cells = -1);
    CHECK(.tokens = 9, .heads = 16, .key_heads = 1, .sparse_cells = INT32_MAX);
}

static void quantised_caches(void **state) {
    (void)state;
    CHECK(.key_width = 128, .key_type = "q8_0", .value_type = "q4_0");
    CHECK(.key_type = "q4_0", .value_type = "q8_0");
    CHECK(.key_type = "q5_1", .value_type = "iq4_nl", .batches = 2, .cells = 264);
    CHECK(.key_width = 96, .key_type = "q8_0", .layout = LAYOUT_PACKED_ROWS);
}

static void values_outside_the_range_of_f16(void **state) {
    (void)state;
    CHECK(.query_size = 1e30F);
    CHECK(.query_size = 1e-30F);
    CHECK(.query_size = 1e6F, .key_size = 6e4F, .value_size = 6e4F, .mask = MASK_RISING);
    CHECK(.key_type = "bf16", .value_type = "f32", .key_size = 1e20F, .value_size = 1e-20F);
    CHECK(.key_type = "bf16", .value_type = "f32", .key_size = 1e-20F, .value_size = 1e30F, .cells = 264);
}

// A run of packed sums would overflow for the large ones, and lose the small ones in f16's subnormals.
static void values_of_every_size_that_f16_holds(void **state) {
    (void)state;
    static const float sizes[] = {1e-6F, 1e-4F, 1e-3F, 1e-2F, 500, 600, 6e4F};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        CHECK(.value_size = sizes[i], .seed = i);
        CHECK(.value_size = sizes[i], .key_size = sizes[i], .mask = MASK_RISING, .seed = i);
    }
}

// Equal weights and equal values make the largest sums that there can be.
static void equal_values_give_that_value(void **state) {
    (void)state;
    static const float sizes[] = {0x1p-11F, 511.75F, 2047, 65504};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct scene *scene = sample_create((struct sample){.mask = MASK_UNIFIED});
        struct ggml_tensor *node = scene->outputs[0];
        fill_with(node->src[SLOT_MASK], 0);
        fill_with(node->src[SLOT_KEYS], 1);
        fill_with(node->src[SLOT_VALUES], sizes[i]);
        assert_int_equal(compute_and_compare(scene), 0);
        scene_destroy(scene);
    }
}

static float *compute_node(struct scene *scene, struct ggml_tensor *node) {
    struct ggml_cgraph *graph = ggml_new_graph_custom(scene->context, 8, false);
    ggml_build_forward_expand(graph, node);
    assert_int_equal(ggml_backend_graph_compute(scene->backend, graph), GGML_STATUS_SUCCESS);
    return values_read(node);
}

// Computes tokens [first, first + count) of the scene's node as a node of their own, into the same bytes.
static float *compute_tokens(struct scene *scene, int first, int count) {
    const struct ggml_tensor *whole = scene->outputs[0];
    struct ggml_tensor node = *whole, queries = *whole->src[SLOT_QUERIES], mask = *whole->src[SLOT_MASK];
    node.src[SLOT_QUERIES] = &queries;
    node.src[SLOT_MASK] = &mask;
    node.ne[2] = queries.ne[1] = mask.ne[1] = count;
    queries.data = (char *)queries.data + first * queries.nb[1];
    mask.data = (char *)mask.data + first * mask.nb[1];
    return compute_node(scene, &node);
}

// The scene has 8 tokens. Returns how many results are rightly NaN or infinite.
static int64_t check_small_batches(struct scene *scene) {
    const size_t token_floats = scene->outputs[0]->nb[2] / sizeof(float);
    float *together = compute_tokens(scene, 0, 8);
    const int64_t non_finite = assert_matches_reference(scene->outputs[0], THROUGH_F16);
    for (int count = 1; count < 8; count++) {
        const int first = count * 5 % (9 - count);
        float *apart = compute_tokens(scene, first, count);
        assert_memory_equal(apart, together + first * token_floats, count * token_floats * sizeof(float));
        free(apart);
    }
    free(together);
    return non_finite;
}

static void a_token_has_the_same_bits_in_any_small_batch(void **state) {
    (void)state;
    static const struct sample samples[] = {
        {.tokens = 8, .sinks = true},
        {.tokens = 8, .heads = 16, .cells = 2304, .mask = MASK_SPARSE},
        {.tokens = 8, .heads = 32, .cells = 4608, .mask = MASK_SPARSE, .sparse_cells = 300},
        {.tokens = 8, .heads = 6, .cells = 512, .mask = MASK_RISING}};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct scene *scene = sample_create(samples[i]);
        assert_int_equal(check_small_batches(scene), 0);
        scene_destroy(scene);
    }
}

// The scene's node over only its first cells, into the same bytes.
static float *compute_cells(struct scene *scene, int cells) {
    const struct ggml_tensor *whole = scene->outputs[0];
    struct ggml_tensor node = *whole, keys = *whole->src[SLOT_KEYS], values = *whole->src[SLOT_VALUES],
                       mask = *whole->src[SLOT_MASK];
    node.src[SLOT_KEYS] = &keys;
    node.src[SLOT_VALUES] = &values;
    node.src[SLOT_MASK] = &mask;
    keys.ne[1] = values.ne[1] = mask.ne[0] = cells;
    return compute_node(scene, &node);
}

// In a batch, a token may come with more padding than alone.
static void masked_cells_at_the_end_change_no_bit(void **state) {
    (void)state;
    enum { CELLS = 19 * PADDING_CELLS };
    for (int seen = PADDING_CELLS; seen < CELLS; seen *= 4) {
        struct scene *scene =
            sample_create((struct sample){.heads = 6, .cells = CELLS, .sinks = true, .mask = MASK_RISING});
        struct ggml_tensor *node = scene->outputs[0], *mask = node->src[SLOT_MASK];
        float *biases = values_read(mask);
        for (int64_t i = 0; i < ggml_nelements(mask); i++) {
            biases[i] = i % mask->ne[0] < seen ? biases[i] : -INFINITY;
        }
        values_write(mask, biases);
        float *padded = compute_cells(scene, CELLS), *exact = compute_cells(scene, seen);
        assert_matches_reference(node, IN_F32);
        assert_memory_equal(padded, exact, ggml_nbytes(node));
        free(biases);
        free(padded);
        free(exact);
        scene_destroy(scene);
    }
}

enum { F16_INFINITY = 0x7c00, F16_MINUS_INFINITY = 0xfc00, F16_NAN = 0x7e00 };

// In every head, sets one element of an f16 row, or the scale of that element's block.
static void plant(struct ggml_tensor *cache, int64_t row, int64_t column, uint16_t bits) {
    for (int64_t head = 0; head < cache->ne[2]; head++) {
        const size_t block = column / ggml_blck_size(cache->type) * cache->nb[0];
        ggml_backend_tensor_set(cache, &bits, head * cache->nb[2] + row * cache->nb[1] + block, sizeof bits);
    }
}

// Under MASK_UNIFIED, each sequence sees other columns spoiled, and the last two tokens see the most.
static void plant_in_values(struct ggml_tensor *values) {
    const int64_t last_row = values->ne[1] - 1, last_column = values->ne[0] - 1;
    plant(values, 4, 0, F16_INFINITY);
    plant(values, last_row - 2, 1, F16_MINUS_INFINITY);
    plant(values, last_row - 1, last_column, F16_NAN);
    plant(values, last_row, 2, F16_INFINITY);
}

static void check_non_finite_values(struct sample sample) {
    struct scene *scene = sample_create(sample);
    struct ggml_tensor *node = scene->outputs[0];
    plant_in_values(node->src[SLOT_VALUES]);
    assert_int_in_range(compute_and_compare(scene), 1, ggml_nelements(node) - 1);
    scene_destroy(scene);
}

#define CHECK_NON_FINITE(...) check_non_finite_values((struct sample){__VA_ARGS__})

static void a_non_finite_value_reaches_only_the_queries_that_see_it(void **state) {
    (void)state;
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .tokens = 5);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .tokens = 20, .sinks = true);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .tokens = 65, .heads = 8, .cells = 704);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .tokens = 43, .heads = 6, .batches = 12, .cells = 72);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .tokens = 7, .cells = 4500);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .key_width = 200, .value_width = 128, .cells = 264);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .key_width = 576, .value_width = 512, .cells = 264);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .key_width = 8, .value_width = 72, .cells = 264);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .key_width = 65, .value_width = 67, .cells = 264);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .key_type = "q4_0", .value_type = "q8_0");
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .key_width = 128, .key_type = "q8_0", .value_type = "q4_0");
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .key_type = "q5_1", .value_type = "iq4_nl", .cells = 264);
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .tokens = 9, .heads = 16, .key_heads = 1, .cells = 256,
                     .sparse_cells = 128);
}

// With few registers, two workgroups share out these columns.
static void the_largest_tile_of_wide_values(void **state) {
    (void)state;
    CHECK_NON_FINITE(.mask = MASK_UNIFIED, .key_width = 72, .value_width = 200, .tokens = 33, .batches = 16,
                     .cells = 72);
}

static void a_non_finite_key_or_query_spoils_only_its_own_rows(void **state) {
    (void)state;
    for (int cells = 200; cells <= 600; cells += 400) {
        struct scene *scene =
            sample_create((struct sample){.mask = MASK_UNIFIED, .tokens = 6, .cells = cells});
        struct ggml_tensor *node = scene->outputs[0], *queries = node->src[SLOT_QUERIES];
        plant(node->src[SLOT_KEYS], cells - 1, 3, F16_NAN);
        ggml_backend_tensor_set(queries, &(float){NAN}, queries->nb[1], sizeof(float));
        // All heads of the last token, and one head of the second.
        assert_int_equal(compute_and_compare(scene), (node->ne[1] + 1) * node->ne[0]);
        scene_destroy(scene);
    }
}

static void a_token_keeps_its_bits_beside_non_finite_values(void **state) {
    (void)state;
    for (int cells = 200; cells <= 600; cells += 400) {
        struct scene *scene =
            sample_create((struct sample){.mask = MASK_UNIFIED, .tokens = 8, .cells = cells});
        plant_in_values(scene->outputs[0]->src[SLOT_VALUES]);
        assert_true(check_small_batches(scene) > 0);
        scene_destroy(scene);
    }
}

static void non_finite_values_in_listed_rows(void **state) {
    (void)state;
    require_newer_host();
    struct scene *scene =
        sample_create((struct sample){.mask = MASK_UNIFIED, .cache_rows = 500, .cells = 300});
    struct ggml_tensor *node = scene->outputs[0];
    float *rows = values_read(node->src[SLOT_CACHE_ROWS]);
    for (int cell = 280; cell < 300; cell++) {
        plant(node->src[SLOT_VALUES], (int64_t)fmaxf(rows[cell], 0), cell - 280, F16_INFINITY);
    }
    assert_int_in_range(compute_and_compare(scene), 1, ggml_nelements(node) - 1);
    free(rows);
    scene_destroy(scene);
}

// Only the last token sees the last cell.
static void check_row_past_the_cache(struct sample sample, int32_t row) {
    struct scene *scene = sample_create(sample);
    struct ggml_tensor *node = scene->outputs[0], *list = node->src[SLOT_CACHE_ROWS];
    assert_int_equal(compute_and_compare(scene), 0);
    float *before = values_read(node);
    // The last row is finite, so that reading it instead would show.
    for (int slot = SLOT_KEYS; slot <= SLOT_VALUES; slot++) {
        for (int64_t column = 0; column < node->src[slot]->ne[0]; column++) {
            plant(node->src[slot], sample.cache_rows - 1, column, 0);
        }
    }
    ggml_backend_tensor_set(list, &row, ggml_nbytes(list) - sizeof row, sizeof row);
    scene_compute(scene);
    float *after = values_read(node);
    const int64_t unharmed = ggml_nelements(node) - node->ne[0] * node->ne[1];
    assert_memory_equal(after, before, unharmed * sizeof(float));
    for (int64_t i = unharmed; i < ggml_nelements(node); i++) {
        assert_true(isnan(after[i]));
    }
    free(before);
    free(after);
    scene_destroy(scene);
}

static void a_listed_row_past_the_cache_gives_nan(void **state) {
    (void)state;
    require_newer_host();
    struct sample sample = {.mask = MASK_UNIFIED, .cache_rows = 5000, .cells = 300};
    check_row_past_the_cache(sample, sample.cache_rows);
    sample.cells = 200, sample.soft_cap = 2, sample.sinks = true;
    check_row_past_the_cache(sample, INT32_MAX);
    sample.key_type = "q4_1", sample.value_type = "q8_0";
    check_row_past_the_cache(sample, sample.cache_rows);
}

static void the_deepest_contexts_fit_their_scratch(void **state) {
    (void)state;
    static const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q5_1};
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = MIB, .no_alloc = true});
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        for (int tokens = 1; tokens <= 4096; tokens *= 8) {
            struct ggml_tensor *cache = ggml_new_tensor_3d(context, types[i], 512, 262144, 1);
            struct ggml_tensor *queries = ggml_new_tensor_3d(context, GGML_TYPE_F32, 512, tokens, 128);
            struct ggml_tensor *node = ggml_flash_attn_ext(context, queries, cache, cache, NULL, 1, 0, 0);
            // Within Vulkan's minimums, the largest queries cannot be allocated at all.
            const bool fits = ggml_nbytes(queries) <= gpu_device_caps(scoria_gpu())->limits.allocation_bytes;
            assert_int_equal(ggml_backend_supports_op(scoria_backend(), node), fits);
        }
    }
    ggml_free(context);
}

static void a_short_context_takes_one_dispatch(void **state) {
    (void)state;
    assert_int_equal(CHECK(.tokens = 4, .batches = 2, .cells = PADDING_CELLS), 1);
    assert_int_equal(CHECK(.tokens = 4, .batches = 2, .cells = 4 * PADDING_CELLS), 2);
}

static void a_cache_is_converted_in_rounds(void **state) {
    (void)state;
    const size_t dispatches =
        CHECK(.key_type = "q4_1", .heads = 32, .key_heads = 32, .tokens = 1, .cells = 2900);
    assert_true(dispatches > 4);
}

static void batches_and_tokens_go_in_parts(void **state) {
    (void)state;
    struct sample sample = {
        .key_width = 8, .value_width = 512, .heads = 64, .key_heads = 1, .mask = MASK_SPARSE};
    sample.cells = 1024, sample.tokens = 8, sample.batches = sample.mask_batches = 9;
    assert_true(check(sample) > 2);
    sample.cells = 8200, sample.tokens = 290, sample.batches = sample.mask_batches = 1;
    assert_true(check(sample) > 2);
    sample.cells = 4200, sample.sparse_cells = 1024, sample.tokens = 8,
    sample.batches = sample.mask_batches = 9;
    assert_true(check(sample) > 3);
    CHECK(.key_width = 512, .heads = 64, .key_heads = 1, .key_type = "q8_0", .tokens = 40, .cells = 4096,
          .mask = MASK_SPARSE, .sparse_cells = 128, .sinks = true);
}

// Usage: attention [VARIANT [all | brief | parts [few-registers]]]
int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_intended_variant_runs),
        cmocka_unit_test(cells_around_each_block_and_kv_split),
        cmocka_unit_test(rows_around_each_tile),
        cmocka_unit_test(head_sizes),
        cmocka_unit_test(sinks_slopes_and_caps),
        cmocka_unit_test(broadcasts_and_strides),
        cmocka_unit_test(listed_cache_rows),
        cmocka_unit_test(each_token_walks_its_own_sparse_indices),
        cmocka_unit_test(more_open_cells_than_the_hint_allows),
        cmocka_unit_test(quantised_caches),
        cmocka_unit_test(values_outside_the_range_of_f16),
        cmocka_unit_test(values_of_every_size_that_f16_holds),
        cmocka_unit_test(equal_values_give_that_value),
        cmocka_unit_test(a_token_has_the_same_bits_in_any_small_batch),
        cmocka_unit_test(a_non_finite_value_reaches_only_the_queries_that_see_it),
        cmocka_unit_test(the_largest_tile_of_wide_values),
        cmocka_unit_test(a_non_finite_key_or_query_spoils_only_its_own_rows),
        cmocka_unit_test(non_finite_values_in_listed_rows),
        cmocka_unit_test(a_listed_row_past_the_cache_gives_nan),
        cmocka_unit_test(a_short_context_takes_one_dispatch),
        cmocka_unit_test(the_deepest_contexts_fit_their_scratch),
    };
    // These take few pipelines.
    const struct CMUnitTest brief[] = {
        cmocka_unit_test(the_intended_variant_runs),           cmocka_unit_test(sinks_slopes_and_caps),
        cmocka_unit_test(values_of_every_size_that_f16_holds), cmocka_unit_test(equal_values_give_that_value),
        cmocka_unit_test(the_largest_tile_of_wide_values),
    };
    const struct CMUnitTest parts[] = {cmocka_unit_test(a_cache_is_converted_in_rounds),
                                       cmocka_unit_test(batches_and_tokens_go_in_parts)};
    const struct CMUnitTest fixed_bits[] = {
        cmocka_unit_test(a_token_keeps_its_bits_beside_non_finite_values)};
    const struct CMUnitTest defaults[] = {cmocka_unit_test(a_prompt_takes_the_kernel_that_suits_the_device),
                                          cmocka_unit_test(masked_cells_at_the_end_change_no_bit)};
    const char *mode = count > 2 ? arguments[2] : "";
    if (count > 1) {
        char names[128];
        forced_variant = arguments[1];
        (void)snprintf(names, sizeof names, "%s,attention_portable", forced_variant);
        setenv("SCORIA_VARIANT", names, 1);
    }
    if (count > 3) {
        // 64 for each thread, so that even the usual samples are cut as wide heads are on Intel.
        struct gpu_limits *limits = (struct gpu_limits *)&gpu_device_caps(scoria_gpu())->limits;
        limits->subgroup_register_bytes = 64 * 4 * limits->subgroup_size;
    }
    if (strcmp(mode, "brief") == 0) {
        return cmocka_run_group_tests(brief, NULL, NULL);
    }
    if (strcmp(mode, "parts") == 0) {
        return cmocka_run_group_tests(parts, NULL, NULL);
    }
    // The packed kernel sums a band in f32 if any row of the tile sees an unusual value. So it is only for
    // prompts.
    const bool is_packed = forced_variant && strcmp(forced_variant, "attention_tiled_f16") == 0;
    return cmocka_run_group_tests(tests, NULL, NULL) +
           (forced_variant ? 0 : cmocka_run_group_tests(defaults, NULL, NULL)) +
           (is_packed ? 0 : cmocka_run_group_tests(fixed_bits, NULL, NULL));
}
