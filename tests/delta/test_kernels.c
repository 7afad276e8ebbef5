// Each kernel of GATED_DELTA_NET, forced in turn, against the float64 recurrence.
// With the argument `full`, the cases that take a software driver too long to compile.
#include <math.h>

#include "delta/run.h"
#include "delta/spy.h"
#include "ops/delta/emit.h"
#include "support/compare.h"
#include "support/values.h"

static void check_spaced(struct sample_kind kind, enum spacing spacing) {
    struct sample sample = sample_make(kind);
    for (size_t i = 0; i < (sample.sizes.tokens > MAX_FIXED_TOKENS ? delta_family.variant_count : 1); i++) {
        float *result = run_sample(&sample, spacing, delta_family.variants[i].name);
        check_result(&sample, result);
        free(result);
    }
    sample_free(&sample);
}

static void check(struct sample_kind kind) {
    check_spaced(kind, PACKED);
}

static void check_both_gate_forms(struct sample_kind kind) {
    check(kind);
    kind.sizes.per_channel = true;
    check(kind);
}

static void forcing_a_variant_runs_its_kernels(void **state) {
    (void)state;
    struct sample sample = sample_make((struct sample_kind){{.head_size = 32, .heads = 1, .tokens = 20}});
    FOR_EACH_VARIANT(variant) {
        ggml_backend_t backend = backend_forcing(variant->name);
        struct scene *scene =
            scene_create(&(struct recipe){build_node, &(struct operands){&sample}}, backend);
        spy_take_counts();
        const bool chunked = scene_runs_forced(scene, variant->name) && strstr(variant->name, "chunked");
        const struct spy_counts counts = spy_take_counts();
        assert_int_equal(counts.chunked > 0, chunked);
        assert_int_equal(counts.token_by_token > 0, !chunked);
        scene_destroy(scene);
        ggml_backend_free(backend);
    }
    sample_free(&sample);
}

static void assert_scan(struct gpu_caps caps, uint32_t head_size, uint32_t bands, bool is_compact) {
    const struct delta_scan_shape shape =
        delta_scan_fit(&caps, &(struct delta_net){.head_size = head_size}, (struct delta_scan_shape){16, 4});
    assert_int_equal(shape.bands, bands);
    assert_int_equal(shape.is_compact, is_compact);
}

static void the_scan_fits_the_registers_and_the_listed_tiles(void **state) {
    (void)state;
    const struct gpu_caps h100 = {.matrix = {16, 16, 16}, .float16_sums = 1, .limits.subgroup_size = 32};
    assert_scan(h100, 128, 4, false);
    assert_scan(h100, 256, 4, false);
    struct gpu_caps rdna3 = h100, without_f16_sums = h100;
    rdna3.tile_layout = (struct gpu_tile_layout){.parts = 1, .row_lanes = 16};
    assert_scan(rdna3, 128, 8, false);
    without_f16_sums.float16_sums = 0;
    assert_scan(without_f16_sums, 128, 2, true);
    const struct gpu_caps xe2 = {.matrix = {8, 16, 16},
                                 .float16_sums = 1,
                                 .limits = {.subgroup_size = 16, .subgroup_register_bytes = 8 * KIB}};
    assert_scan(xe2, 128, 4, true);
    assert_scan(xe2, 16, 1, true);
}

static void check_head_sizes(size_t tokens) {
    for (size_t size = 16; size <= 256; size *= 2) {
        check_both_gate_forms((struct sample_kind){{.head_size = size, .heads = 2, .tokens = tokens}});
    }
}

static void every_head_size_in_a_small_batch(void **state) {
    (void)state;
    check_head_sizes(7);
}

static void every_head_size_in_a_prompt(void **state) {
    (void)state;
    check_head_sizes(35);
}

// The pieces take turns with two areas of scratch.
static void a_prompt_of_several_pieces(void **state) {
    (void)state;
    check_both_gate_forms(
        (struct sample_kind){{.head_size = 128, .heads = 16, .tokens = 700, .sequences = 4}});
}

static void raw_gates(void **state) {
    (void)state;
    check((struct sample_kind){{.head_size = 128, .heads = 4, .tokens = 1}, GATES_RAW});
    check((struct sample_kind){{.head_size = 128, .heads = 8, .key_heads = 4, .tokens = 1, .sequences = 2},
                               GATES_RAW});
    check((struct sample_kind){{.head_size = 128, .heads = 4, .tokens = 64}, GATES_RAW});
}

static void rows_mode(void **state) {
    (void)state;
    for (size_t tokens = 2; tokens < 50; tokens += 32) {
        const struct delta_sizes sizes = {
            .head_size = 128, .heads = 4, .tokens = tokens, .sequences = 2, .snapshots = 2};
        check((struct sample_kind){sizes, GATES_RAW, .cache_rows = 5});
    }
    check_both_gate_forms(
        (struct sample_kind){{.head_size = 32, .heads = 2, .tokens = 20, .sequences = 3}, .cache_rows = 2});
}

static void a_row_outside_the_cache_gives_nan(void **state) {
    (void)state;
    struct sample sample = sample_make(
        (struct sample_kind){{.head_size = 32, .heads = 1, .tokens = 20, .sequences = 2}, .cache_rows = 3});
    const size_t half = delta_output_count(&sample.sizes) / 2;
    FOR_EACH_VARIANT(variant) {
        sample.rows[1] = (variant - delta_family.variants) % 2 ? -1 : 3;
        float *result = run_sample(&sample, PACKED, variant->name);
        assert_true(compare_nmse(result, sample.expected, half) <= DELTA_TOLERANCE);
        for (size_t i = half; i < 2 * half; i++) {
            assert_true(isnan(result[i]));
        }
        free(result);
    }
    sample_free(&sample);
}

static void both_sides_of_every_edge(void **state) {
    (void)state;
    enum { TAIL = DELTA_TAIL_TOKENS };
    const size_t edges[] = {8,         8 + TAIL,  16 + TAIL,          32 + TAIL,
                            48 + TAIL, 64 + TAIL, DELTA_PIECE_TOKENS, DELTA_PIECE_TOKENS + TAIL};
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        for (size_t tokens = edges[i] - 1; tokens <= edges[i] + 1; tokens++) {
            check_both_gate_forms(
                (struct sample_kind){{.head_size = 32, .heads = 2, .key_heads = 1, .tokens = tokens}});
        }
    }
}

static void snapshots(void **state) {
    (void)state;
    const size_t tokens_and_snapshots[][2] = {{3, 5},  {12, 12}, {18, 3},
                                              {19, 3}, {40, 20}, {DELTA_PIECE_TOKENS + 9, 4}};
    for (size_t i = 0; i < COUNT_OF(tokens_and_snapshots); i++) {
        check_both_gate_forms((struct sample_kind){{.head_size = 32,
                                                    .heads = 1,
                                                    .tokens = tokens_and_snapshots[i][0],
                                                    .sequences = 2,
                                                    .snapshots = tokens_and_snapshots[i][1]}});
    }
}

static void strided_operands(void **state) {
    (void)state;
    const struct sample_kind kind = {
        {.head_size = 32, .heads = 6, .key_heads = 2, .tokens = 21, .sequences = 2}};
    check_spaced(kind, PERMUTED);
    check_spaced(kind, UNALIGNED);
}

static void gates_near_zero_over_4096_tokens(void **state) {
    (void)state;
    check_both_gate_forms(
        (struct sample_kind){{.head_size = 32, .heads = 1, .tokens = 4096}, GATES_NEAR_ZERO});
    check((struct sample_kind){{.head_size = 128, .heads = 1, .tokens = 4096}, GATES_NEAR_ZERO});
}

static void check_extreme(struct sample_kind kind) {
    kind.sizes = (struct delta_sizes){.head_size = 128, .heads = 1, .tokens = 50};
    check_both_gate_forms(kind);
}

static void gates_of_minus_100(void **state) {
    (void)state;
    check_extreme((struct sample_kind){.gates = GATES_MINUS_100});
}

static void identical_keys_with_beta_one(void **state) {
    (void)state;
    check_extreme((struct sample_kind){.identical_keys = true});
}

static void strong_and_weak_gates_in_one_head(void **state) {
    (void)state;
    check_extreme((struct sample_kind){.gates = GATES_MIXED});
}

static void scaled_inputs(void **state) {
    (void)state;
    const float scales[] = {1e-6F, 1e6F, 1e-20F, 1e20F};
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        check_extreme((struct sample_kind){.value_scale = scales[i], .state_scale = scales[i]});
        check_extreme((struct sample_kind){.query_scale = scales[i]});
        // The state has to change its own scale.
        check_extreme((struct sample_kind){.gates = GATES_MIXED, .value_scale = scales[i]});
    }
}

// Runs tokens [first, first + count) from `states`, which it then replaces.
static float *run_batch(const struct sample *whole, size_t first, size_t count, float *states) {
    const struct delta_sizes *sizes = &whole->sizes;
    const size_t rows = first * sizes->heads;
    struct sample batch = *whole;
    batch.sizes.tokens = count;
    batch.queries += rows * sizes->head_size;
    batch.keys += rows * sizes->head_size;
    batch.values += rows * sizes->head_size;
    batch.gates += rows * (sizes->per_channel ? sizes->head_size : 1);
    batch.betas += rows;
    batch.states = states;
    float *result = run_sample(&batch, PACKED, "delta_chunked_32");
    memcpy(states, result + delta_output_count(&batch.sizes), delta_snapshot_count(sizes) * sizeof(float));
    return result;
}

static void check_batch_invariance(struct sample_kind kind) {
    struct sample sample = sample_make(kind);
    const size_t token_floats = sample.sizes.head_size * sample.sizes.heads;
    const size_t state_bytes = delta_snapshot_count(&sample.sizes) * sizeof(float);
    float *together = run_sample(&sample, PACKED, "delta_tokens_1");
    float *states = malloc(state_bytes);
    for (size_t batch = 1; batch < 8; batch++) {
        memcpy(states, sample.states, state_bytes);
        for (size_t first = 0; first < 8; first += batch) {
            const size_t count = min_u64(batch, 8 - first);
            float *apart = run_batch(&sample, first, count, states);
            assert_memory_equal(apart, together + first * token_floats, count * token_floats * sizeof(float));
            free(apart);
        }
        assert_memory_equal(states, together + 8 * token_floats, state_bytes);
    }
    free(states);
    free(together);
    sample_free(&sample);
}

static void a_token_has_the_same_bits_in_batches_of_one_to_eight(void **state) {
    (void)state;
    check_batch_invariance((struct sample_kind){{.head_size = 128, .heads = 2, .tokens = 8}, GATES_RAW});
    check_batch_invariance(
        (struct sample_kind){{.head_size = 128, .heads = 2, .tokens = 8, .per_channel = true}});
}

// Speculative decoding keeps a snapshot for each token that it may roll back.
static void snapshots_change_no_bit_of_a_prompt(void **state) {
    (void)state;
    for (size_t snapshots = 2; snapshots <= MAX_FIXED_TOKENS; snapshots += 3) {
        struct sample kept = sample_make(
            (struct sample_kind){{.head_size = 32, .heads = 2, .tokens = 60, .snapshots = snapshots}});
        struct sample plain = kept;
        plain.sizes.snapshots = 1;
        FOR_EACH_VARIANT(variant) {
            float *with = run_sample(&kept, PACKED, variant->name),
                  *without = run_sample(&plain, PACKED, variant->name);
            assert_memory_equal(with, without,
                                (delta_output_count(&plain.sizes) + delta_snapshot_count(&plain.sizes)) *
                                    sizeof(float));
            free(with);
            free(without);
        }
        sample_free(&kept);
    }
}

static void malformed_nodes_are_declined(void **state) {
    (void)state;
    struct sample sample = sample_make(
        (struct sample_kind){{.head_size = 16, .heads = 2, .tokens = 2}, GATES_RAW, .cache_rows = 3});
    struct scene *scene =
        scene_create(&(struct recipe){build_node, &(struct operands){&sample}}, scoria_backend());
    const struct ggml_tensor *node = scene->outputs[0];
    struct ggml_tensor broken[] = {*node, *node, *node, *node, *node, *node, *node, *node, *node};
    broken[0].op_params[1] = 2;
    broken[1].op_params[1] = 0; // with dt_bias and a still there
    broken[2].op_params[2] = 1;
    broken[3].op_params[0] = 2; // with no room for a second snapshot
    broken[4].src[8] = NULL;
    broken[5].src[9] = node->src[8];
    broken[6].src[6] = NULL; // with the cache still there
    broken[7].src[6] = node->src[7];
    broken[8].src[3] = ggml_dup_tensor(scene->context, node->src[2]); // raw gates for each channel
    assert_true(ggml_backend_supports_op(scene->backend, node));
    for (size_t i = 0; i < COUNT_OF(broken); i++) {
        assert_false(ggml_backend_supports_op(scene->backend, &broken[i]));
    }
    scene_destroy(scene);
    sample_free(&sample);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forcing_a_variant_runs_its_kernels),
        cmocka_unit_test(the_scan_fits_the_registers_and_the_listed_tiles),
        cmocka_unit_test(every_head_size_in_a_small_batch),
        cmocka_unit_test(raw_gates),
        cmocka_unit_test(rows_mode),
        cmocka_unit_test(a_row_outside_the_cache_gives_nan),
        cmocka_unit_test(both_sides_of_every_edge),
        cmocka_unit_test(snapshots),
        cmocka_unit_test(strided_operands),
        cmocka_unit_test(gates_near_zero_over_4096_tokens),
        cmocka_unit_test(gates_of_minus_100),
        cmocka_unit_test(identical_keys_with_beta_one),
        cmocka_unit_test(strong_and_weak_gates_in_one_head),
        cmocka_unit_test(scaled_inputs),
        cmocka_unit_test(a_token_has_the_same_bits_in_batches_of_one_to_eight),
        cmocka_unit_test(snapshots_change_no_bit_of_a_prompt),
        cmocka_unit_test(malformed_nodes_are_declined),
    };
    const struct CMUnitTest slow_tests[] = {cmocka_unit_test(every_head_size_in_a_prompt),
                                            cmocka_unit_test(a_prompt_of_several_pieces)};
    const bool full = argc > 1 && strcmp(argv[1], "full") == 0;
    const int failures =
        full ? cmocka_run_group_tests(slow_tests, NULL, NULL) : cmocka_run_group_tests(tests, NULL, NULL);
    print_worst_errors();
    return failures;
}
