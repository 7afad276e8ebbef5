// A note says how a result was computed. A later kernel that works that out for itself need not wait for the
// result's dispatch, which saves a barrier.
#pragma once

#include "ops/planner.h"

#define NOTE_INPUTS 3

enum note_kind {
    // result = RMS_NORM(source) * gain [* function(gate)], all contiguous f32, with a gain for each element
    // of a row.
    NOTE_NORM,
    // result = ARGSORT(logits), greatest first, in the order of ops/sort/entry.glsl. Rows are packed.
    NOTE_RANKING,
    // result = SILU(SSM_CONV(CONCAT(history, fresh), filters)) for one token and filters of 4. All are
    // packed, and the filters start at a multiple of 16 bytes.
    NOTE_CONVOLUTION,
};

// NOLINTNEXTLINE(bugprone-tagged-union-member-count): `inputs` lists the members of every kind
struct note {
    enum note_kind kind;
    const struct ggml_tensor *result; // NULL marks a free note
    union {
        const struct ggml_tensor *inputs[NOTE_INPUTS];
        struct {
            const struct ggml_tensor *source, *gain, *gate;
        } norm;
        const struct ggml_tensor *logits;
        struct {
            const struct ggml_tensor *history, *fresh, *filters;
        } convolution;
    };
    uint32_t function;
    float epsilon;
};

// After emitting the result. The note lasts until one of its tensors is written.
void note_leave(struct planner *planner, const struct note *note);
// The note whose result holds all of this tensor's bytes, or NULL.
const struct note *note_find(const struct planner *planner, enum note_kind kind,
                             const struct ggml_tensor *tensor);
// Inputs may be dead to the allocator, and lie under what the finder is going to write.
bool note_reads(const struct note *note, struct range bytes);
void notes_forget(struct planner *planner, struct range written);
