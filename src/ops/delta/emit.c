// Emits the delta net's dispatches: the token-by-token kernel, or the chunked ones. These are a preparation
// that is parallel over tokens, a scan, and the token-by-token kernel for the columns that the scan could not
// compute accurately.
#include "ops/delta/emit.h"

#include "ops/delta/chunk.h"
#include "shaders.h"

#define THREADS 128 // of the token-by-token kernel
// Pieces take turns with two such areas, so one is prepared while the other is scanned.
#define PIECE_BYTES (32 * MIB)
#define VEC4_BYTES 16
// Covers the few scalars that both kernels keep in shared memory, and any padding between arrays.
#define SMALL_SHARED_BYTES 512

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

// Returns tokens [first, end) on their own. Pieces that run in order hand the state on through a snapshot
// slot.
static struct delta_net piece_of(const struct delta_net *whole, uint32_t first, uint32_t end) {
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

// How many lanes share a value column in recurrence.glsl.
static uint32_t team_lanes(const struct gpu_caps *caps, const struct delta_net *net) {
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

// All three kernels take the same arguments, and each binds only what it uses of them.
static void bind_keys_and_gates(struct builder *builder, const struct delta_net *piece) {
    const struct range ranges[] = {piece->queries, piece->keys,      piece->gates,
                                   piece->betas,   piece->gate_bias, piece->gate_scale};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        bind_range(builder, ACCESS_READ, ranges[i]);
    }
}

static void bind_values_and_results(struct builder *builder, const struct delta_net *piece) {
    bind_range(builder, ACCESS_READ, piece->values);
    bind_range(builder, ACCESS_READ, piece->rows);
    bind_range(builder, ACCESS_READ_OVERWRITTEN, piece->states);
    bind_range(builder, ACCESS_WRITE, piece->outputs);
    bind_range(builder, ACCESS_WRITE, piece->snapshots);
}

static void emit_piece(struct builder *builder, const struct delta_net *piece, struct gpu_kernel kernel) {
    const delta_arguments *arguments = &piece->arguments;
    const uint32_t columns =
        THREADS / team_lanes(builder_caps(builder), piece) * kernel.constants[DELTA_TEAM_COLUMNS_CONSTANT];
    const uint64_t state_bytes = delta_state_bytes(piece) * piece->sequences;
    const uint64_t row_bytes = state_bytes / piece->head_size * arguments->tokens;
    bind_keys_and_gates(builder, piece);
    bind_values_and_results(builder, piece);
    bind_range(builder, ACCESS_READ, piece->history);
    bind_range(builder, ACCESS_READ, piece->filters);
    bind_range(builder, ACCESS_READ, piece->redo_flags);
    builder_emit(
        builder,
        &(struct dispatch){
            .kernel = kernel,
            .grid = {(uint32_t)divide_up(piece->head_size, columns), arguments->heads, piece->sequences},
            WITH_ARGUMENTS(*arguments),
            .bytes = state_bytes * (1 + min_u64(arguments->slots, arguments->tokens)) + 4 * row_bytes,
            .flops = delta_flops(piece),
        });
}

void delta_emit_tokens(struct builder *builder, const struct delta_net *net, uint32_t first,
                       struct gpu_kernel kernel) {
    const uint32_t tokens = net->arguments.tokens;
    for (; first < tokens; first += DELTA_PIECE_TOKENS) {
        const struct delta_net piece =
            piece_of(net, first, (uint32_t)min_u64(first + DELTA_PIECE_TOKENS, tokens));
        emit_piece(builder, &piece, kernel);
    }
}

_Static_assert(THREADS / DELTA_TEAM_LANES * DELTA_REDO_TEAM_COLUMNS == DELTA_FLAG_COLUMNS,
               "a workgroup redoes the columns of one flag");

// Redoes the columns that the scan of `scanned` has flagged, and takes all of them on to the end of `piece`,
// which starts at the same token. Subgroups have at least DELTA_TEAM_LANES lanes.
static void emit_redo(struct builder *builder, struct delta_net piece, const struct delta_net *scanned) {
    piece.arguments.modes |= DELTA_REDO | scanned->arguments.tokens << DELTA_SCANNED_SHIFT;
    piece.arguments.redo_flags = scanned->redo_flags.address;
    piece.redo_flags = scanned->redo_flags;
    bind_range(builder, ACCESS_READ_OVERWRITTEN, piece.snapshots);
    emit_piece(builder, &piece, delta_tokens_kernel(&piece, DELTA_REDO_TEAM_COLUMNS));
}

// The bytes that one chunk takes over all heads and sequences.
static uint64_t chunk_bytes(const struct delta_net *net) {
    return (uint64_t)(CHUNK_BYTES(net->head_size)) * net->arguments.heads * net->sequences;
}

static uint64_t redo_flag_bytes(const struct delta_net *net) {
    return sizeof(uint32_t) * net->head_size / DELTA_FLAG_COLUMNS * net->arguments.heads * net->sequences;
}

// An area holds a piece's chunks, and then its flags.
static uint64_t area_bytes(const struct delta_net *net, uint64_t chunks) {
    return chunks * chunk_bytes(net) + redo_flag_bytes(net);
}

static uint64_t prepare_shared_bytes(const struct delta_net *net, uint64_t subgroup_size) {
    const uint64_t vec4s = net->head_size / 4;
    const uint64_t decay_rows = net->per_channel ? CHUNK_TOKENS : 1;
    const uint64_t norm_bytes = 2 * sizeof(float) * CHUNK_TOKENS * vec4s / subgroup_size;
    return VEC4_BYTES * (DELTA_ROW_PITCH(vec4s) * 2 * CHUNK_TOKENS + decay_rows * vec4s) + norm_bytes +
           sizeof(float) * CHUNK_TOKENS * CHUNK_TOKENS + SMALL_SHARED_BYTES;
}

static uint64_t scan_shared_bytes(const struct gpu_caps *caps, const struct delta_net *net,
                                  struct delta_scan_shape shape) {
    const uint64_t size = net->head_size, columns = shape.columns, bands = shape.bands;
    const uint64_t pitch = SCAN_MATRIX_PITCH(columns / 4), matrix = CHUNK_TOKENS * pitch;
    const uint64_t own = shape.is_compact
                             ? COMPACT_EXCHANGE(size, columns, pitch) + columns * COMPACT_STATE_LINE(size) +
                                   COMPACT_STAGED(bands * caps->matrix.n + CHUNK_TOKENS)
                             : SCAN_REGION(size / bands * SCAN_STATE_PITCH(columns), matrix) * bands;
    // Both builds also have the residuals, `mixing R`, and the counts of accuracy.glsl.
    return VEC4_BYTES * (own + 2 * matrix) + 2 * sizeof(uint32_t) * SCAN_LINES(columns) + SMALL_SHARED_BYTES;
}

static uint32_t tiles_in_block(uint32_t side, uint32_t other_side) {
    return CHUNK_TOKENS / side * (CHUNK_TOKENS / other_side);
}

// A subgroup holds, in two parts each, its band of the keys and the queries, of two chunks' writes, and two
// chunks' mixing. The state, the sums and the addresses need nearly half of the registers beside them. Where
// loops stay rolled, tiles are not in registers at all.
static bool can_prefetch(const struct gpu_caps *caps, const struct delta_net *net,
                         struct delta_scan_shape shape) {
    const uint32_t blocks = 2 * (4 * net->head_size / shape.bands / CHUNK_TOKENS + 2);
    const uint32_t registers =
        blocks * tiles_in_block(caps->matrix.m, caps->matrix.k) * gpu_left_tile_registers(caps);
    const struct gpu_kernel kernel = delta_scan_kernel(caps, net, shape);
    return caps->float16_sums &&
           (caps->quirks & QUIRK_SLOW_UNROLLING || registers <= gpu_kernel_registers(caps, &kernel) / 16 * 9);
}

// A small head has room for fewer columns and bands. Where registers are short, the bands are halved, and if
// that is not enough the compact build gets a subgroup for each tile of `keys S` and `queries S`.
struct delta_scan_shape delta_scan_fit(const struct gpu_caps *caps, const struct delta_net *net,
                                       struct delta_scan_shape wanted) {
    const uint32_t columns = (uint32_t)min_u64(wanted.columns, net->head_size);
    const uint32_t most_bands = net->head_size / CHUNK_TOKENS;
    for (uint32_t bands = wanted.bands; bands <= 2 * wanted.bands; bands *= 2) {
        const struct delta_scan_shape shape = {columns, (uint32_t)min_u64(bands, most_bands)};
        if (can_prefetch(caps, net, shape)) {
            return shape;
        }
    }
    const uint32_t tiles = 2 * columns / CHUNK_TOKENS * tiles_in_block(caps->matrix.m, caps->matrix.n);
    return (struct delta_scan_shape){columns, (uint32_t)min_u64(tiles, most_bands), .is_compact = true};
}

const char *delta_chunks_obstacle(const struct builder *builder, const struct delta_net *net,
                                  struct delta_scan_shape shape) {
    const struct gpu_caps *caps = builder_caps(builder);
    const struct gpu_limits *limits = &caps->limits;
    if (!net->aligned) {
        return "its rows are not aligned to 16 bytes";
    }
    if (area_bytes(net, 1) > builder_scaled(builder, PIECE_BYTES)) {
        return "one chunk takes too much scratch";
    }
    const uint64_t shared_bytes =
        max_u64(prepare_shared_bytes(net, limits->subgroup_size), scan_shared_bytes(caps, net, shape));
    return shared_bytes <= limits->shared_bytes ? NULL : "it takes too much shared memory";
}

static void emit_prepare(struct builder *builder, const struct delta_net *piece, struct range chunks) {
    const delta_arguments *arguments = &piece->arguments;
    const struct gpu_caps *caps = builder_caps(builder);
    bind_keys_and_gates(builder, piece);
    bind_range(builder, ACCESS_WRITE, chunks);
    builder_emit(builder,
                 &(struct dispatch){
                     .kernel = {&shader_delta_prepare,
                                builder_threads(builder, (uint64_t)CHUNK_TOKENS * team_lanes(caps, piece)),
                                {[DELTA_HEAD_SIZE_CONSTANT] = piece->head_size,
                                 [DELTA_PER_CHANNEL_CONSTANT] = piece->per_channel,
                                 [DELTA_ALIGNED_CONSTANT] = piece->aligned}},
                     .grid = {(uint32_t)divide_up(arguments->tokens, CHUNK_TOKENS), arguments->heads,
                              piece->sequences},
                     WITH_ARGUMENTS(*arguments),
                     .bytes = 2 * chunks.bytes,
                     .flops = delta_flops(piece) / piece->head_size * CHUNK_TOKENS,
                 });
}

struct gpu_kernel delta_scan_kernel(const struct gpu_caps *caps, const struct delta_net *net,
                                    struct delta_scan_shape shape) {
    return (struct gpu_kernel){shape.is_compact ? &shader_delta_scan_compact : &shader_delta_scan,
                               shape.bands * caps->limits.subgroup_size,
                               {MATRIX_SHAPE_CONSTANTS(caps), [DELTA_HEAD_SIZE_CONSTANT] = net->head_size,
                                [DELTA_PER_CHANNEL_CONSTANT] = net->per_channel,
                                [DELTA_ALIGNED_CONSTANT] = net->aligned,
                                [DELTA_COLUMNS_CONSTANT] = shape.columns}};
}

static void emit_scan(struct builder *builder, const struct delta_net *piece, struct range chunks,
                      struct delta_scan_shape shape, struct gpu_kernel scan) {
    bind_range(builder, ACCESS_READ, chunks);
    bind_values_and_results(builder, piece);
    bind_range(builder, ACCESS_WRITE, piece->redo_flags);
    builder_emit(builder,
                 &(struct dispatch){
                     .kernel = scan,
                     .grid = {piece->head_size / shape.columns, piece->arguments.heads, piece->sequences},
                     WITH_ARGUMENTS(piece->arguments),
                     .bytes = 2 * (chunks.bytes + delta_state_bytes(piece) * piece->sequences),
                     .flops = 3 * delta_flops(piece),
                 });
}

void delta_emit_chunks(struct builder *builder, const struct delta_net *net, uint32_t end,
                       struct delta_scan_shape shape, struct gpu_kernel scan) {
    const uint64_t all_chunks = divide_up(end, CHUNK_TOKENS);
    const uint64_t most_chunks =
        min_u64((builder_scaled(builder, PIECE_BYTES) - redo_flag_bytes(net)) / chunk_bytes(net),
                DELTA_PIECE_TOKENS / CHUNK_TOKENS);
    const uint64_t pieces = divide_up(all_chunks, most_chunks);
    const uint64_t piece_chunks = divide_up(all_chunks, pieces);
    const uint32_t piece_tokens = (uint32_t)piece_chunks * CHUNK_TOKENS;
    struct range areas[2];
    uint32_t done = 0;
    for (uint32_t index = 0, first = 0; first < end; index++, first += piece_tokens) {
        if (index < COUNT_OF(areas)) {
            areas[index] = builder_temporary(builder, area_bytes(net, piece_chunks));
        }
        const struct range chunks = {areas[index % COUNT_OF(areas)].address, piece_chunks * chunk_bytes(net)};
        done = (uint32_t)min_u64(first + piece_tokens, end);
        struct delta_net piece = piece_of(net, first, done);
        piece.arguments.chunks = chunks.address;
        piece.redo_flags = (struct range){chunks.address + chunks.bytes, redo_flag_bytes(net)};
        piece.arguments.redo_flags = piece.redo_flags.address;
        emit_prepare(builder, &piece, chunks);
        emit_scan(builder, &piece, chunks, shape, scan);
        if (!net->skips_redo) {
            done += done == end ? (uint32_t)min_u64(net->arguments.tokens - end, DELTA_TAIL_TOKENS) : 0;
            emit_redo(builder, piece_of(net, first, done), &piece);
        }
    }
    delta_emit_tokens(builder, net, done, delta_tokens_kernel(net, DELTA_REDO_TEAM_COLUMNS));
}
