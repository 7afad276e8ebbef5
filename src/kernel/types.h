// ggml's types by their names, since a fork may give a number to a format of its own.
#pragma once

#include "ggml.h"

// Above the number of every format in formats/list.h.
#define TYPE_UNLISTED ((enum ggml_type)63)

// The format's place in formats/list.h, or -1 unless one there has this type's name and blocks.
int type_format_index(enum ggml_type type);
// The number that this format has in Scoria's headers, to compare with GGML_TYPE_ constants, or
// TYPE_UNLISTED.
enum ggml_type type_as_listed(enum ggml_type type);

// Whether it is a listed format under its usual number, which is how kernels know a KV cache's.
static inline bool type_is_as_listed(enum ggml_type type) {
    return type_as_listed(type) == type;
}
