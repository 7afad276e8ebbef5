// The subcommands' options. One table gives both the parser and the help.
#pragma once

#include "base/os.h"

// It sets whichever of `flag`, `text` and `number` is not NULL.
struct command_option {
    const char *name;
    const char *value; // its placeholder in the help; NULL for a flag
    const char *help;  // a newline starts a further line
    bool *flag;
    const char **text;
    uint64_t *number, least, most;
};

#define JSON_OPTION(pointer) {"json", NULL, "print JSON", .flag = (pointer)}
#define LLAMA_CPP_OPTION(pointer, usual)                                                                \
    {"llama-cpp", "PATH", "the llama.cpp to use: its folder, or a program of it\n(default: " usual ")", \
     .text = (pointer)}
#define BUNDLED_FIRST "the one that came with Scoria, or else one on PATH"

// An option called "model" is also -m, and takes a word that is no option.
struct command_line {
    const char *usage;                    // before the options in the help
    const struct command_option *options; // up to one without a name
    const char *epilogue;                 // after them; may be NULL
    bool ends_at_operand;                 // what follows is not Scoria's, and starts at getopt's `optind`
};

#define OPTIONS_READ (-1)

// Returns OPTIONS_READ, or else the exit status after it has printed the help or an error.
int options_read(int argc, char **argv, struct command_line line);
// Prints the error, and returns STATUS_USAGE.
int options_refuse(const char *format, ...) PRINTF_LIKE(1);

// The absolute path of a file that can be read. ggml would look for a bare name among the system's libraries.
bool option_find_file(const char *name, char path[OS_PATH_BYTES], struct error *error);
