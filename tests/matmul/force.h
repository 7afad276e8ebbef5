// Takes the choice of method from the tuner. The program links with --wrap=method_choose.
#pragma once

#include "ops/matmul/problem.h"

#define FORCED_MATVEC (-1)

// From now on products take this tile shape, or the matrix-vector kernel. One that cannot is declined.
void force_method(int shape, uint32_t splits);
// The method of the latest product, and how many products have been planned for running since force_method.
struct method forced_method(void);
int forced_plan_count(void);
