// A plan as text, for `scoria plan`. docs/command.md describes the format.
#pragma once

#include <stdio.h>

#include "compile/plan.h"

// Prints the totals, and then each dispatch with its level, kernel, grid and ops, and what it reads and
// writes.
void dump_plan(FILE *file, const struct plan *plan, struct range arena);
