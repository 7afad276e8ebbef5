// Shared libraries. Whatever these calls open or find stays loaded until the process ends.
#pragma once

#include "base/os.h"

struct library;

// The libraries that it needs may lie beside it. NULL on failure.
struct library *library_open(const char *path, struct error *error);
// The library or program that holds an address. NULL if none does.
struct library *library_at(const void *address);
// By its file name. NULL unless it is loaded already.
struct library *library_loaded(const char *name);
// The program itself. On Linux its functions include those of all that it is linked with.
struct library *library_of_program(void);
// On Linux it may be of a library that this one needs. NULL if there is no such function, or no library.
os_function *library_function(struct library *library, const char *name);

// Where the file that holds an address is mapped. NULL if none does.
const void *library_base(const void *address);
// The path by which that file was loaded.
bool library_path(const void *address, char path[OS_PATH_BYTES]);
