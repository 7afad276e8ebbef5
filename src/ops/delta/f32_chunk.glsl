// What the two kernels of the chunked form in f32 share. A team's lanes each hold a slice of the key channels.
#include "ops/delta/f32_chunk.h"

const uint SLICE_VEC4S = (VEC4S + F32_TEAM_LANES - 1) / F32_TEAM_LANES;
#define TEAM (THREAD / F32_TEAM_LANES)
#define TEAM_LANE (LANE % F32_TEAM_LANES)
#define OWN_TOKEN (LANE % F32_CHUNK_TOKENS)

// In a small head some lanes have no channels, and hold zeros.
const bool ALL_HAVE_CHANNELS = VEC4S >= F32_TEAM_LANES;
#define HAS_CHANNELS (ALL_HAVE_CHANNELS || TEAM_LANE < VEC4S)

uint slice_vec4(uint n) {
    return n * F32_TEAM_LANES + TEAM_LANE % VEC4S;
}

// A head has room for whole blocks of tokens.
u64 terms_address(uint token) {
    const uint room = divide_up(args.tokens, F32_BLOCK_TOKENS) * F32_BLOCK_TOKENS;
    return args.chunks + ((SEQUENCE * args.heads + HEAD) * room + token) * (16 * F32_TOKEN_VEC4S);
}

// Tokens past the end repeat the last one.
u64 row_address(delta_vectors vectors, uint token) {
    return first_row_address(vectors, HEAD % args.key_heads, SEQUENCE / args.sequences_per_key) +
           min(token, args.tokens - 1) * vectors.token_stride;
}
