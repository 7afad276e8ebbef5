// Sums and maxima over ROW_THREADS threads: a subgroup or the workgroup. Every one of them gets the answer.
// Each reduction in a shader takes its own `turn`, so that one barrier is enough for it.

#include "kernel/reduce.h"

shared float subgroup_results[REDUCTION_TURNS][SUBGROUPS];

void share_subgroup_result(uint turn, float value) {
    if (LANE == 0) {
        subgroup_results[turn][SUBGROUP] = value;
    }
    barrier();
}

float row_sum(uint turn, float value) {
    value = subgroupAdd(value);
    if (ROW_THREADS == SUBGROUP_SIZE) {
        return value;
    }
    share_subgroup_result(turn, value);
    float total = 0;
    for (uint i = LANE; i < SUBGROUPS; i += SUBGROUP_SIZE) {
        total += subgroup_results[turn][i];
    }
    return subgroupAdd(total);
}

float row_max(uint turn, float value) {
    value = subgroupMax(value);
    if (ROW_THREADS == SUBGROUP_SIZE) {
        return value;
    }
    share_subgroup_result(turn, value);
    for (uint i = LANE; i < SUBGROUPS; i += SUBGROUP_SIZE) {
        value = max(value, subgroup_results[turn][i]);
    }
    return subgroupMax(value);
}
