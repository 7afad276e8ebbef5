#include "kernel/op.h"

#include <string.h>

#define OP_STRING(name) #name,
static const char *const names[OP_COUNT] = {"an unknown op", OP_NAMES(OP_STRING)};

const char *op_name(enum op op) {
    return names[op];
}

enum op op_named(const char *name) {
    enum op op = OP_COUNT - 1;
    while (op != OP_UNKNOWN && strcmp(names[op], name) != 0) {
        op--;
    }
    return op;
}
