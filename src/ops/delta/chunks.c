// Dispatches of the chunked kernels: a preparation, parallel over tokens, then a scan, and then the
// token-by-token kernel for the columns that the scan could not compute accurately.
#include "ops/delta/chunk.h"
#include "ops/delta/problem.h"
#include "shaders.h"

// Pieces take turns with two such areas, so one is prepared while the other is scanned.
#define PIECE_BYTES (32 * MIB)
#define QUAD_BYTES 16
// Covers the few scalars that both kernels keep in shared memory, and any padding between arrays.
#define SMALL_SHARED_BYTES 512

// The bytes that one chunk takes over all heads and sequences.
static uint64_t chunk_bytes(const struct delta_problem *problem) {
    return (uint64_t)(CHUNK_BYTES(problem->head_size)) * problem->arguments.heads * problem->sequences;
}

static uint64_t redo_flag_bytes(const struct delta_problem *problem) {
    return sizeof(uint32_t) * problem->head_size / DELTA_FLAG_COLUMNS * problem->arguments.heads *
           problem->sequences;
}

// An area holds a piece's chunks, and then its flags.
static uint64_t area_bytes(const struct delta_problem *problem, uint64_t chunks) {
    return chunks * chunk_bytes(problem) + redo_flag_bytes(problem);
}

static uint64_t prepare_shared_bytes(const struct delta_problem *problem, uint64_t subgroup_size) {
    const uint64_t quads = problem->head_size / 4;
    const uint64_t decay_rows = problem->per_channel ? CHUNK_TOKENS : 1;
    const uint64_t norm_bytes = 2 * sizeof(float) * CHUNK_TOKENS * quads / subgroup_size;
    return QUAD_BYTES * ((quads + 4) * 2 * CHUNK_TOKENS + decay_rows * quads) + norm_bytes +
           sizeof(float) * CHUNK_TOKENS * CHUNK_TOKENS + SMALL_SHARED_BYTES;
}

static uint64_t scan_shared_bytes(const struct delta_problem *problem, struct delta_scan_shape shape) {
    const uint64_t narrowed_band = (uint64_t)problem->head_size / shape.bands * (shape.columns / 8 + 1);
    const uint64_t matrix = (uint64_t)CHUNK_TOKENS * (shape.columns / 4 + 2);
    return QUAD_BYTES * (max_u64(narrowed_band, matrix) * 2 * shape.bands + 2 * matrix) +
           2 * sizeof(uint32_t) * (shape.columns + CHUNK_TOKENS) + SMALL_SHARED_BYTES;
}

// A small head has room for fewer columns and bands.
static struct delta_scan_shape fit_shape(const struct delta_problem *problem, struct delta_scan_shape shape) {
    return (struct delta_scan_shape){(uint32_t)min_u64(shape.columns, problem->head_size),
                                     (uint32_t)min_u64(shape.bands, problem->head_size / CHUNK_TOKENS)};
}

const char *delta_chunks_obstacle(const struct builder *builder, const struct delta_problem *problem,
                                  struct delta_scan_shape shape) {
    const struct gpu_caps *caps = builder_caps(builder);
    const struct gpu_limits *limits = &caps->limits;
    if (caps->tier != GPU_TIER_COOPMAT || limits->subgroup_size < DELTA_TEAM_LANES) {
        return "the device has no cooperative matrices on subgroups of 8 or more";
    }
    if (!problem->aligned) {
        return "its rows are not aligned to 16 bytes";
    }
    if (area_bytes(problem, 1) > builder_scaled(builder, PIECE_BYTES)) {
        return "one chunk takes too much scratch";
    }
    const uint64_t shared_bytes = max_u64(prepare_shared_bytes(problem, limits->subgroup_size),
                                          scan_shared_bytes(problem, fit_shape(problem, shape)));
    return shared_bytes <= limits->shared_bytes ? NULL : "it takes too much shared memory";
}

static void emit_prepare(struct builder *builder, const struct delta_problem *piece, struct range chunks) {
    const delta_arguments *arguments = &piece->arguments;
    const struct gpu_caps *caps = builder_caps(builder);
    const uint64_t team_lanes = delta_team_lanes(caps, piece);
    builder_emit(builder, &(struct dispatch){
                              .kernel = {&shader_delta_prepare,
                                         builder_threads(builder, CHUNK_TOKENS * team_lanes),
                                         {[3] = piece->head_size, piece->per_channel, piece->aligned}},
                              .grid = {(uint32_t)divide_up(arguments->tokens, CHUNK_TOKENS), arguments->heads,
                                       piece->sequences},
                              WITH_ARGUMENTS(*arguments),
                              .reads = {piece->queries, piece->keys, piece->gates, piece->betas,
                                        piece->gate_bias, piece->gate_scale},
                              .writes = {chunks},
                              .bytes = 2 * chunks.bytes,
                              .flops = delta_flops(piece) / piece->head_size * CHUNK_TOKENS,
                          });
}

struct gpu_kernel delta_scan_kernel(const struct gpu_caps *caps, const struct delta_problem *problem,
                                    struct delta_scan_shape shape) {
    shape = fit_shape(problem, shape);
    return (struct gpu_kernel){&shader_delta_scan,
                               shape.bands * caps->limits.subgroup_size,
                               {MATRIX_SHAPE_CONSTANTS(caps), problem->head_size, problem->per_channel,
                                problem->aligned, shape.columns}};
}

static void emit_scan(struct builder *builder, const struct delta_problem *piece, struct range chunks,
                      struct delta_scan_shape shape, struct gpu_kernel scan) {
    bind_range(builder, ACCESS_READ_OVERWRITTEN, piece->states);
    builder_emit(builder,
                 &(struct dispatch){
                     .kernel = scan,
                     .grid = {piece->head_size / shape.columns, piece->arguments.heads, piece->sequences},
                     WITH_ARGUMENTS(piece->arguments),
                     .reads = {chunks, piece->values, piece->rows},
                     .writes = {piece->outputs, piece->snapshots, piece->redo_flags},
                     .bytes = 2 * (chunks.bytes + delta_state_bytes(piece) * piece->sequences),
                     .flops = 3 * delta_flops(piece),
                 });
}

void delta_emit_chunks(struct builder *builder, const struct delta_problem *problem, uint32_t end,
                       struct delta_scan_shape shape, struct gpu_kernel scan) {
    const uint64_t all_chunks = divide_up(end, CHUNK_TOKENS);
    const uint64_t most_chunks =
        min_u64((builder_scaled(builder, PIECE_BYTES) - redo_flag_bytes(problem)) / chunk_bytes(problem),
                DELTA_PIECE_TOKENS / CHUNK_TOKENS);
    const uint64_t pieces = divide_up(all_chunks, most_chunks);
    const uint64_t piece_chunks = divide_up(all_chunks, pieces);
    const uint32_t piece_tokens = (uint32_t)piece_chunks * CHUNK_TOKENS;
    struct range areas[2];
    for (uint32_t index = 0, first = 0; first < end; index++, first += piece_tokens) {
        if (index < COUNT_OF(areas)) {
            areas[index] = builder_temporary(builder, area_bytes(problem, piece_chunks));
        }
        const struct range chunks = {areas[index % COUNT_OF(areas)].address,
                                     piece_chunks * chunk_bytes(problem)};
        struct delta_problem piece =
            delta_piece(problem, first, (uint32_t)min_u64(first + piece_tokens, end));
        piece.arguments.chunks = chunks.address;
        piece.redo_flags = (struct range){chunks.address + chunks.bytes, redo_flag_bytes(problem)};
        piece.arguments.redo_flags = piece.redo_flags.address;
        emit_prepare(builder, &piece, chunks);
        emit_scan(builder, &piece, chunks, fit_shape(problem, shape), scan);
        if (!problem->skips_redo) {
            delta_emit_redo(builder, &piece);
        }
    }
}
