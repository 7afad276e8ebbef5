// The names that the running ggml gives its numbers. Another version, or a fork, may number them otherwise.
#pragma once

enum name_table { NAMES_OF_OPS, NAMES_OF_UNARY_OPS, NAMES_OF_GLU_OPS, NAMES_OF_TYPES };

// Every number with a name is below this.
#define NAMES_MAX_COUNT 256

// NULL for a number that ggml lacks. A few past its last op may have names from the next table in memory.
const char *names_at(enum name_table table, int number);
// -1 if ggml has no such name.
int names_find(enum name_table table, const char *name);
