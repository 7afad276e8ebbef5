// A sign, 4 bits of exponent and 3 of fraction. Moved into an f16's fields, they give the value over 256.
#define ELEMENT_BYTES 1

float decode_float(uint word, uint index) {
    const uint pair = index % 2 == 0 ? word << 8 : word;
    const uint magnitudes = pair & 0x7f007f00u;
    // A magnitude of all ones is NaN. It alone carries into the f16's fifth exponent bit.
    const uint carries = (magnitudes + 0x01000100u) & 0x80008000u;
    return unpackHalf2x16((pair & 0x80008000u) | ((magnitudes | carries) >> 1))[index / 2] * 256;
}
