#define ELEMENT_BYTES 2
#define STORED_AS_F16

float decode_float(uint word, uint index) {
    return unpackHalf2x16(word)[index];
}
