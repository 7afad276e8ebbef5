#include "ops/draft.h"

bool note_reads(const struct note *note, struct range bytes) {
    bool reads = false;
    for (size_t i = 0; i < NOTE_INPUTS; i++) {
        reads |= ranges_overlap(tensor_range(note->inputs[i]), bytes);
    }
    return reads;
}

void note_leave(struct planner *planner, const struct note *note) {
    if (planner->keeps_steps && !note_reads(note, tensor_range(note->result))) {
        planner->notes[planner->note_count++ % MAX_NOTES] = *note;
    }
}

const struct note *note_find(const struct planner *planner, enum note_kind kind,
                             const struct ggml_tensor *tensor) {
    for (const struct note *note = planner->notes; note < planner->notes + MAX_NOTES; note++) {
        if (note->result && note->kind == kind && tensor->type == note->result->type &&
            range_contains(tensor_range(note->result), tensor_range(tensor))) {
            return note;
        }
    }
    return NULL;
}

void notes_forget(struct planner *planner, struct range written) {
    for (struct note *note = planner->notes; note < planner->notes + MAX_NOTES; note++) {
        if (note_reads(note, written) || ranges_overlap(tensor_range(note->result), written)) {
            *note = (struct note){0};
        }
    }
}
