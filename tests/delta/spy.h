// Watches the delta net's dispatches. The linker routes builder_emit through here.
#pragma once

#include <stdbool.h>

// Later plans leave out the dispatch that redoes flagged columns, whose final state then stays unwritten.
void spy_drop_redo(bool drops);

// Counts of the dispatches that carry a state, since the last call to spy_take_counts. A redo is not counted,
// nor are the last tokens after a scan.
struct spy_counts {
    int token_by_token, chunked;
    int with_raw_gates, with_rows;
    int with_snapshots_elsewhere; // than in the node's result
};
struct spy_counts spy_take_counts(void);
