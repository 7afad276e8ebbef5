// cmocka, after the headers that it needs.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/support.h"
#include "host/version.h"

static inline void require_newer_host(void) {
    if (!HOST_HAS_NEWER_MODES) {
        skip();
    }
}
