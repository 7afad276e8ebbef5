// The chunked form on cooperative matrices: a preparation that is parallel over tokens, a scan, and the
// token-by-token kernel for the columns that the scan could not compute accurately.
#include "ops/delta/chunk.h"
#include "ops/delta/emit.h"
#include "shaders.h"

#define VEC4_BYTES 16
// Covers the few scalars that both kernels keep in shared memory, and any padding between arrays.
#define SMALL_SHARED_BYTES 512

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
    if (area_bytes(net, 1) > builder_scaled(builder, DELTA_PIECE_BYTES)) {
        return "one chunk takes too much scratch";
    }
    const uint64_t shared_bytes =
        max_u64(prepare_shared_bytes(net, limits->subgroup_size), scan_shared_bytes(caps, net, shape));
    return shared_bytes <= limits->shared_bytes ? NULL : "it takes too much shared memory";
}

// A scan is a serial chain that leaves most of the device idle, so the next piece is best prepared in its
// level. Binding the chunks that it reads, and the flags that the redo before it reads, keeps the preparation
// from going earlier.
static void emit_prepare(struct builder *builder, const struct delta_net *piece, struct range chunks,
                         struct range chunks_before) {
    const delta_arguments *arguments = &piece->arguments;
    const struct gpu_caps *caps = builder_caps(builder);
    delta_bind_keys_and_gates(builder, piece);
    bind_range(builder, ACCESS_WRITE, (struct range){chunks.address, chunks.bytes + piece->redo_flags.bytes});
    bind_range(builder, ACCESS_READ, chunks_before);
    builder_emit(builder, &(struct dispatch){
                              .kernel = {&shader_delta_prepare,
                                         builder_threads(builder, (uint64_t)CHUNK_TOKENS *
                                                                      delta_team_lanes(caps, piece)),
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
    delta_bind_values_and_results(builder, piece);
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
        min_u64((builder_scaled(builder, DELTA_PIECE_BYTES) - redo_flag_bytes(net)) / chunk_bytes(net),
                DELTA_PIECE_TOKENS / CHUNK_TOKENS);
    const uint64_t pieces = divide_up(all_chunks, most_chunks);
    const uint64_t piece_chunks = divide_up(all_chunks, pieces);
    const uint32_t piece_tokens = (uint32_t)piece_chunks * CHUNK_TOKENS;
    struct range areas[2], chunks_before = {0};
    uint32_t done = 0;
    for (uint32_t index = 0, first = 0; first < end; index++, first += piece_tokens) {
        if (index < COUNT_OF(areas)) {
            areas[index] = builder_temporary(builder, area_bytes(net, piece_chunks));
        }
        const struct range chunks = {areas[index % COUNT_OF(areas)].address, piece_chunks * chunk_bytes(net)};
        done = (uint32_t)min_u64(first + piece_tokens, end);
        struct delta_net piece = delta_piece_of(net, first, done);
        piece.arguments.chunks = chunks.address;
        piece.redo_flags = (struct range){chunks.address + chunks.bytes, redo_flag_bytes(net)};
        piece.arguments.redo_flags = piece.redo_flags.address;
        emit_prepare(builder, &piece, chunks, chunks_before);
        chunks_before = chunks;
        emit_scan(builder, &piece, chunks, shape, scan);
        if (!net->skips_redo) {
            done += done == end ? (uint32_t)min_u64(net->arguments.tokens - end, DELTA_TAIL_TOKENS) : 0;
            delta_emit_redo(builder, delta_piece_of(net, first, done), &piece);
        }
    }
    delta_emit_tokens(builder, net, done, delta_tokens_kernel(net, DELTA_REDO_TEAM_COLUMNS));
}
