// Stands between Scoria and Vulkan, and misbehaves as real drivers have.
#pragma once

#include "gpu/program.h"

enum compiler_fault {
    COMPILER_REFUSES,
    COMPILER_LIES,    // products of floats become sums, and those of matrices are left out
    COMPILER_FLUSHES, // subnormal f16 values become 0 as they are converted to f32
    COMPILER_DAWDLES, // for a second
    COMPILER_HAS_NO_MEMORY,
    COMPILER_CRASHES, // by calling `crash`
};

struct bad_driver {
    enum compiler_fault fault;
    const struct gpu_shader *victims[4];
    void (*crash)(void);
    int doomed_submission; // from now on, counting from 1: it signals its end but does nothing
    // From now on, counting from 1, among the calls that can report it: the device is lost from that call on.
    _Atomic int losing_call;
    bool has_no_address_space; // allocations succeed, with what a failed mmap returns as their address
    bool has_no_timers;        // for want of memory
    _Atomic int dispatches;
};

// Set it while the device is idle.
extern struct bad_driver bad_driver;
