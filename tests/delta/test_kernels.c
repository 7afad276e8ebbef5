// Each kernel of GATED_DELTA_NET, forced in turn, against the float64 recurrence.
#include <math.h>

#include "delta/sample.h"
#include "ops/delta/choice.h"

enum layout { PACKED, PERMUTED, UNALIGNED };

// PERMUTED has tokens before heads and gaps between rows. UNALIGNED has odd gaps and an odd offset.
static struct ggml_tensor *new_vectors(struct rig *rig, const struct delta_sizes *sizes, size_t heads,
                                       enum layout layout) {
    const size_t gap = layout == PACKED ? 0 : layout == PERMUTED ? 16 : 4;
    const size_t row = sizeof(float) * sizes->head_size + gap;
    const size_t plane = row * heads * sizes->tokens;
    struct ggml_tensor *memory = ggml_new_tensor_1d(rig->context, GGML_TYPE_F32, (int64_t)(plane * sizes->sequences / 4));
    return ggml_view_4d(rig->context, memory, (int64_t)sizes->head_size, (int64_t)heads, (int64_t)sizes->tokens,
                        (int64_t)sizes->sequences, layout == PERMUTED ? row * sizes->tokens : row,
                        layout == PERMUTED ? row : row * heads, plane, gap);
}

// Raw gates and rows are encoded as the PrismML fork encodes them.
static struct ggml_tensor *new_node(struct rig *rig, const struct sample *sample, enum layout layout) {
    struct ggml_context *context = rig->context;
    const struct delta_sizes *sizes = &sample->sizes;
    const int64_t size = (int64_t)sizes->head_size;
    const int64_t heads = (int64_t)sizes->heads;
    const int64_t tokens = (int64_t)sizes->tokens;
    const int64_t sequences = (int64_t)sizes->sequences;
    struct ggml_tensor *node = ggml_gated_delta_net(
        context, new_vectors(rig, sizes, sizes->key_heads, layout), new_vectors(rig, sizes, sizes->key_heads, layout),
        new_vectors(rig, sizes, sizes->heads, layout),
        ggml_new_tensor_4d(context, GGML_TYPE_F32, sizes->per_channel ? size : 1, heads, tokens, sequences),
        ggml_new_tensor_4d(context, GGML_TYPE_F32, 1, heads, tokens, sequences),
        ggml_new_tensor_4d(context, GGML_TYPE_F32, size, size, heads, sequences), (int64_t)sizes->snapshots);
    if (sample->rows) {
        node->src[5] = ggml_new_tensor_2d(context, GGML_TYPE_F32, size * size * heads, (int64_t)sample->state_count);
        node->src[6] = ggml_new_tensor_1d(context, GGML_TYPE_I32, sequences);
    }
    if (sample->gate_bias) {
        node->op_params[1] = 1;
        node->src[7] = ggml_new_tensor_1d(context, GGML_TYPE_F32, heads);
        node->src[8] = ggml_new_tensor_1d(context, GGML_TYPE_F32, heads);
    }
    return node;
}

static float *run_sample(const struct sample *sample, enum layout layout, int candidate) {
    struct rig rig = rig_open();
    struct ggml_tensor *node = new_node(&rig, sample, layout);
    ggml_build_forward_expand(rig.graph, node);
    rig_allocate(&rig);
    const void *sources[] = {sample->queries, sample->keys, sample->values,    sample->gates,     sample->betas,
                             sample->states,  sample->rows, sample->gate_bias, sample->gate_scale};
    for (size_t slot = 0; slot < COUNT_OF(sources); slot++) {
        if (sources[slot]) {
            rig_write(node->src[slot], sources[slot]);
        }
    }
    rig_force(candidate);
    rig_run(&rig);
    float *result = rig_read(node);
    rig_close(&rig);
    return result;
}

// The worst error so far, token by token and chunked.
static double worst_errors[2];

static void check_result(const struct sample *sample, const float *result) {
    const struct delta_sizes *sizes = &sample->sizes;
    double *worst = &worst_errors[rig_dispatches("delta_scan") > 0];
    *worst = fmax(*worst, sample_check_outputs(sample, result));
    for (size_t slot = 0; slot < sizes->snapshots; slot++) {
        const float *snapshot = result + delta_output_count(sizes) + slot * delta_snapshot_count(sizes);
        if (slot < sizes->tokens) {
            *worst = fmax(*worst, sample_check_snapshot(sample, slot, snapshot));
        }
        for (size_t i = 0; slot >= sizes->tokens && i < delta_snapshot_count(sizes); i++) {
            assert_true(isnan(snapshot[i]));
        }
    }
}

static void check_layout(struct recipe recipe, enum layout layout) {
    struct sample sample = sample_make(recipe);
    for (int candidate = 0; candidate < (sample.sizes.tokens > 8 ? delta_candidate_count : 1); candidate++) {
        float *result = run_sample(&sample, layout, candidate);
        check_result(&sample, result);
        free(result);
    }
    sample_free(&sample);
}

static void check(struct recipe recipe) {
    check_layout(recipe, PACKED);
}

static void check_both_gate_forms(struct recipe recipe) {
    check(recipe);
    recipe.sizes.per_channel = true;
    check(recipe);
}

static void forcing_a_candidate_runs_its_kernels(void **state) {
    (void)state;
    struct sample sample = sample_make((struct recipe){{.head_size = 32, .heads = 1, .tokens = 20}});
    for (int candidate = 0; candidate < delta_candidate_count; candidate++) {
        const bool chunked = !delta_candidates[candidate].team_columns && rig_has_matrices();
        free(run_sample(&sample, PACKED, candidate));
        assert_int_equal(rig_dispatches("delta_scan") > 0, chunked);
        assert_int_equal(rig_dispatches("delta_tokens") > 0, !chunked);
    }
    sample_free(&sample);
}

static void every_head_size(void **state) {
    (void)state;
    for (size_t size = 16; size <= 256; size *= 2) {
        check_both_gate_forms((struct recipe){{.head_size = size, .heads = 2, .tokens = 35}});
    }
}

static void raw_gates(void **state) {
    (void)state;
    check((struct recipe){{.head_size = 128, .heads = 4, .tokens = 1}, GATES_RAW});
    check((struct recipe){{.head_size = 128, .heads = 8, .key_heads = 4, .tokens = 1, .sequences = 2}, GATES_RAW});
    check((struct recipe){{.head_size = 128, .heads = 4, .tokens = 64}, GATES_RAW});
}

static void rows_mode(void **state) {
    (void)state;
    for (size_t tokens = 2; tokens < 50; tokens += 32) {
        const struct delta_sizes sizes = {.head_size = 128, .heads = 4, .tokens = tokens, .sequences = 2, .snapshots = 2};
        check((struct recipe){sizes, GATES_RAW, .cache_rows = 5});
    }
    check_both_gate_forms((struct recipe){{.head_size = 32, .heads = 2, .tokens = 20, .sequences = 3}, .cache_rows = 2});
}

static void a_row_outside_the_cache_gives_nan(void **state) {
    (void)state;
    struct sample sample =
        sample_make((struct recipe){{.head_size = 32, .heads = 1, .tokens = 20, .sequences = 2}, .cache_rows = 3});
    const size_t half = delta_output_count(&sample.sizes) / 2;
    for (int candidate = 0; candidate < delta_candidate_count; candidate++) {
        sample.rows[1] = candidate % 2 ? -1 : 3;
        float *result = run_sample(&sample, PACKED, candidate);
        assert_true(relative_squared_error(result, sample.expected, half) <= DELTA_TOLERANCE);
        for (size_t i = half; i < 2 * half; i++) {
            assert_true(isnan(result[i]));
        }
        free(result);
    }
    sample_free(&sample);
}

static void both_sides_of_every_edge(void **state) {
    (void)state;
    const size_t edges[] = {8, 16, 32, 48, 64, DELTA_PIECE_TOKENS};
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        for (size_t tokens = edges[i] - 1; tokens <= edges[i] + 1; tokens++) {
            check_both_gate_forms((struct recipe){{.head_size = 32, .heads = 2, .key_heads = 1, .tokens = tokens}});
        }
    }
}

static void snapshots(void **state) {
    (void)state;
    const size_t tokens_and_snapshots[][2] = {{3, 5}, {12, 12}, {18, 3}, {19, 3}, {40, 20}, {DELTA_PIECE_TOKENS + 2, 4}};
    for (size_t i = 0; i < COUNT_OF(tokens_and_snapshots); i++) {
        check_both_gate_forms((struct recipe){{.head_size = 32,
                                               .heads = 1,
                                               .tokens = tokens_and_snapshots[i][0],
                                               .sequences = 2,
                                               .snapshots = tokens_and_snapshots[i][1]}});
    }
}

static void strided_operands(void **state) {
    (void)state;
    const struct recipe recipe = {{.head_size = 32, .heads = 6, .key_heads = 2, .tokens = 21, .sequences = 2}};
    check_layout(recipe, PERMUTED);
    check_layout(recipe, UNALIGNED);
}

static void gates_near_zero_over_4096_tokens(void **state) {
    (void)state;
    check_both_gate_forms((struct recipe){{.head_size = 32, .heads = 1, .tokens = 4096}, GATES_NEAR_ZERO});
    check((struct recipe){{.head_size = 128, .heads = 1, .tokens = 4096}, GATES_NEAR_ZERO});
}

static void check_extreme(struct recipe recipe) {
    recipe.sizes = (struct delta_sizes){.head_size = 128, .heads = 1, .tokens = 50};
    check_both_gate_forms(recipe);
}

static void gates_of_minus_100(void **state) {
    (void)state;
    check_extreme((struct recipe){.gates = GATES_MINUS_100});
}

static void identical_keys_with_beta_one(void **state) {
    (void)state;
    check_extreme((struct recipe){.identical_keys = true});
}

static void strong_and_weak_gates_in_one_head(void **state) {
    (void)state;
    check_extreme((struct recipe){.gates = GATES_MIXED});
}

static void scaled_inputs(void **state) {
    (void)state;
    const float scales[] = {1e-6F, 1e6F, 1e-20F, 1e20F};
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        check_extreme((struct recipe){.value_scale = scales[i], .state_scale = scales[i]});
        check_extreme((struct recipe){.query_scale = scales[i]});
        // The state has to change its own scale.
        check_extreme((struct recipe){.gates = GATES_MIXED, .value_scale = scales[i]});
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
    float *result = run_sample(&batch, PACKED, delta_candidate_count - 1);
    memcpy(states, result + delta_output_count(&batch.sizes), delta_snapshot_count(sizes) * sizeof(float));
    return result;
}

static void check_batch_invariance(struct recipe recipe) {
    struct sample sample = sample_make(recipe);
    const size_t token_floats = sample.sizes.head_size * sample.sizes.heads;
    const size_t state_bytes = delta_snapshot_count(&sample.sizes) * sizeof(float);
    float *together = run_sample(&sample, PACKED, 0);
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
    check_batch_invariance((struct recipe){{.head_size = 128, .heads = 2, .tokens = 8}, GATES_RAW});
    check_batch_invariance((struct recipe){{.head_size = 128, .heads = 2, .tokens = 8, .per_channel = true}});
}

static void malformed_nodes_are_declined(void **state) {
    (void)state;
    struct sample sample = sample_make((struct recipe){{.head_size = 16, .heads = 2, .tokens = 2}, GATES_RAW, .cache_rows = 3});
    struct rig rig = rig_open();
    const struct ggml_tensor *node = new_node(&rig, &sample, PACKED);
    struct ggml_tensor broken[] = {*node, *node, *node, *node, *node, *node, *node, *node, *node};
    broken[0].op_params[1] = 2;
    broken[1].op_params[1] = 0; // with dt_bias and a still there
    broken[2].op_params[2] = 1;
    broken[3].op_params[0] = 2; // with no room for a second snapshot
    broken[4].src[8] = NULL;
    broken[5].src[9] = node->src[8];
    broken[6].src[6] = NULL; // with the cache still there
    broken[7].src[6] = node->src[7];
    broken[8].src[3] = ggml_dup_tensor(rig.context, node->src[2]); // raw gates for each channel
    assert_true(ggml_backend_supports_op(rig.backend, node));
    for (size_t i = 0; i < COUNT_OF(broken); i++) {
        assert_false(ggml_backend_supports_op(rig.backend, &broken[i]));
    }
    rig_close(&rig);
    sample_free(&sample);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forcing_a_candidate_runs_its_kernels),
        cmocka_unit_test(every_head_size),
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
        cmocka_unit_test(malformed_nodes_are_declined),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    print_message("worst error: %.1e token by token, %.1e chunked\n", worst_errors[0], worst_errors[1]);
    return failures;
}
