// As q4_0, with each nibble an index into a table.
#define BLOCK_UNITS 1
#define BLOCK_BYTES 18
#define CODE_ZERO 0
#define NIBBLE_TABLE kvalues_iq4nl

#include "kernel/formats/nibble_table.glsl"

#define Raw Loose16

Raw load_raw(u64 block, uint unit) {
    return load_loose16(block);
}

Unit decode_raw(Raw raw, uint unit) {
    return Unit(look_up_nibbles(tighten_after(raw, 2)), vec2(half_to_float(head_of(raw))), vec2(0));
}
