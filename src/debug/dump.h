// A plan as text or as JSON, for `scoria plan`. docs/command.md describes the format.
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "compile/plan.h"

// Prints the totals, and then each dispatch with its level, kernel, grid and ops, and what it reads and
// writes.
void dump_plan(FILE *file, const struct plan *plan, struct range arena);
// The same, as one object.
void dump_plan_as_json(struct json *json, const struct plan *plan, struct range arena);
