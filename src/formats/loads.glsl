// The loads that formats of blocks use. A kernel that defines HAS_WINDOW and sets its constant WINDOWED has them
// read shared memory, through its own window_word.
#ifdef HAS_WINDOW
uint window_word(uint index);
#else
const bool WINDOWED = false;
#define window_word(index) 0u
#endif

uint weights_u32(u64 address) {
    return WINDOWED ? window_word(uint(address) / 4) : load_u32(address);
}

uint weights_u16(u64 address) {
    return WINDOWED ? (weights_u32(address) >> (uint(address) % 4 * 8)) & 0xffffu : load_u16(address);
}

uint weights_u8(u64 address) {
    return WINDOWED ? (weights_u32(address) >> (uint(address) % 4 * 8)) & 0xffu : load_u8(address);
}

uvec2 weights_u32x2(u64 address) {
    const uint first = uint(address) / 8 * 2;
    return WINDOWED ? uvec2(window_word(first), window_word(first + 1)) : load_u32x2(address);
}

uvec4 weights_u32x4(u64 address) {
    const uint first = uint(address) / 16 * 4;
    return WINDOWED ? uvec4(window_word(first), window_word(first + 1), window_word(first + 2), window_word(first + 3))
                    : load_u32x4(address);
}
