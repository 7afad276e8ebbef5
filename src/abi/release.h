// Which ggml is running, and whether Scoria can work with it.
#pragma once

#include "base/library.h"

#define RELEASE_OLDEST "v0.4.0"
#define RELEASE_NEWEST "v1.0.0"
// Those that the tests run in.
#define RELEASES_KNOWN \
    "v0.4.0 (ggml 0.23.0), v0.7.0 (ggml 0.27.0), v0.9.0 (ggml 0.29.0) and v1.0.0 (ggml 1.0.0)"

// Imports ggml's functions from these libraries, and establishes that its public structs are laid out as
// Scoria's headers say. No function of ggml may be called until this has succeeded.
bool release_open(struct library *const libraries[], size_t count, struct error *error);

// Whether it is the very source that Scoria's tests pin. In any other, no op is taken on trust.
bool release_is_pinned(void);
// A hash of the libraries that decide what its ops mean, for the keys of cached verdicts. 0 if it is pinned.
uint64_t release_identity(void);

// For a function that only some releases have. NULL if this one lacks it.
os_function *release_function(const char *name);
