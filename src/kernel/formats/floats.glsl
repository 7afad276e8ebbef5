// Units of the formats that hold single floats. Their rows may have any length and alignment.

// Rows start at multiples of 16 bytes and are whole chunks.
layout(constant_id = WIDE_ROWS_CONSTANT) const bool WIDE_ROWS = true;

const uint WORD_ELEMENTS = 4 / ELEMENT_BYTES;
const uint CHUNK_ELEMENTS = 4 * WORD_ELEMENTS;
const uint UNIT_CHUNKS = 32 / CHUNK_ELEMENTS;

struct Raw {
    uvec4 chunks[UNIT_CHUNKS];
};
#undef Unit
#define Unit Raw

// 16 bytes of a row, zero past its end.
uvec4 load_chunk(u64 row, uint chunk, uint k) {
    const uint first = chunk * CHUNK_ELEMENTS;
    const u64 address = row + u64(chunk) * 16;
    uvec4 words = uvec4(0);
    if (WIDE_ROWS) {
        if (first < k) {
            words = load_u32x4(address);
        }
        return words;
    }
    [[unroll]] for (uint i = 0; i < CHUNK_ELEMENTS; i++) {
        if (first + i < k) {
            const u64 element = address + i * ELEMENT_BYTES;
            const uint bits = ELEMENT_BYTES == 4 ? load_u32(element) : ELEMENT_BYTES == 2 ? load_u16(element) : load_u8(element);
            words[i / WORD_ELEMENTS] |= bits << (i % WORD_ELEMENTS * 8 * ELEMENT_BYTES);
        }
    }
    return words;
}

vec4 chunk_vec4(uvec4 chunk, uint part) {
    vec4 values;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        values[i] = decode_float(chunk[(4 * part + i) / WORD_ELEMENTS], i % WORD_ELEMENTS);
    }
    return values;
}

Raw load_unit(u64 row, uint unit, uint k) {
    Raw raw;
    [[unroll]] for (uint i = 0; i < UNIT_CHUNKS; i++) {
        raw.chunks[i] = load_chunk(row, unit * UNIT_CHUNKS + i, k);
    }
    return raw;
}

Unit decode_unit(Raw raw, uint unit) {
    return raw;
}

vec4 unit_vec4(Unit unit, uint side, uint quarter) {
    const uint index = 4 * side + quarter;
    return chunk_vec4(unit.chunks[index / WORD_ELEMENTS], index % WORD_ELEMENTS);
}
