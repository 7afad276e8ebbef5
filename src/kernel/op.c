#include "kernel/op.h"

#include <pthread.h>
#include <string.h>

#include "abi/names.h"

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

static enum op ops_by_number[NAMES_MAX_COUNT];

static void match_names(void) {
    for (enum op op = OP_UNKNOWN + 1; op < OP_COUNT; op++) {
        if (op_number(op) >= 0) {
            ops_by_number[op_number(op)] = op;
        }
    }
}

enum op tensor_op(const struct ggml_tensor *tensor) {
    static pthread_once_t matched = PTHREAD_ONCE_INIT;
    pthread_once(&matched, match_names);
    return (unsigned)tensor->op < NAMES_MAX_COUNT ? ops_by_number[tensor->op] : OP_UNKNOWN;
}

int op_number(enum op op) {
    return names_find(NAMES_OF_OPS, names[op]);
}
