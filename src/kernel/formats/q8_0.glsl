// An f16 scale, then 32 signed bytes.
#define BLOCK_UNITS 1
#define BLOCK_BYTES 34

struct Raw {
    Loose16 runs[2]; // each with the two bytes before it
};

Raw load_raw(u64 block, uint unit) {
    return Raw(Loose16[](load_loose16(block, 0), load_loose16(block, 16)));
}

Unit decode_raw(Raw raw, uint unit) {
    return Unit(uvec4[](tighten_after(raw.runs[0], 2), tighten_after(raw.runs[1], 2)), vec2(half_to_float(head_of(raw.runs[0]))), vec2(0));
}
