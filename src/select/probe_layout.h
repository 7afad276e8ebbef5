#ifndef SCORIA_SELECT_PROBE_LAYOUT_H
#define SCORIA_SELECT_PROBE_LAYOUT_H

#include "kernel/arguments.h"

// A lane's record: its element count, then row * 16 + k for each element.
#define PROBE_RECORD_WORDS 64

SHARED_STRUCT(probe_layout_arguments) {
    u64 records;
};

#endif
