// 52 bytes, each a fraction of 256 whose ternary digits are codes, then an f16 scale. Digit n of bytes 0-31 is runs
// 2n and 2n + 1, digit n of bytes 32-47 is run 10 + n, and digit n of bytes 48-51 is quarter n of run 15.
#define BLOCK_UNITS 8
#define BLOCK_BYTES 54
#define CODE_ZERO 1

struct Raw {
    Loose16 runs[2];
    uint scale;
};

Raw load_raw(u64 block, uint unit) {
    const uvec2 offsets = unit < 5 ? uvec2(0, 16) : uvec2(32, unit < 7 ? 32 : 36);
    return Raw(Loose16[](load_loose16(block + offsets.x), load_loose16(block + offsets.y)), weights_u16(block + 52));
}

// Digit n of each byte, given 3^n. Every other byte is taken at a time, which leaves room for the products.
uvec4 digits_of(uvec4 bytes, uvec4 powers) {
    const uint alternate = 0x00ff00ffu;
    const uvec4 even = (((bytes & alternate) * powers) & alternate) * 3;
    const uvec4 odd = ((((bytes >> 8) & alternate) * powers) & alternate) * 3;
    return ((even >> 8) & alternate) | (odd & ~alternate);
}

Unit decode_raw(Raw raw, uint unit) {
    // A byte for each unit: 3^n for its first run.
    const uint power = uint(0x510901511b090301ul >> (8 * unit)) & 0xffu;
    const uvec4 second = tighten(raw.runs[1]);
    const uvec4 second_powers = unit < 7 ? uvec4(unit < 5 ? power : 3 * power) : uvec4(1, 3, 9, 27);
    return Unit(uvec4[](digits_of(tighten(raw.runs[0]), uvec4(power)),
                        digits_of(unit < 7 ? second : second.wwww, second_powers)),
                vec2(half_to_float(raw.scale)), vec2(0));
}
