// An f16 scale, then 32 signed bytes.
#define BLOCK_UNITS 1
#define BLOCK_BYTES 34

struct Raw {
    uint scale;
    Loose16 runs[2];
};

Raw load_raw(u64 block, uint unit) {
    return Raw(weights_u16(block), Loose16[](load_loose16(block + 2), load_loose16(block + 18)));
}

Unit decode_raw(Raw raw, uint unit) {
    return Unit(uvec4[](tighten(raw.runs[0]), tighten(raw.runs[1])), vec2(half_to_float(raw.scale)), vec2(0));
}
