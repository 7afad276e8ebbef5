#include "runtime/sample.h"

#include "cases/domains.h"
#include "cases/elements.h"
#include "compile/compile.h"

#define LEAST_EXTENT 4
#define DELTA_HEAD 16

typedef int64_t shapes[1 + NODE_SOURCES][GGML_MAX_DIMS];

// For the ops that have no axes to shrink along. Heads are shared, so that the order of a broadcast shows.
static bool set_fixed_shapes(struct sample *sample) {
    static const shapes copy = {{32, 3, 2}, {16, 2, 6}, {32, 3, 2}};
    static const shapes matmul = {{32, 3, 4}, {32, 32, 2}, {32, 3, 4}};
    static const shapes experts = {{16, 2, 3}, {32, 16, 4}, {32, 2, 3}, {2, 3}};
    static const shapes attention = {{64, 4, 3}, {64, 3, 4}, {64, 16, 2}, {64, 16, 2}, {16, 3}, {4}, {16}};
    static const shapes indexer = {{16, 3}, {64, 4, 3}, {64, 1, 16}, {4, 3}, {16, 3}};
    shapes delta = {{(int64_t)4 * DELTA_HEAD, 3 + DELTA_HEAD},
                    {DELTA_HEAD, 2, 3},
                    {DELTA_HEAD, 2, 3},
                    {DELTA_HEAD, 4, 3},
                    {1, 4, 3},
                    {1, 4, 3},
                    {DELTA_HEAD, DELTA_HEAD, 4},
                    {1},
                    {4},
                    {4}};
    struct node *node = &sample->node;
    const int64_t (*chosen)[GGML_MAX_DIMS] = NULL;
    switch (node->op) {
    case OP_CPY:
    case OP_CONT:
    case OP_DUP: chosen = copy; break;
    case OP_MUL_MAT: chosen = matmul; break;
    case OP_MUL_MAT_ID: chosen = experts; break;
    case OP_FLASH_ATTN_EXT: chosen = attention; break;
    case OP_LIGHTNING_INDEXER: chosen = indexer; break;
    case OP_GATED_DELTA_NET:
        if (node->words[0] > 1) { // snapshots
            node->words[0] = sample->original.op_params[0] = 3;
            delta[0][1] = 3 + 3 * DELTA_HEAD;
        }
        delta[4][0] = sample->operands[4].ne[0] > 1 ? DELTA_HEAD : 1;
        if (node->sources[6]) { // the state is a row of a cache
            memcpy(delta[6], (int64_t[GGML_MAX_DIMS]){(int64_t)4 * DELTA_HEAD * DELTA_HEAD, 3},
                   sizeof delta[6]);
        }
        chosen = (const int64_t (*)[GGML_MAX_DIMS])delta;
        break;
    default: return false;
    }
    for (int i = 0; i <= NODE_SOURCES; i++) {
        sample->operands[i] = value_packed(sample->operands[i].type, chosen[i], 0);
    }
    return true;
}

static bool is_present(const struct sample *sample, int operand) {
    return operand == 0 || sample->node.sources[operand - 1];
}

uint64_t sample_place(struct sample *sample, uint64_t address) {
    uint64_t bytes = 0;
    for (int i = NODE_SOURCES; i >= 0; i--) {
        struct value *value = &sample->operands[i];
        const bool is_shared = i == 0 && sample->overwritten;
        *value = value_packed(value->type, value->ne,
                              is_shared ? sample->operands[sample->overwritten].offset : address + bytes);
        bytes += is_present(sample, i) && !is_shared ? round_up(value_bytes(value), GPU_BUFFER_ALIGNMENT) : 0;
    }
    return bytes;
}

static bool is_accepted(struct sample *sample, const struct target *target, struct error *reason) {
    struct builder builder = {target};
    sample_place(sample, window_address(0));
    return lower_node(&builder, &sample->node) || error_set(reason, "%s", builder.reason.text);
}

// The dimensions of one letter shrink by one ratio, if the least of them divides the others.
static void shrink_axis(struct sample *sample, const struct target *target, char letter) {
    int64_t *extents[COUNT_OF(sample->operands) * GGML_MAX_DIMS], before[COUNT_OF(extents)],
        least = INT64_MAX;
    size_t count = 0;
    for (int i = 0; i < (int)COUNT_OF(extents); i++) {
        const int operand = i / GGML_MAX_DIMS, dim = i % GGML_MAX_DIMS;
        int64_t *extent = &sample->operands[operand].ne[dim];
        if (is_present(sample, operand) && *extent > 1 &&
            domain_letter(domain_axes(&sample->node), operand, dim) == letter) {
            least = *extent < least ? *extent : least;
            before[count] = *extent;
            extents[count++] = extent;
        }
    }
    bool divides = count > 0;
    for (size_t i = 0; i < count; i++) {
        divides &= before[i] % least == 0;
    }
    for (int64_t wanted = LEAST_EXTENT; divides; wanted *= 2) {
        for (size_t i = 0; i < count; i++) {
            *extents[i] = wanted < least ? before[i] / least * wanted : before[i];
        }
        divides = wanted < least && !is_accepted(sample, target, &(struct error){0});
    }
}

// The CPU backend takes attention's masks only as f16.
static enum ggml_type sample_type(const struct node *node, int operand, enum ggml_type type) {
    const bool is_mask = operand == 4 && (node->op == OP_FLASH_ATTN_EXT || node->op == OP_LIGHTNING_INDEXER);
    return is_mask || elements_are_indices(type) ? type : GGML_TYPE_F32;
}

// These ops leave a part of their result as it was, or add to it.
static int overwritten_operand(const struct node *node) {
    switch (node->op) {
    case OP_ACC:
    case OP_SET: return node->words[4] ? 1 : 0;
    case OP_OPT_STEP_SGD:
    case OP_OPT_STEP_ADAMW: return 1;
    case OP_SET_ROWS: return node->sources[2] ? 3 : 0;
    case OP_CPY: return node->sources[1] ? 2 : 0;
    default: return 0;
    }
}

bool sample_init(struct sample *sample, const struct node *node, const struct target *target,
                 struct error *error) {
    *sample = (struct sample){*node, *node->tensor, .overwritten = overwritten_operand(node)};
    sample->node.tensor = &sample->original;
    for (int i = 0; i <= NODE_SOURCES; i++) {
        const struct value **operand = i ? &sample->node.sources[i - 1] : &sample->node.result;
        if (*operand) {
            sample->operands[i] = value_packed(sample_type(node, i, (*operand)->type), (*operand)->ne, 0);
            *operand = &sample->operands[i];
        }
    }
    sample->original.type = sample->operands[0].type;
    if (!set_fixed_shapes(sample)) {
        for (int letter = 'a'; letter <= 'z'; letter++) {
            shrink_axis(sample, target, (char)letter);
        }
    }
    return is_accepted(sample, target, error);
}
