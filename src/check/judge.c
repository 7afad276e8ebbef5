#include "check/judge.h"

#include <math.h>
#include <string.h>

#include "cases/compare.h"
#include "cases/float64.h"
#include "cases/rounding.h"

// Speculative decoding checks a few tokens at once against what one at a time would give.
#define MOST_INVARIANT_TOKENS 8

// The dimension that counts tokens in each of the first sources, or 0, and in the result.
static const struct token_dims {
    int sources[4], result;
} token_dims[GGML_OP_COUNT] = {[GGML_OP_MUL_MAT] = {{0, 1}, 1},
                               [GGML_OP_MUL_MAT_ID] = {{0, 2, 1}, 2},
                               [GGML_OP_FLASH_ATTN_EXT] = {{1, 0, 0, 1}, 2}};

// The first token's results must also be the start of the batch's.
static bool keep_first_token(struct specimen *specimen) {
    struct specimen_slot *result = &specimen->slots[SPECIMEN_RESULT];
    const struct token_dims *dims = &token_dims[result->tensor.op];
    const int64_t tokens = result->tensor.ne[dims->result];
    if (!dims->result || tokens == 1 || tokens > MOST_INVARIANT_TOKENS ||
        ggml_n_dims(&result->tensor) != dims->result + 1) {
        return false;
    }
    for (size_t slot = 0; slot < COUNT_OF(dims->sources); slot++) {
        if (dims->sources[slot]) {
            specimen->slots[slot].tensor.ne[dims->sources[slot]] = 1;
            specimen->slots[slot].is_view = true;
        }
    }
    result->tensor.ne[dims->result] = 1;
    for (int dim = dims->result + 1; dim < GGML_MAX_DIMS; dim++) {
        result->tensor.nb[dim] = result->tensor.nb[dims->result];
    }
    specimen->roots[result->root] = result->tensor;
    return true;
}

// Notes `fault` if the stage's result is not the start of `expected`.
static void run_again(struct stage *stage, const void *expected, enum fault fault, const char *detail,
                      struct outcome *outcome) {
    const struct specimen *specimen = stage->specimen;
    void *result = stage_run(stage, outcome);
    if (result &&
        memcmp(result, expected, ggml_nbytes(&specimen->roots[specimen->slots[SPECIMEN_RESULT].root])) != 0) {
        outcome->fault = fault;
        error_set(&outcome->detail, "%s", detail);
    }
    free(result);
}

void *judge_run(const struct specimen *specimen, ggml_backend_t device, struct outcome *outcome) {
    struct stage stage;
    stage_init(&stage, specimen, device);
    void *result = NULL;
    if (!ggml_backend_supports_op(device, stage.node)) {
        outcome->fault = FAULT_DECLINED;
    } else if (specimen->must_be_declined) {
        outcome->fault = FAULT_MODE_IGNORED;
        error_set(&outcome->detail, "it accepts a node whose mode it cannot know");
    } else {
        result = stage_run(&stage, outcome);
    }
    if (result) {
        run_again(&stage, result, FAULT_UNREPEATABLE, "a second run gives other bits", outcome);
    }
    stage_finish(&stage);

    struct specimen alone = *specimen;
    if (result && outcome->fault == FAULT_NONE && keep_first_token(&alone)) {
        stage_init(&stage, &alone, device);
        if (ggml_backend_supports_op(device, stage.node)) {
            run_again(&stage, result, FAULT_BATCH_DEPENDENT,
                      "the first token has other bits when it is alone", outcome);
        }
        stage_finish(&stage);
    }
    return result;
}

static struct ggml_tensor on_host(const struct specimen_slot *slot, void *root_bytes) {
    struct ggml_tensor tensor = {.type = slot->tensor.type,
                                 .data = (char *)root_bytes + slot->tensor.view_offs};
    memcpy(tensor.ne, slot->tensor.ne, sizeof tensor.ne);
    memcpy(tensor.nb, slot->tensor.nb, sizeof tensor.nb);
    return tensor;
}

void judge_result(const struct specimen *specimen, const void *result, ggml_backend_t cpu,
                  struct outcome *outcome) {
    const struct specimen_slot *own = &specimen->slots[SPECIMEN_RESULT];
    const size_t bytes = ggml_nbytes(&specimen->roots[own->root]), offset = own->tensor.view_offs;
    const char *before = specimen->bytes[own->root];
    void *expected = malloc(bytes + 1);
    GGML_ASSERT(expected);
    struct ggml_tensor node = on_host(own, memcpy(expected, before, bytes)), sources[GGML_MAX_SRC];
    node.op = own->tensor.op;
    memcpy(node.op_params, own->tensor.op_params, sizeof node.op_params);
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        if (specimen->slots[slot].root >= 0) {
            sources[slot] = on_host(&specimen->slots[slot], specimen->bytes[specimen->slots[slot].root]);
            node.src[slot] = &sources[slot];
        }
    }
    struct rounded_result rounded = {&node, (const char *)result + offset, before + offset,
                                     compare_tolerance(&node)};
    struct error cause = {0};
    bool is_checked = reference_compute(cpu, &node, &cause);
    if (is_checked) {
        outcome->error = compare_error(&node, rounded.actual, rounded.before);
        is_checked = outcome->error <= rounded.tolerance || rounding_find_wrong(cpu, &rounded, 1, &cause);
    }
    if (!is_checked) {
        *outcome = (struct outcome){FAULT_UNCHECKED, .detail = cause};
    } else if (rounded.is_wrong) {
        *outcome = (struct outcome){FAULT_ERROR, outcome->error};
        error_set(&outcome->detail, "NMSE %.3g from %s, above %.0e", outcome->error,
                  float64_covers(&node) ? "float64" : "the CPU", rounded.tolerance);
    }
    free(expected);
}
