// Takes the choice of method from the tuner. The program links with --wrap=method_choose.
#pragma once

#include "matmul/product.h"
#include "ops/draft.h"
#include "ops/matmul/problem.h"

// In place of a tile shape.
#define FORCED_MATVEC (-1)

// Plans the node without keeping anything. Fails if it is declined, or if the device cannot run the shape;
// `method` is then not tiled.
bool draft_forced(struct builder *builder, const struct ggml_tensor *node, int shape, uint32_t splits,
                  struct method *method);
bool find_method(const struct product *product, int shape, struct method *method);
void assert_forced(const struct product *product, int shape, uint32_t splits);
