// A gated delta net as its kernels see it: addresses and sizes, with no tensors left.
#pragma once

#include "kernel/builder.h"
#include "ops/delta/delta.h"

// Keeps a dispatch far from a driver's watchdog, and its loops within what software drivers allow.
#define DELTA_PIECE_TOKENS 1024
// Chunked pieces take turns with two such areas of scratch.
#define DELTA_PIECE_BYTES (32 * MIB)

struct delta_net {
    delta_arguments arguments; // for all of the tokens
    uint32_t head_size, sequences;
    bool per_channel;
    bool aligned;    // every row starts at a multiple of 16 bytes
    bool skips_redo; // in the self-test, where it would cover up for a miscompiled scan
    struct range queries, keys, values, gates, betas, gate_bias, gate_scale, rows, states;
    struct range history, filters;
    struct range outputs, snapshots;
    struct range redo_flags; // of a piece that is chunked
};

// The bytes of one sequence's state, over all heads.
static inline uint64_t delta_state_bytes(const struct delta_net *net) {
    return sizeof(float) * net->head_size * net->head_size * net->arguments.heads;
}

// The bytes of one of the queries, the keys, the values and the outputs.
static inline uint64_t delta_vector_bytes(const struct delta_net *net) {
    return delta_state_bytes(net) / net->head_size * net->sequences * net->arguments.tokens;
}

// The work of the token-by-token form.
static inline uint64_t delta_flops(const struct delta_net *net) {
    return 2 * delta_state_bytes(net) * net->sequences * net->arguments.tokens;
}

// emit.c
// Returns tokens [first, end) on their own. Pieces that run in order hand the state on through a snapshot
// slot.
struct delta_net delta_piece_of(const struct delta_net *whole, uint32_t first, uint32_t end);
// How many lanes share a value column in recurrence.glsl.
uint32_t delta_team_lanes(const struct gpu_caps *caps, const struct delta_net *net);
// All the kernels take the same arguments, and each binds only what it uses of them.
void delta_bind_keys_and_gates(struct builder *builder, const struct delta_net *piece);
void delta_bind_values_and_results(struct builder *builder, const struct delta_net *piece);

struct gpu_kernel delta_tokens_kernel(const struct delta_net *net, uint32_t team_columns);
// Emits the token-by-token kernel for tokens from `first` on.
void delta_emit_tokens(struct builder *builder, const struct delta_net *net, uint32_t first,
                       struct gpu_kernel kernel);
// Redoes the columns that the scan of `scanned` has flagged, and takes all of them on to the end of `piece`,
// which starts at the same token. Subgroups have at least DELTA_TEAM_LANES lanes.
void delta_emit_redo(struct builder *builder, struct delta_net piece, const struct delta_net *scanned);
// The last tokens of a prompt go one by one, after the chunks: those that leave a snapshot, and at least as
// many as a small batch could roll back. So a prompt has the same bits with and without speculative decoding.
#define DELTA_TAIL_TOKENS (MAX_FIXED_TOKENS - 1)
// The TEAM_COLUMNS of the token-by-token kernel that follows the chunked ones.
#define DELTA_REDO_TEAM_COLUMNS 1

// matrix_chunks.c
// A workgroup of the scan takes `columns` value columns, and deals their key channels to `bands` subgroups.
struct delta_scan_shape {
    uint32_t columns, bands;
    bool is_compact; // the build that keeps the state in shared memory
};

// The nearest shape that suits the head size and the device's registers. The functions below take no other.
struct delta_scan_shape delta_scan_fit(const struct gpu_caps *caps, const struct delta_net *net,
                                       struct delta_scan_shape wanted);
struct gpu_kernel delta_scan_kernel(const struct gpu_caps *caps, const struct delta_net *net,
                                    struct delta_scan_shape shape);
// NULL, or why the chunked kernels cannot take the node.
const char *delta_chunks_obstacle(const struct builder *builder, const struct delta_net *net,
                                  struct delta_scan_shape shape);
// Emits the chunked kernels for the tokens before `end`, of which only the last may have a snapshot, and the
// token-by-token one for the rest.
void delta_emit_chunks(struct builder *builder, const struct delta_net *net, uint32_t end,
                       struct delta_scan_shape shape, struct gpu_kernel scan);

// f32_chunks.c: these mean for the chunked form in f32 what their namesakes above do.
struct gpu_kernel delta_f32_scan_kernel(const struct delta_net *net);
const char *delta_f32_chunks_obstacle(const struct builder *builder, const struct delta_net *net);
void delta_emit_f32_chunks(struct builder *builder, const struct delta_net *net, uint32_t end,
                           struct gpu_kernel scan);
