// An f16 scale, then 16 bytes: the low nibbles are the first run and the high ones the second.
#define BLOCK_UNITS 1
#define BLOCK_BYTES 18
#define CODE_ZERO 8

#define Raw Loose16

Raw load_raw(u64 block, uint unit) {
    return load_loose16(block);
}

Unit decode_raw(Raw raw, uint unit) {
    return Unit(split_nibbles(tighten_after(raw, 2)), vec2(half_to_float(head_of(raw))), vec2(0));
}
