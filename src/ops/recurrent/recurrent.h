// Recurrences in which each channel of a head has a state vector of its own, which no other channel reads.
#ifndef SCORIA_OPS_RECURRENT_H
#define SCORIA_OPS_RECURRENT_H

#include "kernel/arguments.h"

// With a token's key k, query q and decay w, and a channel's value v and state s:
#define RULE_SSM 0          // s = s exp(A dt) + k v dt, where dt = softplus(the head's step); out = q . s
#define RULE_SSM_VECTOR 1   // the same with an A for each element of the state
#define RULE_GATED_LINEAR 2 // s = s w + k v; out = scale q . s
#define RULE_WKV6 3         // out = q . (s + bonus k v); s = s w + k v
#define RULE_WKV7 4         // s = s w + k v + b (a . s); out = q . s

#define RECURRENT_RULE_CONSTANT 0
#define RECURRENT_LANES_CONSTANT 1
#define RECURRENT_VEC4S_CONSTANT 2
#define RECURRENT_WIDE_CONSTANT 3

// Of ssm_chunks.comp, whose lanes and vec4s are a team's threads and a thread's vec4s of a channel.
#define SSM_CHUNK_TOKENS 8
#define SSM_CHUNK_BYTES(size, teams, lanes) \
    (SSM_CHUNK_TOKENS * (8 * (size) + 16 * (teams) * ((lanes) + 2) + 4))

SHARED_STRUCT(recurrent_arguments) {
    strided keys, queries; // [size, groups, tokens, sequences]
    strided values;        // [channels, heads, tokens, sequences]
    strided states;        // [size, channels, heads, sequences or state_count]
    u64 result;            // the outputs, packed as the values, then the snapshots, newest first
    // Packed. The SSM rules: steps [heads, tokens, sequences], A [1 or size, heads], and the row of each
    // sequence's state. The others: w as the keys, then bonus [size, heads], or a and b as the keys.
    u64 operands[3];
    u32 size, channels, heads, group_heads;
    u32 tokens, sequences, snapshots, state_count;
    u32 first_token, end_token; // of this dispatch; after the first, the state comes from snapshot 0
    f32 scale;
    u32 padding;
};

#endif
