// cmocka, after the headers that it needs.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/support.h"
#include "support/llama_version.h"

// What the CPU backend can do, for the tests that compare with it. v0.4.0's softplus adds 1 in f32.
#define HOST_SCALES_ROWS_WITH_GAPS HOST_HAS_NEWER_MODES
#define HOST_SOFTPLUS_ERROR (HOST_HAS_NEWER_MODES ? 0 : 1e-7)

static inline void require_newer_host(void) {
    if (!HOST_HAS_NEWER_MODES) {
        skip();
    }
}
