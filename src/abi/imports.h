// The plug-in and the command link to no library of llama.cpp's, since those have other names in every
// distribution. Each function of ggml or libllama that they call is a jump through a pointer, which is set
// here. cmake/Imports.cmake generates the jumps.
#pragma once

#include "base/library.h"

struct import {
    const char *name;
    os_function **pointer;
    bool is_optional; // only the checker calls it, to build an op that a release may have dropped
};

// Up to one without a name. It is empty in a program that is linked with llama.cpp.
extern const struct import imports[];

// Sets each import whose name starts so, from the first library that has it. The list may hold NULLs. Returns
// the name of one that is needed and that none has, or NULL.
const char *imports_bind(const char *start, struct library *const libraries[], size_t count);
