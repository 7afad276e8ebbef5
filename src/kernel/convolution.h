// The causal convolution that feeds a recurrence, for kernels that recompute it for a few tokens
// (glsl/convolution.glsl):
//   result = SILU(SSM_CONV(CONCAT(history, fresh), filters) + biases)
// Its own dispatch still runs, beside theirs, since it keeps the history.
#pragma once

#include "kernel/builder.h"

// All are f32, and all but the fresh samples are packed. Those have packed channels and evenly spaced tokens.
struct convolution {
    const struct value *result;  // [channels, tokens, sequences]; NULL if there is no convolution
    const struct value *history; // [3, channels, sequences]
    const struct value *fresh;   // [tokens, channels, sequences]
    const struct value *filters; // [4, channels], at a multiple of 16 bytes
    const struct value *biases;  // [channels]; may be NULL
};

// For a fusion rule: recomputes the convolution of whose result `view` is a part.
bool convolution_recompute(struct builder *builder, const struct value *view,
                           struct convolution *convolution);
// Whether each token of `vectors`, [size, heads, tokens, sequences], lies in the same token of the result.
bool convolution_covers(const struct convolution *convolution, const struct value *vectors);
// From one token's fresh samples to the next, of all sequences.
uint64_t convolution_token_stride(const struct convolution *convolution);
// The address of the first token's fresh sample for the channel at which `vectors` start.
uint64_t convolution_sample_address(const struct convolution *convolution, const struct value *vectors);
