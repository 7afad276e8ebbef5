// The head, then 32 bytes for each pair of groups: the low nibbles are one group and the high ones the next.
#define BLOCK_UNITS 8
#define BLOCK_BYTES 144
#define RUN_DISTANCE 2
#define HAS_OFFSETS

#include "kernel/formats/k_scales.glsl"

struct Raw {
    uvec4 head, nibbles;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u32x4(block), weights_u32x4(block + 16 + 16 * unit));
}

Unit decode_raw(Raw raw, uint unit) {
    return with_k_scales(raw.nibbles & LOW_NIBBLES, (raw.nibbles >> 4) & LOW_NIBBLES, raw.head, unit / 2);
}
