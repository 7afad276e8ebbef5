// On a terminal, one line of standard error that is written over.
#pragma once

#include "base/support.h"

void progress_show(size_t done, size_t total, const char *text);
void progress_clear(void);
