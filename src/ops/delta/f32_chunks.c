// The chunked form in f32: a preparation that is parallel over tokens, and a scan.
#include "ops/delta/emit.h"
#include "ops/delta/f32_chunk.h"
#include "shaders.h"

#define THREADS 128
#define COLUMNS (THREADS / F32_TEAM_LANES * 4) // of a workgroup of the scan
#define TOKEN_BYTES (16ULL * F32_TOKEN_VEC4S)
// A thread of the scan takes about this many registers more than a head has key channels. So it is not
// offered where threads have 128, as on Intel, where it spills.
#define OTHER_REGISTERS 112

struct gpu_kernel delta_f32_scan_kernel(const struct delta_net *net) {
    return (struct gpu_kernel){
        &shader_delta_scan_f32, THREADS, {[DELTA_HEAD_SIZE_CONSTANT] = net->head_size}};
}

// Over all heads and sequences.
static uint64_t block_bytes(const struct delta_net *net) {
    return F32_BLOCK_TOKENS * TOKEN_BYTES * net->arguments.heads * net->sequences;
}

const char *delta_f32_chunks_obstacle(const struct builder *builder, const struct delta_net *net) {
    const struct gpu_caps *caps = builder_caps(builder);
    const struct gpu_kernel scan = delta_f32_scan_kernel(net);
    const uint64_t shared_bytes = (2 * sizeof(float) * net->head_size + TOKEN_BYTES) * 2 * F32_BLOCK_TOKENS;
    if (net->per_channel) {
        return "its gates are not scalars";
    }
    if (!net->aligned) {
        return "its rows are not aligned to 16 bytes";
    }
    if (caps->limits.subgroup_size < F32_TEAM_LANES || net->head_size < COLUMNS) {
        return "its subgroups or its heads are too small";
    }
    if (block_bytes(net) > builder_scaled(builder, DELTA_PIECE_BYTES)) {
        return "one block takes too much scratch";
    }
    if (net->head_size + OTHER_REGISTERS > gpu_kernel_registers(caps, &scan)) {
        return "it takes too many registers";
    }
    return shared_bytes <= caps->limits.shared_bytes ? NULL : "it takes too much shared memory";
}

static void emit_piece(struct builder *builder, const struct delta_net *piece, struct range terms,
                       struct gpu_kernel scan) {
    const delta_arguments *arguments = &piece->arguments;
    const uint64_t prepared_tokens = (uint64_t)THREADS / F32_TEAM_LANES * F32_CHUNK_TOKENS;
    delta_bind_keys_and_gates(builder, piece);
    bind_range(builder, ACCESS_WRITE, terms);
    builder_emit(builder, &(struct dispatch){.kernel = {&shader_delta_prepare_f32,
                                                        THREADS,
                                                        {[DELTA_HEAD_SIZE_CONSTANT] = piece->head_size}},
                                             .grid = {(uint32_t)divide_up(arguments->tokens, prepared_tokens),
                                                      arguments->heads, piece->sequences},
                                             WITH_ARGUMENTS(*arguments),
                                             .bytes = 2 * delta_vector_bytes(piece) + terms.bytes});

    bind_range(builder, ACCESS_READ, terms);
    bind_range(builder, ACCESS_READ, piece->queries);
    bind_range(builder, ACCESS_READ, piece->keys);
    delta_bind_values_and_results(builder, piece);
    builder_emit(builder,
                 &(struct dispatch){.kernel = scan,
                                    .grid = {piece->head_size / COLUMNS, arguments->heads, piece->sequences},
                                    WITH_ARGUMENTS(*arguments),
                                    .bytes = 4 * delta_vector_bytes(piece) +
                                             2 * delta_state_bytes(piece) * piece->sequences,
                                    .flops = delta_flops(piece)});
}

void delta_emit_f32_chunks(struct builder *builder, const struct delta_net *net, uint32_t end,
                           struct gpu_kernel scan) {
    const uint64_t blocks = min_u64(builder_scaled(builder, DELTA_PIECE_BYTES) / block_bytes(net),
                                    divide_up(min_u64(end, DELTA_PIECE_TOKENS), F32_BLOCK_TOKENS));
    const uint32_t piece_tokens = (uint32_t)blocks * F32_BLOCK_TOKENS;
    struct range areas[2];
    for (uint32_t index = 0, first = 0; first < end; index++, first += piece_tokens) {
        if (index < COUNT_OF(areas)) {
            areas[index] = builder_temporary(builder, blocks * block_bytes(net));
        }
        struct delta_net piece = delta_piece_of(net, first, (uint32_t)min_u64(first + piece_tokens, end));
        piece.arguments.chunks = areas[index % COUNT_OF(areas)].address;
        emit_piece(builder, &piece, areas[index % COUNT_OF(areas)], scan);
    }
    delta_emit_tokens(builder, net, end, delta_tokens_kernel(net, DELTA_REDO_TEAM_COLUMNS));
}
