// The end of a mixture of experts, for each token:
//   result = sum over slots of (output * weight) [+ addends[0] [* sigmoid(gate)]] [+ addends[1]]
// Every kernel rounds each step, in this order.
#pragma once

#include "ops/experts/experts.h"

struct slot_sum {
    const struct ggml_tensor *weights;                       // [1, used, tokens]
    const struct ggml_tensor *addends[WEIGHTED_SUM_ADDENDS]; // laid out like the result
    const struct ggml_tensor *gates;                         // packed [1, tokens], or NULL
};
