// Sums of PREFIX_TYPE in the order of the workgroup's threads. A shader may take one.

shared PREFIX_TYPE subgroup_totals[SUBGROUPS];

// The sum over all earlier threads.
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
