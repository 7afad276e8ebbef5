// Linked into the scoria command. BAD_COMPILER says what the driver does when it meets the norm kernel: it
// `crashes`, `hangs` or `refuses`.
#include <signal.h>
#include <unistd.h>

#include "faults/bad_driver.h"
#include "shaders.h"

static void crash(void) {
    (void)raise(SIGSEGV);
}

static void hang(void) {
    pause();
}

__attribute__((constructor)) static void plant_fault(void) {
    const char *fault = getenv("BAD_COMPILER");
    if (fault) {
        bad_driver.victims[0] = &shader_norm;
        bad_driver.fault = strcmp(fault, "refuses") == 0 ? COMPILER_REFUSES : COMPILER_CRASHES;
        bad_driver.crash = strcmp(fault, "hangs") == 0 ? hang : crash;
    }
}
