// A lone token's queries, keys and values, taken from before their convolution. That still runs, beside the
// delta net, since it keeps the history.
#include "ops/delta/operands.h"

// Whether each sequence of the vectors lies in the same sequence of the result, at the same channels.
static bool keeps_to_sequences(const struct value *vectors, const struct note *note) {
    const struct value *fresh = note->convolution.fresh;
    const uint64_t sequence_bytes = sizeof(float) * (uint64_t)fresh->ne[1];
    return vectors->ne[3] == fresh->ne[2] && (vectors->ne[3] == 1 || vectors->nb[3] == sequence_bytes) &&
           range_contains(value_range(note->result), value_range(vectors));
}

void delta_take_convolution(const struct builder *builder, const struct delta_operands *operands,
                            struct delta_problem *problem) {
    delta_arguments *arguments = &problem->arguments;
    const struct note *note = note_find(builder, NOTE_CONVOLUTION, operands->values);
    if (!note || arguments->tokens != 1 || !keeps_to_sequences(operands->queries, note) ||
        !keeps_to_sequences(operands->keys, note) || !keeps_to_sequences(operands->values, note) ||
        note_reads(note, problem->outputs) || note_reads(note, problem->snapshots)) {
        return;
    }
    arguments->modes |= DELTA_CONVOLVES;
    arguments->samples = value_address(note->convolution.fresh);
    arguments->history = value_address(note->convolution.history);
    arguments->filters = value_address(note->convolution.filters);
    const uint64_t distance = arguments->samples - value_address(note->result);
    arguments->queries.address += distance;
    arguments->keys.address += distance;
    arguments->values.address += distance;
    problem->aligned &= distance % 16 == 0;
    problem->queries = problem->keys = problem->values = value_range(note->convolution.fresh);
    problem->history = value_range(note->convolution.history);
    problem->filters = value_range(note->convolution.filters);
}
