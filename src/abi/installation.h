// The command's way into a llama.cpp on disk. A process can open only one.
#pragma once

#include "base/os.h"

// The folder of ggml's libraries that belongs to a program, a backend or a folder. False if there is none.
bool installation_locate(const char *path, char folder[OS_PATH_BYTES]);

// Imports ggml from the folder. For child processes, that is then also a place for the libraries that a
// backend needs.
bool installation_open(const char *folder, struct error *error);
// After that, imports libllama.
bool installation_open_llama(struct error *error);
// Loads its backends, and then the file `backend` unless that is NULL. GGML_BACKEND_PATH is lost.
void installation_load_backends(const char *backend);
