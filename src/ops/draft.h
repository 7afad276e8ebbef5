// The other side of ops/planner.h: how its callers run planners and collect what they emit.
#pragma once

#include "ops/fusion.h"
#include "ops/notes.h"

#define MAX_DERIVED 16
#define MAX_NOTES 8

// One emitted dispatch.
struct step {
    struct gpu_launch launch;
    struct range reads[DISPATCH_MAX_READS];
    struct range writes[DISPATCH_MAX_WRITES];
    const struct ggml_tensor *node; // valid for as long as its graph
    uint32_t wave;
};

struct derivation {
    struct range range, source_range;
    uint64_t source_layout, variant;
    const void *recipe;
};

// Scratch is handed out round a ring, so that neighbouring nodes do not wait for each other's bytes.
struct scratch_ring {
    struct range arena;
    uint64_t
        node_reserve; // kept clear ahead of each node; the steps are valid only if node_peak is within it
    uint64_t node_start, head; // offsets into the arena
    uint64_t node_bytes, node_peak;
    struct derivation derived[MAX_DERIVED];
    size_t derived_count;
};

struct planner {
    struct gpu_device *device;
    bool keeps_steps;
    bool wants_self_tests; // though it has no node
    struct error reason;
    bool has_unknown_mode; // is the reason
    struct step *steps;    // the caller frees them
    size_t step_count, step_capacity;
    struct scratch_ring scratch;
    struct note notes[MAX_NOTES];
    size_t note_count;
    const struct ggml_tensor *node;
    struct fusion *fusion; // NULL for a plain op
    struct exam *exams;    // a list; the caller passes them to self_tests_run
};

// A planner that only answers whether a node is accepted.
struct planner draft_dry_planner(struct gpu_device *device);

// Runs the node's own planner. On a decline, planner->reason says why.
bool draft_node(struct planner *planner, const struct ggml_tensor *tensor);

// Runs a fusion rooted at the node, and fills `fusion` with what it absorbed.
bool draft_fusion(struct planner *planner, op_planner *rule, const struct ggml_tensor *root,
                  const struct fusion_graph *graph, struct fusion *fusion);

// Records the steps in the order given, with their `after_barrier` as it stands.
struct gpu_program *steps_record(struct gpu_device *device, const struct step *steps, size_t count,
                                 bool timed, struct error *error);
// Records them, runs them once and waits.
bool steps_run(struct gpu_device *device, const struct step *steps, size_t count, struct error *error);
