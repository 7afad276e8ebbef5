#ifndef SCORIA_MOE_H
#define SCORIA_MOE_H

#include "kernel/walk.h"

// A thread of add_id.comp or moe_combine.comp takes this many neighbours, 1 or 4.
#define MOE_WIDTH_CONSTANT 0

SHARED_STRUCT(add_id_arguments) {
    walk shape;
    strided result, source; // [columns, used experts, tokens]
    strided biases;         // [columns, experts]
    strided ids;            // i32 [used experts, tokens]
    u32 experts;
    u32 padding;
};

#define COMBINE_USED_CONSTANT 1
#define COMBINE_CHAIN_CONSTANT 2 // the first of CHAIN_CONSTANTS
#define COMBINE_OPERANDS 4
#define COMBINE_PARAMETERS 4

SHARED_STRUCT(combine_arguments) {
    walk shape;
    strided result;  // [columns, tokens]
    strided outputs; // [columns, used experts, tokens]
    strided weights; // [1, used experts, tokens]
    u64 operands[COMBINE_OPERANDS];
    f32 parameters[COMBINE_PARAMETERS];
    u32 columns;
    u32 padding;
};

#define ROUTER_SOFT_MAX_CONSTANT 0
#define ROUTER_FUNCTION_CONSTANT 1
#define ROUTER_NORMALISES_CONSTANT 2
#define ROUTER_RANKS_LOGITS_CONSTANT 3
#define ROUTER_TAKES_ROOT_CONSTANT 4
#define ROUTER_IDS_ARE_GIVEN_CONSTANT 5
#define ROUTER_SOFT_MAX_WEIGHTS_CONSTANT 6

SHARED_STRUCT(router_arguments) {
    strided logits; // [experts, tokens]
    u64 biases;     // f32 [experts] that only affect the choice, or 0
    u64 ids;        // i32 [experts, tokens], best first; or [used, tokens] that are given
    u64 gathered;   // with given ids: f32 [used, tokens], the weights before they are normalised
    u64 weights;    // f32 [used, tokens]
    u32 experts, used;
    f32 least_sum, greatest_sum; // bounds on what the weights are normalised by
    f32 scale;
    u32 padding;
};

#endif
