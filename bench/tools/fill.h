// Contents for a case's inputs. Equal arguments give equal bytes in every process.
#pragma once

#include <ggml.h>

extern const char *fill_pool_folder; // keeps quantised rows for later processes

// Writes all of a contiguous tensor's bytes to `data`.
typedef void fill_fn(const struct ggml_tensor *tensor, uint64_t seed, void *data);

fill_fn fill_normal;      // any weight type, deviation 1
fill_fn fill_unit_rows;   // f32 rows of length 1
fill_fn fill_fractions;   // f32 in (0, 1)
fill_fn fill_log_decays;  // f32 [channels, heads, ...]: memories from one token to a thousand
fill_fn fill_causal_mask; // f16 [cells, tokens]: the tokens are the last cells

// i32 [experts, tokens]: each row ranks all experts, as a router's ARGSORT does.
fill_fn fill_even_ranking;
fill_fn fill_skewed_ranking; // the nth most popular expert has weight 1/n
