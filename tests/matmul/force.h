// Configures matmul's variants outside a graph, and forces them by name.
#pragma once

#include "matmul/spec.h"
#include "ops/matmul/kernels.h"
#include "ops/table.h"

// Returns NULL, or why the variant does not apply to this MUL_MAT or MUL_MAT_ID node on Scoria0. Unless
// `scratch_bytes` is NULL, it gets what the variant's dispatches take.
const char *configure_node(const struct variant *variant, const struct ggml_tensor *node,
                           struct matmul_config *config, uint64_t *scratch_bytes);
const char *configure_matmul(const struct variant *variant, const struct matmul_spec *spec,
                             struct matmul_config *config);

// The variant must apply.
void assert_forced(const struct matmul_spec *spec, const char *variant);

// The recipe's matmuls all take the GEMV kernel, and its output has the same bits with each of that kernel's
// variants.
void assert_gemv_variants_agree(const struct recipe *recipe);
