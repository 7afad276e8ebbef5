#include "abi/names.h"

#include <ctype.h>
#include <pthread.h>

#include "base/library.h"
#include "ggml.h"

static const char *names[NAMES_OF_TYPES + 1][NAMES_MAX_COUNT];

// A debug build of ggml_type_name would assert past the last type.
static const char *read_name(enum name_table table, int number) {
    switch (table) {
    case NAMES_OF_OPS: return ggml_op_name(number);
    case NAMES_OF_UNARY_OPS: return ggml_unary_op_name(number);
    case NAMES_OF_GLU_OPS: return ggml_glu_op_name(number);
    default: return ggml_get_type_traits(0)[number].type_name;
    }
}

// ggml exports its tables but not their lengths. So a table ends before the first entry that does not point
// to a word in ggml's own library.
static void read_tables(void) {
    for (enum name_table table = 0; table < COUNT_OF(names); table++) {
        const void *library = library_base(read_name(table, 0));
        for (int number = 0; number < NAMES_MAX_COUNT; number++) {
            const char *name = read_name(table, number);
            if (!name || library_base(name) != library || !isalpha((unsigned char)*name)) {
                break;
            }
            names[table][number] = name;
        }
    }
}

const char *names_at(enum name_table table, int number) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_tables);
    return number >= 0 && number < NAMES_MAX_COUNT ? names[table][number] : NULL;
}

int names_find(enum name_table table, const char *name) {
    for (int number = 0; names_at(table, number); number++) {
        if (strcmp(names_at(table, number), name) == 0) {
            return number;
        }
    }
    return -1;
}
