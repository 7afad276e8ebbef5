// The self-test of the delta net's kernels: two heads, whose state lasts over two chunks and a part of a
// third.
#include <math.h>

#include "ops/delta/choice.h"
#include "ops/delta/chunk.h"
#include "ops/delta/operands.h"
#include "select/self_test.h"

#define HEADS 2
#define TOKENS (2 * CHUNK_TOKENS + 3)

struct subject {
    const struct delta_candidate *candidate;
    bool aligned;
};

static void emit(struct builder *builder, struct node *node, const void *context) {
    const struct subject *subject = context;
    struct delta_operands operands;
    if (!delta_read_operands(builder, node, &operands)) {
        return;
    }
    struct delta_problem problem = delta_problem_of(&operands);
    problem.aligned = subject->aligned;
    problem.skips_redo = true;
    if (subject->candidate->team_columns) {
        delta_emit_tokens(builder, &problem, 0, subject->candidate->team_columns);
    } else {
        delta_emit_chunks(builder, &problem, TOKENS, subject->candidate->scan);
    }
}

static bool passes(struct builder *builder, const struct delta_problem *problem,
                   const struct delta_candidate *candidate) {
    const int64_t size = problem->head_size;
    const float reach = 1.5F / sqrtf((float)size); // of a key's elements, for a length near 1
    return builder_trusts(
        builder, &(struct self_test){
                     .kernel = candidate->team_columns
                                   ? delta_tokens_kernel(problem, candidate->team_columns)
                                   : delta_scan_kernel(builder_caps(builder), problem, candidate->scan),
                     .op = OP_GATED_DELTA_NET,
                     .first_word.integer = 1,
                     .sources = {{GGML_TYPE_F32, {size, HEADS, TOKENS}},
                                 {GGML_TYPE_F32, {size, HEADS, TOKENS}, -reach, reach},
                                 {GGML_TYPE_F32, {size, HEADS, TOKENS}},
                                 {GGML_TYPE_F32, {problem->per_channel ? size : 1, HEADS, TOKENS}, -0.1F, 0},
                                 {GGML_TYPE_F32, {1, HEADS, TOKENS}, 0, 1},
                                 {GGML_TYPE_F32, {size, size, HEADS}}},
                     .result.ne = {size * HEADS, TOKENS + size},
                     .emit = emit,
                     .context = &(struct subject){candidate, problem->aligned}});
}

// The chunked kernels need the token-by-token one as well.
bool delta_is_trusted(struct builder *builder, const struct delta_problem *problem,
                      const struct delta_candidate *candidate) {
    const struct delta_candidate redo = {.team_columns = DELTA_REDO_TEAM_COLUMNS};
    return passes(builder, problem, candidate) &&
           (candidate->team_columns || passes(builder, problem, &redo));
}
