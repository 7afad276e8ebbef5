// Runs a program that may never load the plug-in, or never use it, and says so if it does not.
#pragma once

#include "base/error.h"

// `status` is the program's, as a shell gives it. Fails if it cannot be started.
bool supervise(const char *const command[], int *status, struct error *error);
