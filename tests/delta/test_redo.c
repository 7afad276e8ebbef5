// Inputs that the chunked scan cannot compute accurately: their columns are redone token by token, and no
// others are.
#include <math.h>

#include "delta/run.h"
#include "delta/spy.h"
#include "ops/delta/emit.h"
#include "support/compare.h"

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
enum {
    ODD_SIZE = 32,
    SCANNED = 40,
    ODD_TOKENS = SCANNED + DELTA_TAIL_TOKENS,
    ODD_TOKEN = 25,
    ODD_COLUMN = 21
};

typedef void sample_change(struct sample *sample, float amount);

// The change is to one head of one sequence, with both gate forms and every variant.
static void check_changed(sample_change *change, float amount) {
    for (int per_channel = 0; per_channel < 2; per_channel++) {
        struct sample sample = sample_make((struct sample_kind){
            {.head_size = ODD_SIZE, .heads = 1, .tokens = ODD_TOKENS, .per_channel = per_channel}});
        change(&sample, amount);
        sample_update_expected(&sample);
        FOR_EACH_VARIANT(variant) {
            float *result = run_sample(&sample, PACKED, variant->name);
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
    scale(sample->values + (size_t)(SCANNED - 2) * ODD_SIZE + ODD_COLUMN, ODD_SIZE, 2 + DELTA_TAIL_TOKENS,
          factor);
    const size_t width = sample->sizes.per_channel ? ODD_SIZE : 1;
    for (size_t i = 0; i < width; i++) {
        sample->gates[(SCANNED - 2) * width + i] = -100;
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

// Whether a chunked variant left this column of one head's outputs with the bits of the token-by-token
// kernel.
static bool was_redone(const struct sample *sample, const float *chunked, const float *exact, size_t head,
                       size_t column) {
    const struct delta_sizes *sizes = &sample->sizes;
    const size_t token_floats = sizes->heads * sizes->head_size;
    const size_t first =
        head / sizes->heads * sizes->tokens * token_floats + head % sizes->heads * sizes->head_size + column;
    size_t equal = 0;
    for (size_t token = 0; token < sizes->tokens; token++) {
        equal += chunked[first + token * token_floats] == exact[first + token * token_floats];
    }
    return equal == sizes->tokens;
}

// Heads count over both sequences. Only the last one is odd, and only in its last column.
static void only_the_columns_that_need_it_are_redone(void **state) {
    (void)state;
    const size_t size = 128, heads = 4;
    for (enum gate_kind gates = GATES_MILD; gates <= GATES_RAW; gates++) {
        struct sample sample = sample_make((struct sample_kind){
            {.head_size = size, .heads = heads / 2, .tokens = 50, .sequences = 2}, gates});
        sample.values[delta_output_count(&sample.sizes) - DELTA_TAIL_TOKENS * heads / 2 * size - 1] = 1e20F;
        float *exact = run_sample(&sample, PACKED, "delta_tokens_1");
        FOR_EACH_VARIANT(variant) {
            float *chunked = run_sample(&sample, PACKED, variant->name);
            const struct delta_scan_shape *scan = variant->parameters;
            const size_t columns = !spy_take_counts().chunked ? heads * size : scan ? scan->columns : 0;
            for (size_t i = 0; i < heads * size; i++) {
                assert_int_equal(was_redone(&sample, chunked, exact, i / size, i % size),
                                 i >= heads * size - columns);
            }
            free(chunked);
        }
        free(exact);
        sample_free(&sample);
    }
}

// Variants are timed on zeros.
static void zeros_are_not_redone(void **state) {
    (void)state;
    struct sample sample =
        sample_make((struct sample_kind){{.head_size = ODD_SIZE, .heads = 1, .tokens = ODD_TOKENS}});
    scale_values_and_state(&sample, 0);
    scale_queries(&sample, 0);
    scale(sample.keys, 1, delta_output_count(&sample.sizes), 0);
    sample_update_expected(&sample);
    spy_drop_redo(true);
    float *result = run_sample(&sample, PACKED, "delta_chunked_32");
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
    FOR_EACH_VARIANT(variant) {
        float *result = run_sample(&sample, PACKED, variant->name);
        check_lines(&sample, result, 0, tokens + sample.sizes.snapshots * ODD_SIZE, "result");
        free(result);
    }
    sample_free(&sample);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns_far_apart),
        cmocka_unit_test(tokens_far_apart),
        cmocka_unit_test(both_ends_of_the_range_of_f32),
        cmocka_unit_test(a_non_finite_token_leaves_earlier_outputs_alone),
        cmocka_unit_test(only_the_columns_that_need_it_are_redone),
        cmocka_unit_test(zeros_are_not_redone),
        cmocka_unit_test(a_later_piece_is_redone_from_its_own_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
