// What the subcommands' parsers share.
#pragma once

#include "base/error.h"

// Reads getopt's `optarg`, the value of the option `name`.
bool option_read_number(const char *name, uint64_t least, uint64_t most, uint64_t *number,
                        struct error *error);
