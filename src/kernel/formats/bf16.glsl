#define ELEMENT_BYTES 2

float decode_float(uint word, uint index) {
    return uintBitsToFloat(index == 0 ? word << 16 : word & 0xffff0000u);
}
