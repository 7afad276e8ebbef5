#ifndef SCORIA_OPS_SSM_CONV_H
#define SCORIA_OPS_SSM_CONV_H

#include "kernel/arguments.h"

// The tile of the staged kernel. With the widest filter it fills 16 KiB of shared memory.
#define SSM_CONV_TILE_CHANNELS 32
#define SSM_CONV_TILE_TOKENS 64
#define SSM_CONV_MAX_WIDTH 64

#define SSM_CONV_WIDTH_CONSTANT 0
#define SSM_CONV_STAGED_CONSTANT 1
#define SSM_CONV_BIASED_CONSTANT 2
#define SSM_CONV_SILU_CONSTANT 3
#define SSM_CONV_HAS_HISTORY_CONSTANT 4
#define SSM_CONV_TOKENS_CONSTANT 5
#define SSM_CONV_NAMES_SLOTS_CONSTANT 6

SHARED_STRUCT(ssm_conv_arguments) {
    strided samples; // [width - 1 + tokens, channels, sequences]
    strided filters; // [width, channels]
    strided result;  // [channels, tokens, sequences]
    // The samples may start with a history of their own. The last width - 1 are then the next history.
    strided history;               // [width - 1, channels, sequences]
    u64 next_history, next_stride; // packed, and this far apart from sequence to sequence
    // For rolling back, several windows may be kept, the last of which ends with the last token. Each goes to
    // the slot that window_slots names; without that, the last goes to slot 0, the one before it to slot 1,
    // and so on.
    u64 window_slots, slot_stride, index_report;
    u64 biases; // [channels]
    u32 channels, tokens;
    u32 windows, slots;
};

#endif
