// An exclusive prefix sum of PREFIX_TYPE over the workgroup's threads. A shader may call it once.

shared PREFIX_TYPE subgroup_totals[SUBGROUPS];

// Returns the sum over all earlier threads.
PREFIX_TYPE sum_before(PREFIX_TYPE value) {
    const PREFIX_TYPE within = subgroupExclusiveAdd(value);
    if (SUBGROUPS == 1) {
        return within;
    }
    if (LANE == SUBGROUP_SIZE - 1) {
        subgroup_totals[SUBGROUP] = within + value;
    }
    barrier();
    PREFIX_TYPE earlier = 0;
    for (uint i = LANE; i < SUBGROUP; i += SUBGROUP_SIZE) {
        earlier += subgroup_totals[i];
    }
    return subgroupAdd(earlier) + within;
}
