#ifndef SCORIA_SELECT_EVICT_H
#define SCORIA_SELECT_EVICT_H

#include "kernel/arguments.h"

#define EVICT_THREADS 128
#define EVICT_THREAD_LOADS 8 // of 16 bytes

SHARED_STRUCT(evict_arguments) {
    u64 filler;
};

#endif
