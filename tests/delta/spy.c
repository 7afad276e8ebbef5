#include "delta/spy.h"

#include "kernel/match.h"
#include "ops/delta/emit.h"
#include "shaders.h"

static bool drops_redo;
static _Thread_local bool follows_scan;
static struct spy_counts counts;

void spy_drop_redo(bool drops) {
    drops_redo = drops;
}

struct spy_counts spy_take_counts(void) {
    const struct spy_counts taken = counts;
    counts = (struct spy_counts){0};
    return taken;
}

static bool has_fused_copy(const struct match *match) {
    bool found = false;
    for (int i = 0; match && i < match->member_count; i++) {
        found |= match->members[i].node->op == OP_CPY;
    }
    return found;
}

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
void __real_builder_emit(struct builder *builder, const struct dispatch *dispatch);
void __real_delta_emit_chunks(struct builder *builder, const struct delta_net *net, uint32_t end,
                              struct delta_scan_shape shape, struct gpu_kernel scan);

void __wrap_delta_emit_chunks(struct builder *builder, const struct delta_net *net, uint32_t end,
                              struct delta_scan_shape shape, struct gpu_kernel scan) {
    struct delta_net watched = *net;
    watched.skips_redo |= drops_redo;
    __real_delta_emit_chunks(builder, &watched, end, shape, scan);
}

void __wrap_builder_emit(struct builder *builder, const struct dispatch *dispatch) {
    const delta_arguments *arguments = dispatch->arguments;
    const bool token_by_token = dispatch->kernel.shader == &shader_delta_tokens;
    const bool is_redo = token_by_token && (arguments->modes & DELTA_REDO);
    const bool scans = dispatch->kernel.shader == &shader_delta_scan ||
                       dispatch->kernel.shader == &shader_delta_scan_compact ||
                       dispatch->kernel.shader == &shader_delta_scan_f32;
    // After a scan, the token-by-token kernel takes the prompt's last tokens.
    const bool is_tail = token_by_token && follows_scan;
    follows_scan = scans;
    // A dry run has no code, and a self-test no selector.
    if (builder->code && builder->target->selector && !is_redo && !is_tail && (token_by_token || scans)) {
        counts.token_by_token += token_by_token;
        counts.chunked += !token_by_token;
        counts.with_raw_gates += (arguments->modes & DELTA_RAW_GATE) != 0;
        counts.with_rows += (arguments->modes & DELTA_ROWS) != 0;
        counts.with_snapshots_elsewhere += has_fused_copy(builder->match);
    }
    __real_builder_emit(builder, dispatch);
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)
