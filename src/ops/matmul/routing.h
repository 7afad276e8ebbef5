// Groups (slot, token) pairs by expert. `pairs` lists them by expert; an expert's come in any order, since no
// result depends on its place in a tile. Ids that name no expert come last, and any of them but -1 is
// reported. `tiles` cuts each expert's list into pieces of at most tile_tokens, as (expert, first, count, 0).
// An expert's tiles start at index first / tile_tokens + expert, which needs no sum over the other experts'
// tiles; the gaps that this leaves have a count of 0.
#ifndef SCORIA_MATMUL_ROUTING_H
#define SCORIA_MATMUL_ROUTING_H

#include "kernel/arguments.h"

#define ROUTING_USED_CONSTANT 0
#define ROUTING_TILE_BYTES 16

SHARED_STRUCT(routing_arguments) {
    u64 ids, id_stride[2]; // [used, tokens]
    u64 tiles, pairs;
    u64 index_report;
    u32 used, tokens, experts, tile_tokens;
};

#endif
