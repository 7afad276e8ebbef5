// The self-tests of all the kernels that belong to no variant. A group with one that has not passed is cut
// out of its plan, shrunk, run on seeded inputs and compared with its nodes' references.
#pragma once

#include "compile/plan.h"

// Of the device's memory, which is kept back from llama.cpp.
#define SELF_TEST_ROOM_BYTES (32 * MIB)

// Compiles the plan's new kernels side by side, and tests them. One that fails goes on the denylist, and then
// the plan must not run. This itself fails only for a passing cause, such as no memory.
bool self_test_plan(const struct target *target, const struct plan *plan, struct error *error);
