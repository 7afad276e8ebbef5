// An f16 scale, 4 bytes of fifth bits, and 16 of nibbles.
#define BLOCK_UNITS 1
#define BLOCK_BYTES 22
#define CODE_ZERO 16

#include "kernel/formats/fifth_bits.glsl"

struct Raw {
    uint first_word; // the aligned one before `rest`
    Loose16 rest;
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u32(word_start(block)), load_loose16(block + 4));
}

Unit decode_raw(Raw raw, uint unit) {
    const Loose16 rest = from_first_word(raw.rest);
    const uint fifth_bits = funnel_shift(raw.first_word, rest.words.x, rest.shift + 16);
    return Unit(with_fifth_bits(tighten_after(rest, 2), fifth_bits),
                vec2(half_to_float(raw.first_word >> rest.shift)), vec2(0));
}
