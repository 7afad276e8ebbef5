// What the subcommands' parsers share.
#pragma once

#include "base/error.h"

// Reads getopt's `optarg`, the value of the option `name`.
bool option_read_number(const char *name, uint64_t least, uint64_t most, uint64_t *number,
                        struct error *error);
// For a command that takes one model: handles what getopt_long returns besides the command's own options.
// Its option string must begin with "-:", which hands over the other words in their places.
void option_read_model(const char *command, char **argv, int option, const char **model, struct error *error);
