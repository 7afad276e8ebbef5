#include "delta/spy.h"

#include "ops/delta/delta.h"
#include "ops/draft.h"
#include "select/tuning.h"
#include "shaders.h"

static int forced_candidate;
static bool drops_redo;
static struct spy_counts counts;

void spy_force(int candidate) {
    forced_candidate = candidate;
}

void spy_drop_redo(bool drops) {
    drops_redo = drops;
}

struct spy_counts spy_take_counts(void) {
    const struct spy_counts taken = counts;
    counts = (struct spy_counts){0};
    return taken;
}

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
void __real_planner_emit(struct builder *builder, const struct dispatch *dispatch);

void __wrap_planner_emit(struct builder *builder, const struct dispatch *dispatch) {
    const delta_arguments *arguments = dispatch->arguments;
    const bool token_by_token = dispatch->kernel.shader == &shader_delta_tokens;
    const bool is_redo = token_by_token && (arguments->modes & DELTA_REDO);
    if (is_redo && drops_redo) {
        return;
    }
    if (builder->keeps_steps && builder->node && !is_redo &&
        (token_by_token || dispatch->kernel.shader == &shader_delta_scan)) {
        counts.token_by_token += token_by_token;
        counts.chunked += !token_by_token;
        counts.with_raw_gates += (arguments->modes & DELTA_RAW_GATE) != 0;
        counts.with_rows += (arguments->modes & DELTA_ROWS) != 0;
        counts.with_snapshots_elsewhere +=
            !ranges_overlap((struct range){arguments->snapshots, 1}, tensor_range(builder->node));
    }
    __real_planner_emit(builder, dispatch);
}

int __wrap_planner_choose(struct builder *builder, const struct tuning_question *question) {
    (void)builder;
    return strncmp(question->key, "delta", strlen("delta")) == 0 ? forced_candidate : question->unmeasured;
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
