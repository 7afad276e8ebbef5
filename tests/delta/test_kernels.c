// Each kernel of GATED_DELTA_NET, forced in turn, against the float64 recurrence.
// With the argument `full`, the cases that take a software driver too long to compile.
#include "delta/sample.h"
#include "delta/spy.h"
#include "ops/delta/choice.h"
#include "support/compare.h"
#include "support/values.h"

#define MAX_SEQUENCES 4

// PERMUTED has tokens before heads and gaps between rows. UNALIGNED has odd gaps and an odd offset.
enum spacing { PACKED, PERMUTED, UNALIGNED };

struct operands {
    const struct sample *sample;
    enum spacing spacing;
    float rows[MAX_SEQUENCES];
};

static struct ggml_tensor *input(struct scene *scene, enum ggml_type type, struct shape shape,
                                 const float *values) {
    struct ggml_tensor *tensor = scene_input(scene, type, shape);
    scene_set_values(scene, values);
    return tensor;
}

static struct ggml_tensor *spaced_input(struct scene *scene, size_t heads, const float *values) {
    const struct operands *operands = scene->parameters;
    const struct delta_sizes *sizes = &operands->sample->sizes;
    const bool permuted = operands->spacing == PERMUTED;
    const size_t gap = operands->spacing == PACKED ? 0 : permuted ? 16 : 4;
    const size_t row = sizeof(float) * sizes->head_size + gap;
    const size_t plane = row * heads * sizes->tokens;
    struct ggml_tensor *memory =
        input(scene, GGML_TYPE_F32, SHAPE(plane * sizes->sequences / sizeof(float)), values);
    return scene->inputs[scene->input_count - 1].tensor =
               ggml_view_4d(scene->context, memory, (int64_t)sizes->head_size, (int64_t)heads,
                            (int64_t)sizes->tokens, (int64_t)sizes->sequences,
                            permuted ? row * sizes->tokens : row, permuted ? row : row * heads, plane, gap);
}

// Raw gates and rows are encoded as the PrismML fork encodes them.
static void build_node(struct scene *scene) {
    const struct operands *operands = scene->parameters;
    const struct sample *sample = operands->sample;
    const struct delta_sizes *sizes = &sample->sizes;
    const size_t size = sizes->head_size;
    const struct shape betas = SHAPE(1, sizes->heads, sizes->tokens, sizes->sequences);
    const struct shape gates =
        SHAPE(sizes->per_channel ? size : 1, sizes->heads, sizes->tokens, sizes->sequences);
    struct ggml_tensor *node = ggml_gated_delta_net(
        scene->context, spaced_input(scene, sizes->key_heads, sample->queries),
        spaced_input(scene, sizes->key_heads, sample->keys),
        spaced_input(scene, sizes->heads, sample->values), input(scene, GGML_TYPE_F32, gates, sample->gates),
        input(scene, GGML_TYPE_F32, betas, sample->betas),
        input(scene, GGML_TYPE_F32, SHAPE(size, size, sizes->heads, sizes->sequences),
              sample->rows ? NULL : sample->states),
        (int64_t)sizes->snapshots);
    if (sample->rows) {
        node->src[5] = input(scene, GGML_TYPE_F32, SHAPE(size * size * sizes->heads, sample->state_count),
                             sample->states);
        node->src[6] = input(scene, GGML_TYPE_I32, SHAPE(sizes->sequences), operands->rows);
    }
    if (sample->gate_bias) {
        node->op_params[1] = 1;
        node->src[7] = input(scene, GGML_TYPE_F32, SHAPE(sizes->heads), sample->gate_bias);
        node->src[8] = input(scene, GGML_TYPE_F32, SHAPE(sizes->heads), sample->gate_scale);
    }
    scene_output(scene, node);
}

// On a new backend, which has no plan from an earlier candidate.
static float *run_sample(const struct sample *sample, enum spacing spacing, int candidate) {
    struct operands operands = {sample, spacing};
    for (size_t i = 0; sample->rows && i < sample->sizes.sequences; i++) {
        operands.rows[i] = (float)sample->rows[i];
    }
    ggml_backend_t backend = ggml_backend_dev_init(ggml_backend_get_device(scoria_backend()), NULL);
    struct scene *scene = scene_create(&(struct recipe){build_node, &operands}, backend);
    spy_force(candidate);
    spy_take_counts();
    scene_compute(scene);
    float *result = values_read(scene->outputs[0]);
    scene_destroy(scene);
    ggml_backend_free(backend);
    return result;
}

// The worst error so far, token by token and chunked.
static double worst_errors[2];

static void check_result(const struct sample *sample, const float *result) {
    const struct delta_sizes *sizes = &sample->sizes;
    double *worst = &worst_errors[spy_take_counts().chunked > 0];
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

static void check_spaced(struct sample_kind kind, enum spacing spacing) {
    struct sample sample = sample_make(kind);
    for (int candidate = 0; candidate < (sample.sizes.tokens > 8 ? delta_candidate_count : 1); candidate++) {
        float *result = run_sample(&sample, spacing, candidate);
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

static void forcing_a_candidate_runs_its_kernels(void **state) {
    (void)state;
    struct sample sample = sample_make((struct sample_kind){{.head_size = 32, .heads = 1, .tokens = 20}});
    for (int candidate = 0; candidate < delta_candidate_count; candidate++) {
        const bool chunked = !delta_candidates[candidate].team_columns &&
                             gpu_device_traits(scoria_gpu())->tier == GPU_TIER_COOPMAT;
        free(run_sample(&sample, PACKED, candidate));
        const struct spy_counts counts = spy_take_counts();
        assert_int_equal(counts.chunked > 0, chunked);
        assert_int_equal(counts.token_by_token > 0, !chunked);
    }
    sample_free(&sample);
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
            check_both_gate_forms(
                (struct sample_kind){{.head_size = 32, .heads = 2, .key_heads = 1, .tokens = tokens}});
        }
    }
}

static void snapshots(void **state) {
    (void)state;
    const size_t tokens_and_snapshots[][2] = {{3, 5},  {12, 12}, {18, 3},
                                              {19, 3}, {40, 20}, {DELTA_PIECE_TOKENS + 2, 4}};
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

// Where float64 gives a finite number. The others must be NaN or infinite.
static double error_of_line(const struct sample *sample, const float *result, size_t first, size_t step,
                            size_t count) {
    double error = 0, energy = 0;
    for (size_t i = first; i < first + count * step; i += step) {
        const double expected = sample->expected[i];
        if (!isfinite(expected) != !isfinite(result[i])) {
            return INFINITY;
        }
        error += isfinite(expected) ? pow(result[i] - expected, 2) : 0;
        energy += isfinite(expected) ? pow(expected, 2) : 0;
    }
    return error == 0 ? 0 : error / energy;
}

// Each row and each column must meet the tolerance by itself, however small it is.
static void check_lines(const struct sample *sample, const float *result, size_t first, size_t rows,
                        const char *part) {
    const size_t size = sample->sizes.head_size;
    for (size_t line = 0; line < rows + size; line++) {
        const bool is_row = line < rows;
        const double error = is_row ? error_of_line(sample, result, first + line * size, 1, size)
                                    : error_of_line(sample, result, first + line - rows, size, rows);
        if (error > DELTA_TOLERANCE) {
            fail_msg("error %g in %s %zu of the %s", error, is_row ? "row" : "column",
                     is_row ? line : line - rows, part);
        }
    }
}

// A token in the middle of the second chunk, and a column of the second workgroup.
enum { ODD_SIZE = 32, ODD_TOKENS = 40, ODD_TOKEN = 25, ODD_COLUMN = 21 };

typedef void sample_change(struct sample *sample, float amount);

// The change is to one head of one sequence, with both gate forms and every candidate.
static void check_changed(sample_change *change, float amount) {
    for (int per_channel = 0; per_channel < 2; per_channel++) {
        struct sample sample = sample_make((struct sample_kind){
            {.head_size = ODD_SIZE, .heads = 1, .tokens = ODD_TOKENS, .per_channel = per_channel}});
        change(&sample, amount);
        sample_update_expected(&sample);
        for (int candidate = 0; candidate < delta_candidate_count; candidate++) {
            float *result = run_sample(&sample, PACKED, candidate);
            check_lines(&sample, result, 0, ODD_TOKENS, "outputs");
            check_lines(&sample, result, delta_output_count(&sample.sizes), ODD_SIZE, "state");
            free(result);
        }
        sample_free(&sample);
    }
}

static void scale(float *values, size_t step, size_t count, float factor) {
    for (size_t i = 0; i < count; i++) {
        values[i * step] *= factor;
    }
}

static float *odd_row(float *rows, size_t width) {
    return rows + ODD_TOKEN * width;
}

static void scale_column(struct sample *sample, float factor) {
    scale(sample->values + ODD_COLUMN, ODD_SIZE, ODD_TOKENS, factor);
    scale(sample->states + (size_t)ODD_COLUMN * ODD_SIZE, 1, ODD_SIZE, factor);
}

static void scale_key_channel(struct sample *sample, float factor) {
    scale(sample->keys + ODD_COLUMN, ODD_SIZE, ODD_TOKENS, factor);
    scale(sample->states + ODD_COLUMN, ODD_SIZE, ODD_SIZE, factor);
}

static void scale_values_and_state(struct sample *sample, float factor) {
    scale(sample->values, 1, delta_output_count(&sample->sizes), factor);
    scale(sample->states, 1, delta_snapshot_count(&sample->sizes), factor);
}

static void scale_the_end_of_a_column(struct sample *sample, float factor) {
    scale(sample->values + (size_t)(ODD_TOKENS - 2) * ODD_SIZE + ODD_COLUMN, ODD_SIZE, 2, factor);
    const size_t width = sample->sizes.per_channel ? ODD_SIZE : 1;
    for (size_t i = 0; i < width; i++) {
        sample->gates[(ODD_TOKENS - 2) * width + i] = -100;
    }
}

static void scale_queries(struct sample *sample, float factor) {
    scale(sample->queries, 1, delta_output_count(&sample->sizes), factor);
}

static void scale_one_query(struct sample *sample, float factor) {
    scale(odd_row(sample->queries, ODD_SIZE), 1, ODD_SIZE, factor);
}

static void scale_one_token(struct sample *sample, float factor) {
    scale(odd_row(sample->values, ODD_SIZE), 1, ODD_SIZE, factor);
}

static void scale_one_value(struct sample *sample, float factor) {
    odd_row(sample->values, ODD_SIZE)[ODD_COLUMN] *= factor;
}

static void scale_one_key(struct sample *sample, float factor) {
    odd_row(sample->keys, ODD_SIZE)[ODD_COLUMN] *= factor;
}

static void scale_one_beta(struct sample *sample, float factor) {
    *odd_row(sample->betas, 1) *= factor;
}

static void set_one_gate(struct sample *sample, float gate) {
    const size_t width = sample->sizes.per_channel ? ODD_SIZE : 1;
    for (size_t i = 0; i < width; i++) {
        odd_row(sample->gates, width)[i] = gate;
    }
}

static void forget_a_large_state(struct sample *sample, float factor) {
    scale(sample->states, 1, delta_snapshot_count(&sample->sizes), factor);
    set_one_gate(sample, -60);
}

// Nothing is written, so the outputs are what is left of the state.
static void let_the_state_fade(struct sample *sample, float gate) {
    scale(sample->betas, 1, ODD_TOKENS, 0);
    set_one_gate(sample, gate);
}

static void columns_far_apart(void **state) {
    (void)state;
    const float factors[] = {1e-6F, 1e-7F, 1e-8F, 1e-9F, 1e-12F, 1e-25F, 1e6F, 1e8F, 1e20F};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        check_changed(scale_column, factors[i]);
    }
    check_changed(scale_the_end_of_a_column, 1e-12F);
    check_changed(scale_key_channel, 1e-8F);
    check_changed(scale_key_channel, 1e-14F);
}

static void tokens_far_apart(void **state) {
    (void)state;
    const float factors[] = {1e6F, 1e8F, 1e10F, 1e20F};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        check_changed(scale_one_token, factors[i]);
        check_changed(scale_one_value, factors[i]);
        check_changed(scale_one_query, factors[i]);
        check_changed(scale_one_query, 1 / factors[i]);
        check_changed(forget_a_large_state, factors[i]);
        check_changed(let_the_state_fade, -logf(factors[i]));
    }
}

static void both_ends_of_the_range_of_f32(void **state) {
    (void)state;
    const float factors[] = {1e-22F, 1e-25F, 1e-29F, 1e-31F, 1e30F, 1e36F};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        check_changed(scale_values_and_state, factors[i]);
        check_changed(scale_queries, factors[i]);
    }
}

static void a_non_finite_token_leaves_earlier_outputs_alone(void **state) {
    (void)state;
    sample_change *const changes[] = {scale_one_value, scale_one_query, scale_one_key, scale_one_beta,
                                      set_one_gate};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        check_changed(changes[i], NAN);
        check_changed(changes[i], INFINITY);
    }
}

// Whether a chunked candidate left these columns of one head with the bits of the token-by-token kernel.
static bool was_redone(const struct sample *sample, const float *chunked, const float *exact, size_t head,
                       size_t column) {
    const struct delta_sizes *sizes = &sample->sizes;
    const size_t first = delta_output_count(sizes) + (head * sizes->head_size + column) * sizes->head_size;
    size_t equal = 0;
    for (size_t i = first; i < first + sizes->head_size; i++) {
        equal += chunked[i] == exact[i];
    }
    return equal == sizes->head_size;
}

// Heads count over both sequences. Only the last one is odd, and only in its last column.
static void only_the_columns_that_need_it_are_redone(void **state) {
    (void)state;
    const size_t size = 128, heads = 4;
    for (enum gate_kind gates = GATES_MILD; gates <= GATES_RAW; gates++) {
        struct sample sample = sample_make((struct sample_kind){
            {.head_size = size, .heads = heads / 2, .tokens = 50, .sequences = 2}, gates});
        sample.values[delta_output_count(&sample.sizes) - 1] = 1e20F;
        float *exact = run_sample(&sample, PACKED, 0);
        for (int candidate = 0; candidate < delta_candidate_count; candidate++) {
            float *chunked = run_sample(&sample, PACKED, candidate);
            const uint32_t columns = spy_take_counts().chunked ? delta_candidates[candidate].scan.columns : 0;
            for (size_t i = 0; i < heads * size; i++) {
                assert_int_equal(was_redone(&sample, chunked, exact, i / size, i % size),
                                 columns == 0 || i >= heads * size - columns);
            }
            free(chunked);
        }
        free(exact);
        sample_free(&sample);
    }
}

// Candidates are timed on zeros.
static void zeros_are_not_redone(void **state) {
    (void)state;
    struct sample sample =
        sample_make((struct sample_kind){{.head_size = ODD_SIZE, .heads = 1, .tokens = ODD_TOKENS}});
    scale_values_and_state(&sample, 0);
    scale_queries(&sample, 0);
    scale(sample.keys, 1, delta_output_count(&sample.sizes), 0);
    sample_update_expected(&sample);
    spy_drop_redo(true);
    float *result = run_sample(&sample, PACKED, delta_candidate_count - 1);
    spy_drop_redo(false);
    check_result(&sample, result);
    free(result);
    sample_free(&sample);
}

// The second piece updates the state in place, and snapshots follow it.
static void a_later_piece_is_redone_from_its_own_state(void **state) {
    (void)state;
    const size_t tokens = DELTA_PIECE_TOKENS + 20;
    struct sample sample = sample_make((struct sample_kind){
        {.head_size = ODD_SIZE, .heads = 1, .tokens = tokens, .snapshots = 3}, GATES_NEAR_ZERO});
    sample.values[(tokens - 8) * ODD_SIZE + ODD_COLUMN] = NAN;
    sample_update_expected(&sample);
    for (int candidate = 0; candidate < delta_candidate_count; candidate++) {
        float *result = run_sample(&sample, PACKED, candidate);
        check_lines(&sample, result, 0, tokens + sample.sizes.snapshots * ODD_SIZE, "result");
        free(result);
    }
    sample_free(&sample);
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

static void check_batch_invariance(struct sample_kind kind) {
    struct sample sample = sample_make(kind);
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
    check_batch_invariance((struct sample_kind){{.head_size = 128, .heads = 2, .tokens = 8}, GATES_RAW});
    check_batch_invariance(
        (struct sample_kind){{.head_size = 128, .heads = 2, .tokens = 8, .per_channel = true}});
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
        cmocka_unit_test(forcing_a_candidate_runs_its_kernels),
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
        cmocka_unit_test(columns_far_apart),
        cmocka_unit_test(tokens_far_apart),
        cmocka_unit_test(both_ends_of_the_range_of_f32),
        cmocka_unit_test(a_non_finite_token_leaves_earlier_outputs_alone),
        cmocka_unit_test(only_the_columns_that_need_it_are_redone),
        cmocka_unit_test(zeros_are_not_redone),
        cmocka_unit_test(a_later_piece_is_redone_from_its_own_state),
        cmocka_unit_test(a_token_has_the_same_bits_in_batches_of_one_to_eight),
        cmocka_unit_test(malformed_nodes_are_declined),
    };
    const struct CMUnitTest slow_tests[] = {cmocka_unit_test(every_head_size_in_a_prompt),
                                            cmocka_unit_test(a_prompt_of_several_pieces)};
    const bool full = argc > 1 && strcmp(argv[1], "full") == 0;
    const int failures =
        full ? cmocka_run_group_tests(slow_tests, NULL, NULL) : cmocka_run_group_tests(tests, NULL, NULL);
    print_message("worst error: %.1e token by token, %.1e chunked\n", worst_errors[0], worst_errors[1]);
    return failures;
}
