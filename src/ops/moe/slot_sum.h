// The end of a mixture of experts, for each token:
//   result = sum over slots of (output * weight) [+ addends[0] [* sigmoid(gate)]] [+ addends[1]]
// Every kernel rounds each step, in this order.
#pragma once

#include "ops/moe/moe.h"

struct slot_sum {
    const struct value *weights;                       // [1, used, tokens]
    const struct value *addends[WEIGHTED_SUM_ADDENDS]; // laid out like the result
    const struct value *gates;                         // packed [1, tokens], or NULL
};
