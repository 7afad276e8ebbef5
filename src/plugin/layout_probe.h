// Finds out how the running ggml lays out its private structs. Each probe hands one of ggml's public
// functions an object made wholly of harmless callbacks, and sees which of them it calls, and with what. Not
// for two threads at once.
#pragma once

#include "plugin/layout.h"

#define WORD_OF(type, field) (offsetof(type, field) / sizeof(uintptr_t))

// The first struct that is not as Scoria's headers have it, of all but buffers and their types. NULL if all
// are.
const char *probe_shared_structs(void);
bool probe_buffers(const struct layout *layout);
