// Hyper-connections: a token's residual is several streams, which are collapsed before a layer (PRE) and
// mixed again after it (POST, with the matrix that COMB balances).
#ifndef SCORIA_OPS_HYPER_H
#define SCORIA_OPS_HYPER_H

#include "kernel/walk.h"

// COMB has four streams. A token's mixes are their four PRE gates, four POST gates and 16 logits.
#define HYPER_STREAMS 4
#define HYPER_MIXES 24

// An f32 vector.
SHARED_STRUCT(stepped) {
    u64 address, stride;
};

// What COMB makes a token's matrix from.
SHARED_STRUCT(balancing) {
    stepped logits; // [16] of the first token
    u64 token_stride;
    stepped biases; // [16]
    u64 scale;
    f32 epsilon;
    u32 rounds;
};

SHARED_STRUCT(hc_comb_arguments) {
    balancing source;
    strided result; // [to, from, tokens]
    u32 tokens, padding;
};

#define HC_WIDTH_CONSTANT 0
#define HC_STREAMS_CONSTANT 1
#define HC_GATED_CONSTANT 2 // of PRE
#define HC_MIXES_CONSTANT 2 // of POST

// Both walk [width, 1, tokens].
SHARED_STRUCT(hc_pre_arguments) {
    walk shape;
    strided result;  // [width, 1, tokens]
    strided streams; // [width, streams, tokens]
    strided weights; // [1 or width, streams, tokens]
    f32 scale;
    u32 padding;
};

SHARED_STRUCT(hc_post_arguments) {
    walk shape;
    strided result, streams; // [width, streams, tokens]
    strided update;          // [width, 1, tokens]
    strided gates;           // [streams, tokens]
    strided mixing;          // [to, from, tokens]
};

#endif
