// What both indexer kernels share:
//   result[cell, token] = mask + the sum over heads of weight * max(query . key, 0)
// A workgroup multiplies its cells by a block of columns at a time. Each column is one head of one token: FOLD
// neighbouring columns belong to a token, and each step moves on by FOLD heads. GROUP.x counts blocks of tokens,
// so that workgroups that run together read the same keys.
#include "ops/indexer/indexer.h"
#define ARGUMENTS indexer_arguments
#include "kernel/glsl/kernel.glsl"
#define CODEBOOK args.codebook

layout(constant_id = INDEXER_FOLD_CONSTANT) const uint FOLD = 1;
layout(constant_id = INDEXER_WIDE_QUERIES_CONSTANT) const bool WIDE_QUERIES = true;

#define SEQUENCE GROUP.z

// Tokens, heads and cells past the end repeat the last one. Such a head has the weight 0.
u64 query_row(uint head, uint token) {
    return address_of(args.queries, uvec4(0, min(head, args.heads - 1), min(token, args.tokens - 1), SEQUENCE));
}

u64 key_row(uint cell) {
    return address_of(args.keys, uvec4(0, 0, min(cell, args.cells - 1), SEQUENCE));
}

float head_weight(uint head, uint token) {
    const uvec4 index = uvec4(min(head, args.heads - 1), min(token, args.tokens - 1), 0, SEQUENCE);
    const float weight = load_f32(address_of(args.weights, index));
    return head < args.heads ? weight : 0;
}

// Zero from `head_size` on.
vec4 query_vec4(u64 row, uint first, uint head_size) {
    vec4 vec = vec4(0);
    if (!WIDE_QUERIES) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (first + i < head_size) {
                vec[i] = load_f32(row + (first + i) * args.queries.stride[0]);
            }
        }
    } else if (first < head_size) {
        vec = load_f32x4(row + first * 4);
    }
    return vec;
}

float load_mask(uint cell, uint token) {
    const uvec4 index = uvec4(min(cell, args.cells - 1), min(token, args.tokens - 1), 0, SEQUENCE % args.mask_sequences);
    return load_f16(address_of(args.mask, index));
}

// A masked cell may hold anything, so its score is not used.
void store_score(uint cell, uint token, float score, float mask) {
    if (cell < args.cells && token < args.tokens) {
        store_f32(address_of(args.result, uvec4(cell, token, 0, SEQUENCE)), mask == -INFINITY ? mask : score + mask);
    }
}
