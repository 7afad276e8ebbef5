#ifndef SCORIA_OPS_EXPERTS_H
#define SCORIA_OPS_EXPERTS_H

#include "kernel/walk.h"

SHARED_STRUCT(add_id_arguments) {
    walk shape;
    strided result, source; // [columns, used experts, tokens]
    strided biases;         // [columns, experts]
    strided ids;            // i32 [used experts, tokens]
    u32 experts;
    u32 padding;
};

#define COMBINE_ADDENDS 2

SHARED_STRUCT(combine_arguments) {
    walk shape;
    strided result;               // [columns, tokens]
    strided outputs;              // [columns, used experts, tokens]
    strided weights;              // [1, used experts, tokens]
    u64 addends[COMBINE_ADDENDS]; // laid out like the result, and added to the sum in turn
    u64 gates;                    // f32 [tokens]; see slot_sum.h
};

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
