// Which llama.cpp the command uses, of those on PATH and the one that came with Scoria.
#pragma once

#include "base/os.h"

struct program {
    char path[OS_PATH_BYTES]; // empty if there is none
    bool loads_scoria;        // it came with Scoria, or has passed a trial
};

// A name with a slash is taken as it is. For one of llama.cpp's programs, the first that loads the plug-in is
// preferred, and a line says why each before it was passed over. `subcommand` may be NULL.
struct program llama_cpp_find_program(const char *name, const char *subcommand);

// The folder of the llama.cpp that came with Scoria, if it is there.
bool llama_cpp_bundled_folder(char folder[OS_PATH_BYTES]);

enum llama_cpp_default { PREFER_BUNDLED, PREFER_PATH };

// Finds a folder of libraries, and opens it (abi/installation.h). `named` is the value of --llama-cpp, or
// NULL.
bool llama_cpp_open(const char *named, enum llama_cpp_default preference, char folder[OS_PATH_BYTES],
                    struct error *error);
// The same for a command that tests a backend: the file `backend`, or Scoria if that is NULL. Unless one is
// named, a backend that lies in a llama.cpp gets that one.
bool llama_cpp_open_for_backend(const char *named, const char *backend, enum llama_cpp_default preference,
                                char folder[OS_PATH_BYTES], char backend_path[OS_PATH_BYTES],
                                struct error *error);
// The same with libllama and the backends, for a command that needs no more than the CPU's.
bool llama_cpp_open_for_models(const char *named, struct error *error);
