// Runs foreign code, and leaves word on disk if it crashes. The crash itself takes its usual course, through
// any handler of the program's.
#pragma once

#include <stdio.h>

struct crash_watch {
    const char *crash_path; // is created if the calling thread faults or aborts, and the task does not return
    // Optional, and for one task at a time. It is emptied if the process is asked to end, as by Ctrl-C.
    FILE *emptied_on_interrupt;
};

void crash_watch_run(const struct crash_watch *watch, void (*task)(void *context), void *context);
