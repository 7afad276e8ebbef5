// The bit pairs, then an f16 scale.
#define BLOCK_BYTES 66
#define CODE_ZERO 1

#include "kernel/formats/bit_pairs.glsl"

struct Raw {
    Loose16 pairs;
    uint scale;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(load_loose16(block + bit_pairs_offset(unit)), weights_u16(block + 64));
}

Unit decode_raw(Raw raw, uint unit) {
    return Unit(bit_pairs_of(tighten(raw.pairs), unit), vec2(half_to_float(raw.scale)), vec2(0));
}
