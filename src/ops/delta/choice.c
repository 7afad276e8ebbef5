#include "ops/delta/problem.h"

void delta_emit(struct planner *planner, const struct delta_problem *problem) {
    delta_emit_tokens(planner, problem, 0, 1);
}
