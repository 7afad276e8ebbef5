// Dispatches of the token-by-token kernel.
#include "ops/delta/problem.h"
#include "shaders.h"

#define THREADS 128

struct gpu_kernel delta_tokens_kernel(const struct delta_problem *problem, uint32_t team_columns) {
    return (struct gpu_kernel){&shader_delta_tokens,
                               THREADS,
                               {[3] = problem->head_size,
                                problem->per_channel,
                                problem->aligned,
                                [DELTA_TEAM_COLUMNS_CONSTANT] = team_columns}};
}

static void emit_piece(struct builder *builder, const struct delta_problem *piece, struct gpu_kernel kernel) {
    const delta_arguments *arguments = &piece->arguments;
    const uint32_t columns = THREADS / delta_team_lanes(builder_caps(builder), piece) *
                             kernel.constants[DELTA_TEAM_COLUMNS_CONSTANT];
    const uint64_t state_bytes = delta_state_bytes(piece) * piece->sequences;
    const uint64_t row_bytes = state_bytes / piece->head_size * arguments->tokens;
    bind_range(builder, ACCESS_READ_OVERWRITTEN, piece->states);
    builder_emit(
        builder,
        &(struct dispatch){
            .kernel = kernel,
            .grid = {(uint32_t)divide_up(piece->head_size, columns), arguments->heads, piece->sequences},
            WITH_ARGUMENTS(*arguments),
            .reads = {piece->queries, piece->keys, piece->values, piece->gates, piece->betas,
                      piece->gate_bias, piece->gate_scale, piece->rows, piece->history, piece->filters,
                      piece->redo_flags},
            .writes = {piece->outputs, piece->snapshots},
            .bytes = state_bytes * (1 + min_u64(arguments->slots, arguments->tokens)) + 4 * row_bytes,
            .flops = delta_flops(piece),
        });
}

void delta_emit_tokens(struct builder *builder, const struct delta_problem *problem, uint32_t first,
                       struct gpu_kernel kernel) {
    const uint32_t tokens = problem->arguments.tokens;
    for (; first < tokens; first += DELTA_PIECE_TOKENS) {
        const struct delta_problem piece =
            delta_piece(problem, first, (uint32_t)min_u64(first + DELTA_PIECE_TOKENS, tokens));
        emit_piece(builder, &piece, kernel);
    }
}

_Static_assert(THREADS / DELTA_TEAM_LANES * DELTA_REDO_TEAM_COLUMNS == DELTA_FLAG_COLUMNS,
               "a workgroup redoes the columns of one flag");

void delta_emit_redo(struct builder *builder, const struct delta_problem *piece) {
    struct delta_problem redo = *piece;
    redo.arguments.modes |= DELTA_REDO;
    emit_piece(builder, &redo, delta_tokens_kernel(piece, DELTA_REDO_TEAM_COLUMNS));
}
