#define ELEMENT_BYTES 4

float decode_float(uint word, uint index) {
    return uintBitsToFloat(word);
}
