// The delta net's variants. Their problem is a struct delta_operands.
#pragma once

#include "kernel/variant.h"

// Beyond this, time grows in proportion for every variant.
#define DELTA_MOST_TIMED_TOKENS 512

// `heads` counts those of all sequences, and `tokens` is above MAX_FIXED_TOKENS.
struct tuning_key delta_tuning_key(bool per_channel, uint64_t head_size, uint64_t heads, uint64_t tokens);
bool delta_is_chunked(const struct variant *variant);
// False if the device can run neither chunked form, whatever the sizes.
bool delta_may_chunk(const struct gpu_caps *caps);
