// The online softmax. Scores are kept in units of log 2. A row's state is the running max of its scores and the sum of
// exp2(score - running_max).

const float LOG2_E = 1.4426950408889634;
const float LOWEST_MAX = -3.4e38; // finite, so that a difference of running maxima is never NaN

// On the bits, since a driver may assume that it never compares a NaN.
bool is_zero(float sum) {
    return floatBitsToUint(sum) << 1 == 0;
}

float add_sink(float sum, float sink, float running_max) {
    precise const float total = sum + exp2(sink * LOG2_E - running_max);
    return total;
}

// A row with no cell gets 0.
float inverse_of_sum(float sum) {
    return is_zero(sum) ? 0 : 1 / sum;
}

// What turns a row's weighted values into its result.
float normaliser(uint head, float running_max, float sum) {
    if (args.sinks != 0) {
        sum = add_sink(sum, load_f32(args.sinks + head * 4), running_max);
    }
    return inverse_of_sum(sum);
}
