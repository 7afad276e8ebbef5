// Sees each plan that is about to run, through linker wraps of compile and its passes.
#pragma once

#include <stdbool.h>

enum fault {
    NO_FAULT,
    MISSING_BARRIER,       // between the two levels in the middle of each plan
    UNNOTICED_OVERLAP,     // every value stays where ggml has put it, whatever fusion did to its lifetime
    IGNORED_WRITE,         // fusion sees only the first write to each storage
    IGNORED_OUTSIDE_READER // a value with a reader in the graph is taken to have none outside it
};

// Into every plan from now on.
void plans_plant(enum fault fault);

// Each fails with a list of what no plan so far has had.
void assert_every_rule_was_used(void);
void assert_every_optional_part_was_used(void);
void assert_memory_ran_short(void);
