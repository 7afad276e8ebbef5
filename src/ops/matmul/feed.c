#include "ops/matmul/feed.h"

#include "kernel/match.h"
#include "kernel/norm_prescale.h"

// One workgroup holds a normalised column in its registers.
#define MAX_NORMALISED_DEPTH 8192

struct feed feed_plain(const struct value *input) {
    return (struct feed){.values = *input, .glu.variant = NO_GLU};
}

static bool can_repeat_norm(const struct note *note, const struct value *input) {
    const int64_t span = note->norm.gain->ne[0], depth = input->ne[0];
    return norm_can_prescale(note->epsilon) && value_is_contiguous(input) &&
           value_elements(input) == value_elements(note->result) &&
           (!note->norm.gate || note->function == ACTIVATION_SILU || note->function == ACTIVATION_SIGMOID) &&
           depth <= MAX_NORMALISED_DEPTH && span % 16 == 0 && value_rows_aligned(note->norm.gain, 16) &&
           (span == depth || (span <= FEED_SHORT_NORM && depth % span == 0));
}

struct feed feed_from_notes(const struct builder *builder, const struct value *input) {
    struct feed feed = feed_plain(input);
    const struct note *note = note_find(builder, NOTE_NORM, input);
    if (note && can_repeat_norm(note, input)) {
        feed.values.data = note->norm.source->data;
        feed.gain = note->norm.gain;
        feed.epsilon = note->epsilon;
        if (note->norm.gate) {
            feed.gates = *input;
            feed.gates.data = note->norm.gate->data;
            feed.glu.variant = note->function == ACTIVATION_SILU ? GLU_SWIGLU : GLU_SIGMOID;
        }
    }
    return feed;
}

static bool absorb_glu(struct builder *builder, struct node *glu, struct feed *feed) {
    if (!glu_read(builder, glu, &feed->glu)) {
        return false;
    }
    const struct value *first = node_source(glu, 0);
    const struct value *second = node_source(glu, 1);
    feed->gates = *first;
    feed->values = second ? *second : *first;
    if (!second) {
        feed->gates.ne[0] = feed->values.ne[0] = glu->result->ne[0];
        tensor_set_address(feed->glu.swapped ? &feed->gates : &feed->values,
                           value_address(first) + first->nb[0] * (size_t)glu->result->ne[0]);
    }
    return true;
}

static bool absorb_sigmoid_gate(struct builder *builder, struct node *product, struct feed *feed) {
    const struct value *gates = node_source(product, 1);
    uint32_t function = ACTIVATION_IDENTITY;
    activation_take(builder, &gates, &function);
    feed->values = *node_source(product, 0);
    feed->gates = *gates;
    feed->glu.variant = GLU_SIGMOID;
    return function == ACTIVATION_SIGMOID;
}

bool feed_absorb_gate(struct builder *builder, const struct value *input, struct feed *feed) {
    *feed = feed_plain(input);
    struct node *glu = match_take(builder, producer_of(input, OP_GLU));
    struct node *product = match_take(builder, producer_of(input, OP_MUL));
    const bool absorbed =
        glu ? absorb_glu(builder, glu, feed) : product && absorb_sigmoid_gate(builder, product, feed);
    return absorbed && input->type == GGML_TYPE_F32 && feed->values.type == GGML_TYPE_F32 &&
           feed->gates.type == GGML_TYPE_F32 && same_shape(&feed->values, input) &&
           same_shape(&feed->gates, input);
}

bool feed_reads(const struct feed *feed, struct range bytes) {
    return ranges_overlap(bytes, value_range(&feed->values)) ||
           ranges_overlap(bytes, value_range(feed_gates(feed))) ||
           ranges_overlap(bytes, value_range(feed->gain));
}

bool feed_is_plain(const struct feed *feed) {
    return !feed->gain && !feed_gates(feed);
}

const struct value *feed_gates(const struct feed *feed) {
    return feed->glu.variant == NO_GLU ? NULL : &feed->gates;
}

feed_parameters feed_parameters_of(const struct feed *feed) {
    return (feed_parameters){value_address(feed->gain), feed->epsilon, feed->glu.alpha, feed->glu.limit};
}

void feed_specialise(const struct feed *feed, uint64_t kept, struct gpu_kernel *kernel) {
    kernel->constants[FEED_GLU_CONSTANT] = feed->glu.variant;
    kernel->constants[FEED_NORM_CONSTANT] = feed->gain ? (uint32_t)feed->gain->ne[0] : 0;
    kernel->constants[FEED_KEPT_CONSTANT] = (uint32_t)kept;
}
