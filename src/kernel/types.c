#include "kernel/types.h"

#include <pthread.h>

#include "abi/names.h"
#include "base/support.h"
#include "kernel/formats/list.h"

#define FORMAT_ENTRY(name, ...) {#name, __VA_ARGS__},
static const struct {
    const char *name;
    int number, block_weights;
    size_t block_bytes;
} formats[] = {FORMATS(FORMAT_ENTRY)};

static uint8_t places[NAMES_MAX_COUNT]; // from 1, by ggml's number

static void match_names(void) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const int type = names_find(NAMES_OF_TYPES, formats[i].name);
        if (type >= 0 && ggml_blck_size(type) == formats[i].block_weights &&
            ggml_type_size(type) == formats[i].block_bytes) {
            places[type] = (uint8_t)(i + 1);
        }
    }
}

int type_format_index(enum ggml_type type) {
    static pthread_once_t matched = PTHREAD_ONCE_INIT;
    pthread_once(&matched, match_names);
    return (unsigned)type < NAMES_MAX_COUNT ? places[type] - 1 : -1;
}

enum ggml_type type_as_listed(enum ggml_type type) {
    const int index = type_format_index(type);
    return index < 0 ? TYPE_UNLISTED : (enum ggml_type)formats[index].number;
}
