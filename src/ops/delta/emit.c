// Cuts a delta net into pieces, and emits the token-by-token kernel.
#include "ops/delta/emit.h"

#include "shaders.h"

#define THREADS 128 // of the token-by-token kernel

// Returns the slot in which the state after `end` tokens is left: its own if it has one, else the oldest.
static uint32_t slot_after(const delta_arguments *whole, uint32_t end) {
    return (uint32_t)min_u64(whole->tokens - end, whole->slots - 1);
}

static void skip_tokens(struct delta_net *piece, uint64_t tokens) {
    delta_arguments *arguments = &piece->arguments;
    const uint64_t scalar_bytes = tokens * arguments->heads * sizeof(float);
    arguments->queries.address += tokens * arguments->queries.token_stride;
    arguments->keys.address += tokens * arguments->keys.token_stride;
    arguments->values.address += tokens * arguments->values.token_stride;
    arguments->gates += scalar_bytes * (piece->per_channel ? piece->head_size : 1);
    arguments->betas += scalar_bytes;
    arguments->outputs += scalar_bytes * piece->head_size;
}

// lavapipe may carry out a uniform load in a branch that is not taken, so no address is left null.
static void fill_unused_addresses(delta_arguments *arguments) {
    if (!(arguments->modes & DELTA_RAW_GATE)) {
        arguments->gate_bias = arguments->gate_scale = arguments->gates;
    }
    if (!(arguments->modes & DELTA_ROWS)) {
        arguments->rows = arguments->betas;
    }
    arguments->redo_flags = arguments->outputs;
}

struct delta_net delta_piece_of(const struct delta_net *whole, uint32_t first, uint32_t end) {
    const delta_arguments *all = &whole->arguments;
    struct delta_net piece = *whole;
    delta_arguments *arguments = &piece.arguments;
    skip_tokens(&piece, first);
    arguments->tokens = end - first;
    arguments->snapshots += slot_after(all, end) * all->slot_stride;
    arguments->slots -= slot_after(all, end);
    if (first > 0) {
        arguments->modes &= ~DELTA_ROWS;
        arguments->states = all->snapshots + slot_after(all, first) * all->slot_stride;
        arguments->state_stride = all->snapshot_stride;
        arguments->state_count = whole->sequences;
        piece.states = whole->snapshots;
        piece.rows = (struct range){0};
    }
    fill_unused_addresses(arguments);
    return piece;
}

uint32_t delta_team_lanes(const struct gpu_caps *caps, const struct delta_net *net) {
    return (uint32_t)min_u64(min_u64(DELTA_TEAM_LANES, net->head_size / 4), caps->limits.subgroup_size);
}

struct gpu_kernel delta_tokens_kernel(const struct delta_net *net, uint32_t team_columns) {
    const uint32_t tokens = net->arguments.sequence_tokens;
    const uint32_t block = tokens > DELTA_BLOCK(net->head_size, net->per_channel) ? 0
                           : tokens > 4                                           ? 8
                           : tokens > 1                                           ? 4
                                                                                  : 1;
    return (struct gpu_kernel){&shader_delta_tokens,
                               THREADS,
                               {[DELTA_HEAD_SIZE_CONSTANT] = net->head_size,
                                [DELTA_PER_CHANNEL_CONSTANT] = net->per_channel,
                                [DELTA_ALIGNED_CONSTANT] = net->aligned,
                                [DELTA_TEAM_COLUMNS_CONSTANT] = team_columns,
                                [DELTA_MODES_CONSTANT] = block ? net->arguments.modes : 0,
                                [DELTA_BLOCK_CONSTANT] = block}};
}

void delta_bind_keys_and_gates(struct builder *builder, const struct delta_net *piece) {
    const struct range ranges[] = {piece->queries, piece->keys,      piece->gates,
                                   piece->betas,   piece->gate_bias, piece->gate_scale};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        bind_range(builder, ACCESS_READ, ranges[i]);
    }
}

void delta_bind_values_and_results(struct builder *builder, const struct delta_net *piece) {
    bind_range(builder, ACCESS_READ, piece->values);
    bind_range(builder, ACCESS_READ, piece->rows);
    bind_range(builder, ACCESS_READ_OVERWRITTEN, piece->states);
    bind_range(builder, ACCESS_WRITE, piece->outputs);
    bind_range(builder, ACCESS_WRITE, piece->snapshots);
}

static void emit_piece(struct builder *builder, const struct delta_net *piece, struct gpu_kernel kernel) {
    const delta_arguments *arguments = &piece->arguments;
    const uint32_t columns = THREADS / delta_team_lanes(builder_caps(builder), piece) *
                             kernel.constants[DELTA_TEAM_COLUMNS_CONSTANT];
    const uint64_t state_bytes = delta_state_bytes(piece) * piece->sequences;
    delta_bind_keys_and_gates(builder, piece);
    delta_bind_values_and_results(builder, piece);
    bind_range(builder, ACCESS_READ, piece->history);
    bind_range(builder, ACCESS_READ, piece->filters);
    bind_range(builder, ACCESS_READ, piece->redo_flags);
    builder_emit(builder, &(struct dispatch){
                              .kernel = kernel,
                              .grid = {(uint32_t)divide_up(piece->head_size, columns), arguments->heads,
                                       piece->sequences},
                              WITH_ARGUMENTS(*arguments),
                              .bytes = state_bytes * (1 + min_u64(arguments->slots, arguments->tokens)) +
                                       4 * delta_vector_bytes(piece),
                              .flops = delta_flops(piece),
                          });
}

void delta_emit_tokens(struct builder *builder, const struct delta_net *net, uint32_t first,
                       struct gpu_kernel kernel) {
    const uint32_t tokens = net->arguments.tokens;
    for (; first < tokens; first += DELTA_PIECE_TOKENS) {
        const struct delta_net piece =
            delta_piece_of(net, first, (uint32_t)min_u64(first + DELTA_PIECE_TOKENS, tokens));
        emit_piece(builder, &piece, kernel);
    }
}

_Static_assert(THREADS / DELTA_TEAM_LANES * DELTA_REDO_TEAM_COLUMNS == DELTA_FLAG_COLUMNS,
               "a workgroup redoes the columns of one flag");

void delta_emit_redo(struct builder *builder, struct delta_net piece, const struct delta_net *scanned) {
    piece.arguments.modes |= DELTA_REDO | scanned->arguments.tokens << DELTA_SCANNED_SHIFT;
    piece.arguments.redo_flags = scanned->redo_flags.address;
    piece.redo_flags = scanned->redo_flags;
    bind_range(builder, ACCESS_READ_OVERWRITTEN, piece.snapshots);
    emit_piece(builder, &piece, delta_tokens_kernel(&piece, DELTA_REDO_TEAM_COLUMNS));
}
