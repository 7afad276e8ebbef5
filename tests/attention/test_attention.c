// FLASH_ATTN_EXT against float64. Most samples share one head size, since each other size is another
// pipeline.
#include <string.h>

#include "attention/reference.h"
#include "attention/sample.h"
#include "ops/attention/problem.h"
#include "support/compare.h"
#include "support/values.h"

// Scores of up to 64 carry an f32 rounding into the exponent.
#define IN_F32 2e-5
// Queries, decoded keys and values, and weights are each rounded to f16 once.
#define THROUGH_F16 2e-3

#define CHECK(...) check((struct sample){__VA_ARGS__})

static bool forbids_short_kernel, used_short_kernel;

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
bool __real_attention_short_shape(const struct gpu_traits *traits, const struct attention_problem *problem,
                                  struct attention_shape *shape);

bool __wrap_attention_short_shape(const struct gpu_traits *traits, const struct attention_problem *problem,
                                  struct attention_shape *shape) {
    used_short_kernel = !forbids_short_kernel && __real_attention_short_shape(traits, problem, shape);
    return used_short_kernel;
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

static bool stays_in_f32(const struct ggml_tensor *node) {
    const struct ggml_tensor *keys = node->src[SLOT_KEYS], *values = node->src[SLOT_VALUES];
    const bool portable = gpu_device_traits(scoria_gpu())->tier == GPU_TIER_PORTABLE ||
                          keys->type == GGML_TYPE_F32 || keys->type == GGML_TYPE_BF16;
    return (portable || used_short_kernel) && attention_reads_in_place(keys) &&
           attention_reads_in_place(values);
}

// Returns the number of dispatches.
static size_t check(struct sample sample) {
    struct scene *scene = sample_create(sample);
    used_short_kernel = false;
    scene_compute(scene);
    assert_matches_reference(scene->outputs[0], stays_in_f32(scene->outputs[0]) ? IN_F32 : THROUGH_F16);
    const size_t dispatches = scene_dispatch_count(scene);
    scene_destroy(scene);
    return dispatches;
}

static void cells_around_each_block_and_span(void **state) {
    (void)state;
    static const int counts[] = {1, 7, 8, 63, 64, 65, 127, 128, 129, 256, 257, 1023, 1024, 1025, 4500};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        CHECK(.cells = counts[i], .seed = i);
    }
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
static size_t check_picks(struct sample sample) {
    sample.heads = sample.heads ? sample.heads : 16;
    sample.key_heads = sample.key_heads ? sample.key_heads : 1;
    sample.mask = MASK_SPARSE;
    return check(sample);
}

static void each_token_walks_its_own_picks(void **state) {
    (void)state;
    // The list, then attention: one span takes all the picks.
    assert_int_equal(check_picks((struct sample){.tokens = 9, .cells = 4200, .picks = 128}), 2);
    check_picks((struct sample){.tokens = 12, .cells = 64, .picks = 8, .sinks = true}); // some have none
    check_picks((struct sample){.tokens = 2, .cells = 20000, .picks = 640, .spare_mask_columns = 8});
    check_picks((struct sample){.tokens = 9,
                                .cells = 2048,
                                .picks = 64,
                                .heads = 24,
                                .key_heads = 2,
                                .batches = 4,
                                .mask_batches = 2,
                                .max_bias = 8,
                                .soft_cap = 2});
}

static void more_picks_than_the_hint_allows(void **state) {
    (void)state;
    // About half of the tokens fit the room for 128.
    check_picks((struct sample){.tokens = 9, .cells = 8200, .picks = 128});
    CHECK(.tokens = 3, .heads = 16, .key_heads = 1, .cells = 9000, .picks = 300);
    CHECK(.tokens = 9, .heads = 16, .key_heads = 1, .picks = -1);
    CHECK(.tokens = 9, .heads = 16, .key_heads = 1, .picks = INT32_MAX);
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

// Computes tokens [first, first + count) of the scene's node as a node of their own, into the same bytes.
static float *compute_tokens(struct scene *scene, int first, int count) {
    const struct ggml_tensor *whole = scene->outputs[0];
    struct ggml_tensor node = *whole, queries = *whole->src[SLOT_QUERIES], mask = *whole->src[SLOT_MASK];
    node.src[SLOT_QUERIES] = &queries;
    node.src[SLOT_MASK] = &mask;
    node.ne[2] = queries.ne[1] = mask.ne[1] = count;
    queries.data = (char *)queries.data + first * queries.nb[1];
    mask.data = (char *)mask.data + first * mask.nb[1];
    struct ggml_cgraph *graph = ggml_new_graph_custom(scene->context, 8, false);
    ggml_build_forward_expand(graph, &node);
    assert_int_equal(ggml_backend_graph_compute(scene->backend, graph), GGML_STATUS_SUCCESS);
    return values_read(&node);
}

static void a_token_has_the_same_bits_in_any_small_batch(void **state) {
    (void)state;
    static const struct sample samples[] = {
        {.tokens = 8, .sinks = true},
        {.tokens = 8, .heads = 16, .cells = 2304, .mask = MASK_SPARSE},
        {.tokens = 8, .heads = 32, .cells = 4608, .mask = MASK_SPARSE, .picks = 300},
        {.tokens = 8, .heads = 6, .cells = 512, .mask = MASK_RISING}};
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct scene *scene = sample_create(samples[i]);
        const size_t token_floats = scene->outputs[0]->nb[2] / sizeof(float);
        float *together = compute_tokens(scene, 0, 8);
        assert_matches_reference(scene->outputs[0], THROUGH_F16);
        for (int count = 1; count < 8; count++) {
            const int first = count * 5 % (9 - count);
            float *apart = compute_tokens(scene, first, count);
            assert_memory_equal(apart, together + first * token_floats, count * token_floats * sizeof(float));
            free(apart);
        }
        free(together);
        scene_destroy(scene);
    }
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
            const bool fits =
                ggml_nbytes(queries) <= gpu_device_traits(scoria_gpu())->limits.allocation_bytes;
            assert_int_equal(ggml_backend_supports_op(scoria_backend(), node), fits);
        }
    }
    ggml_free(context);
}

static void a_short_context_takes_one_dispatch(void **state) {
    (void)state;
    const size_t dispatches = CHECK(.tokens = 4, .batches = 2, .cells = ATTENTION_SHORT_CELLS);
    assert_int_equal(dispatches, forbids_short_kernel ? 2 : 1);
}

static void a_cache_is_widened_in_rounds(void **state) {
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
    sample.cells = 4200, sample.picks = 1024, sample.tokens = 8, sample.batches = sample.mask_batches = 9;
    assert_true(check(sample) > 3);
    CHECK(.key_width = 512, .heads = 64, .key_heads = 1, .key_type = "q8_0", .tokens = 40, .cells = 4096,
          .mask = MASK_SPARSE, .picks = 128, .sinks = true);
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cells_around_each_block_and_span),
        cmocka_unit_test(rows_around_each_tile),
        cmocka_unit_test(head_sizes),
        cmocka_unit_test(sinks_slopes_and_caps),
        cmocka_unit_test(broadcasts_and_strides),
        cmocka_unit_test(listed_cache_rows),
        cmocka_unit_test(each_token_walks_its_own_picks),
        cmocka_unit_test(more_picks_than_the_hint_allows),
        cmocka_unit_test(quantised_caches),
        cmocka_unit_test(values_outside_the_range_of_f16),
        cmocka_unit_test(a_token_has_the_same_bits_in_any_small_batch),
        cmocka_unit_test(a_short_context_takes_one_dispatch),
        cmocka_unit_test(the_deepest_contexts_fit_their_scratch),
    };
    const struct CMUnitTest parts[] = {cmocka_unit_test(a_cache_is_widened_in_rounds),
                                       cmocka_unit_test(batches_and_tokens_go_in_parts)};
    forbids_short_kernel = count > 1;
    return count > 1 && strcmp(arguments[1], "parts") == 0 ? cmocka_run_group_tests(parts, NULL, NULL)
                                                           : cmocka_run_group_tests(tests, NULL, NULL);
}
