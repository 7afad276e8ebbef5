// SCORIA_PROFILE=FILE.json: every dispatch as an event in the Trace Event Format, which Perfetto opens.
// All streams of the process share the file, and it is whole after every graph.
#pragma once

#include "base/error.h"

struct trace_event {
    const char *kernel, *shape; // neither needs escaping
    double seconds;
};

// Appends one run of a graph, which has just ended. Each `stream` gets a track.
bool trace_add_run(const char *path, unsigned stream, const struct trace_event *events, size_t count,
                   struct error *error);
