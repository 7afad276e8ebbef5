// The float64 reference against stored results of Hugging Face transformers.
#include "cases/delta.h"
#include "delta/vectors.h"
#include "support/test.h"

// The stored results were computed in f32, and none passes 4.
#define TOLERANCE 1e-6

static const struct delta_inputs scalar_inputs = {vector_queries, vector_keys,  vector_values,
                                                  vector_gates,   vector_betas, vector_states};

static void check(const struct delta_inputs *inputs, bool per_channel, const double *stored) {
    const struct delta_sizes sizes = {VECTOR_SIZES, .snapshots = 1, .per_channel = per_channel};
    double result[COUNT_OF(vector_scalar_result)];
    assert_int_equal(delta_output_count(&sizes) + delta_snapshot_count(&sizes), COUNT_OF(result));
    delta_reference(&sizes, inputs, result);
    for (size_t i = 0; i < COUNT_OF(result); i++) {
        assert_double_equal(result[i], stored[i], TOLERANCE);
    }
}

static void scalar_gates(void **state) {
    (void)state;
    check(&scalar_inputs, false, vector_scalar_result);
}

static void raw_gates(void **state) {
    (void)state;
    struct delta_inputs inputs = scalar_inputs;
    inputs.gate_bias = vector_gate_bias;
    inputs.gate_scale = vector_gate_scale;
    check(&inputs, false, vector_raw_result);
}

static void per_channel_gates(void **state) {
    (void)state;
    struct delta_inputs inputs = scalar_inputs;
    inputs.gates = vector_channel_gates;
    check(&inputs, true, vector_channel_result);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(scalar_gates), cmocka_unit_test(raw_gates),
                                       cmocka_unit_test(per_channel_gates)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
