// Wraps some of Scoria, so that it has the fault that the variable PLANTED_FAULT names.
#include <unistd.h>

#include "ops/table.h"
#include "select/tuning_cache.h"

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
lowering *__real_table_find_op(enum op op);
lowering __real_fuse_matmul;
void __real_gpu_fill(struct gpu_span target, uint8_t value, uint64_t bytes);
bool __real_tuning_cache_find(const struct gpu_caps *caps, const char *key, char value[TUNING_VALUE_BYTES]);

static bool is_planted(const char *name) {
    const char *planted = getenv("PLANTED_FAULT");
    return planted && strcmp(planted, name) == 0;
}

static bool lower_soundly(struct builder *builder, struct node *node) {
    return __real_table_find_op(node->op)(builder, node);
}

static bool round_to_f16(struct builder *builder, const struct value *result) {
    const struct value halves = builder_temporary_value(builder, GGML_TYPE_F16, result->ne);
    return lower_soundly(builder, &(struct node){OP_DUP, &halves, {result}}) &&
           lower_soundly(builder, &(struct node){OP_DUP, result, {&halves}});
}

// Makes the last token's results 6% too large, or with the fault `batched-gain` every token's.
static bool amplify(struct builder *builder, const struct value *result) {
    struct value last = *result;
    last.ne[1] = is_planted("batched-gain") ? result->ne[1] : 1;
    last.offset += (result->ne[1] - last.ne[1]) * result->nb[1];
    struct node scale = {OP_SCALE, &last, {&last}};
    memcpy(scale.words, &(float){1.06F}, sizeof(float));
    return lower_soundly(builder, &scale);
}

// Adds the dispatches that spoil a matmul's result.
static bool spoil(struct builder *builder, const struct node *node) {
    const bool has_gain =
        is_planted("gain") ||
        ((is_planted("gain-in-prompts") || is_planted("batched-gain")) && node->result->ne[1] > 2);
    return node->op != OP_MUL_MAT || ((!is_planted("f16-sums") || round_to_f16(builder, node->result)) &&
                                      (!has_gain || amplify(builder, node->result)));
}

// Returns whether it has changed the node. `part` is room for one changed value.
static bool alter(struct node *node, struct value *part) {
    if (node->op == OP_GATED_DELTA_NET && is_planted("raw-gates") && node->words[1]) {
        node->words[1] = 0;
    } else if (node->op == OP_MUL_MAT_ID && is_planted("batched-experts")) {
        *part = *node->sources[2];
        part->nb[1] = 0; // so every token gets the first one's experts
        node->sources[2] = part;
    } else if (node->op == OP_TOP_K && is_planted("least-picks")) {
        node->op = OP_ARGSORT;
        node->words[0] = GGML_SORT_ORDER_ASC;
    } else if (node->op == OP_ACC && is_planted("flat-acc")) {
        *part = *node->sources[1];
        part->ne[3] = 1;
        node->sources[1] = part;
    } else {
        return false;
    }
    return true;
}

static bool lower_faultily(struct builder *builder, struct node *node) {
    const bool is_deep_set = node->op == OP_SET && node->result->ne[3] > 1;
    if (is_deep_set && is_planted("crash")) {
        GGML_ABORT("a planted crash, whose cause takes a long line: %0200d", 0);
    }
    while (is_deep_set && is_planted("hang")) {
        pause();
    }
    struct node altered = *node;
    struct value part;
    if (alter(&altered, &part)) {
        node->read = (struct node_marks){UINT16_MAX, UINT16_MAX};
        return lower_soundly(builder, &altered);
    }
    const bool ok = lower_soundly(builder, node) && spoil(builder, node);
    if (ok && is_deep_set && is_planted("overrun") && builder->code) {
        // The first dispatch copies the first source. Its arguments get another address than its binding has.
        struct gpu_launch *launch = &builder->code->dispatches[0].launch;
        for (char *word = (char *)launch->arguments;
             word < (char *)launch->arguments + sizeof launch->arguments; word += sizeof(uint64_t)) {
            uint64_t address = value_address(node->result);
            if (memcmp(word, &address, sizeof address) == 0) {
                address -= 16;
                memcpy(word, &address, sizeof address);
            }
        }
    }
    return ok;
}

lowering *__wrap_table_find_op(enum op op) {
    return __real_table_find_op(op) ? lower_faultily : NULL;
}

// The fault `double-addend` adds the second source of a fused ADD once more.
bool __wrap_fuse_matmul(struct builder *builder, struct node *node) {
    if (!__real_fuse_matmul(builder, node) || !spoil(builder, node)) {
        return false;
    }
    return node->op != OP_ADD || !is_planted("double-addend") ||
           lower_soundly(builder, &(struct node){OP_ADD, node->result, {node->result, node->sources[1]}});
}

// The faults are for the checker and verify mode to find, so the self-tests must not get there first.
bool __wrap_tuning_cache_find(const struct gpu_caps *caps, const char *key, char value[TUNING_VALUE_BYTES]) {
    return (getenv("PLANTED_FAULT") && strstr(key, "self-test:")) ||
           __real_tuning_cache_find(caps, key, value);
}

void __wrap_gpu_fill(struct gpu_span target, uint8_t value, uint64_t bytes) {
    __real_gpu_fill(target, is_planted("clears-to-zero") ? 0 : value, bytes);
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
