// Orders a plan's steps into waves. Steps of one wave share no bytes that either writes; a barrier ends each.
#pragma once

#include "graph/plan.h"

// Puts each step in the earliest wave that its ranges allow, or with `serial` in a wave of its own.
bool waves_order(struct plan *plan, bool serial, struct error *error);
