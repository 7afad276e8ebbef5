// A model's own nodes. It runs on the CPU, and each new kind of node goes to the device with its real inputs.
#pragma once

#include "check/run.h"

// A prompt of `tokens`, and then one token more. The process has opened ggml (abi/installation.h).
bool model_add_nodes(struct check_run *run, const char *path, int32_t tokens, struct error *error);
