// What became of one case on the device.
#pragma once

#include "base/error.h"

enum fault {
    FAULT_NONE,
    FAULT_DECLINED,
    FAULT_UNCHECKED, // there was no reference
    FAULT_ERROR,     // beyond the tolerance
    FAULT_STRAY_WRITE,
    FAULT_UNREPEATABLE,
    FAULT_STATUS, // it was accepted, and then failed
    FAULT_CRASH,
    FAULT_HANG,
    FAULT_BATCH_DEPENDENT,
    FAULT_MODE_IGNORED,
    FAULT_COUNT
};

struct outcome {
    enum fault fault;
    double error; // NMSE
    struct error detail;
    bool is_provisional; // holds only if nothing follows it
};
