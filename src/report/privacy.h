// Keeps the user's paths and name out of a report, which is meant to be posted.
#pragma once

#include "base/support.h"

// Replaces each of the `paths`, up to a NULL, and the home folder, and cuts any other path down to its last
// part.
void privacy_scrub(char *text, size_t bytes, const char *const paths[]);

// Appends Scoria's and ggml's variables as "NAME=value", each on a line. A value that could be a path is left
// out.
void privacy_list_settings(char *text, size_t bytes);
