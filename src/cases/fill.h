// Seeded contents for a tensor in host memory. Equal arguments give equal bytes in every process.
#pragma once

#include "base/support.h"
#include "ggml.h"

// Each names the fields of `struct contents` that it uses.
enum fill {
    // From `least` to `most`; integers include both ends. Quantised types go through ggml's quantiser, except
    // that IQ1 and IQ2 get random blocks of about that size.
    FILL_UNIFORM,
    // The same, with the standard normal distribution.
    FILL_NORMAL,
    // Weights or a KV cache of any type, without a quantiser: random bytes, drawn until each block's largest
    // magnitude is from `least` to `most`. They reach codes and scales that
    // no quantiser would write. A type without blocks is uniform from -`most` to `most`.
    FILL_RANDOM_BLOCKS,
    // The same, except that f16 scales are just below the least normal f16, and in every fourth block just
    // above it. The scales of real Q6_K weights are nearly all subnormal, and a driver may flush them.
    FILL_SUBNORMAL_SCALES,
    // Rows of length 1, such as the keys of a delta net.
    FILL_UNIT_ROWS,
    // A delta net's gates, [channels, heads, ...]. Each channel remembers from one token to a thousand.
    FILL_LOG_DECAYS,
    // Each row holds different integers from 0 to `most`, in any type. A row of `most` + 1 is a permutation.
    FILL_DISTINCT,
    // Each row is a permutation, such as a router's ranking, in which the integer n has the weight 1 / (n +
    // 1).
    FILL_SKEWED_RANKING,
    // (`step` * column + row) % (`most` + 1).
    FILL_CYCLE,
    // As FILL_UNIFORM, except that every `step`th element is minus infinity.
    FILL_MASK,
    // [cells, tokens, ...], where the tokens are the last cells. A token sees cell 0 and no cell after its
    // own; unless `step` is 0, one in `step` of the others is hidden at random. Visible cells hold from
    // `least` to `most`.
    FILL_CAUSAL_MASK,
    // Each row has `step` visible cells at random places, or all if it is shorter. They hold from `least` to
    // `most`.
    FILL_SPARSE_MASK,
    // Square matrices: from `least` to `most` below the diagonal, 1 more than that on it, and 0 above it.
    FILL_LOWER_TRIANGLE,
    // Sylvester's Hadamard matrix, with rows of length 1.
    FILL_HADAMARD,
    // `values` has one for each element, in index order. It is read whenever the tensor is filled.
    FILL_VALUES,
};

static inline bool fill_draws_blocks(enum fill fill) {
    return fill == FILL_RANDOM_BLOCKS || fill == FILL_SUBNORMAL_SCALES;
}

struct contents {
    float least, most;
    enum fill fill;
    int32_t step;
    const float *values;
};

// Writes the tensor's elements at `data`, by its strides, and leaves the gaps alone. With the first four
// fills, a quantised or very large tensor is pieced together from a small pool. Fails when out of memory.
bool fill_tensor(const struct ggml_tensor *tensor, void *data, const struct contents *contents,
                 uint64_t seed);

// About the largest magnitude that FILL_SUBNORMAL_SCALES gives this type. 0 if it has no f16 scales.
float subnormal_scales_peak(enum ggml_type type);

// Draws a row's bytes again and again until each block's largest magnitude is from `least` to `most`.
void blocks_draw(enum ggml_type type, int64_t count, float least, float most, uint64_t *random, void *row);
