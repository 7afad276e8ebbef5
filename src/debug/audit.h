// SCORIA_TEST=audit. Neither drivers nor validation layers notice an operand that a dispatch failed to bind,
// so this runs each level backwards, one step at a time: a missing read then gives a wrong result, and a
// missing write fails here. It copies every buffer of the graph after each step, so it suits small graphs
// only.
#pragma once

#include "runtime/executor.h"

bool audit_run(const struct executor *executor, const struct plan *plan, struct error *error);
