// The loads that formats of blocks use, which a kernel may turn to shared memory.

// A kernel that stages encoded weights in shared memory defines WEIGHTS_ARE_SHARED as a boolean constant, and
// implements shared_weights_word. While the constant is true, the addresses that it passes to load_unit are byte
// offsets into those words.
#ifdef WEIGHTS_ARE_SHARED
uint shared_weights_word(uint index);

uint weights_u32(u64 address) {
    return WEIGHTS_ARE_SHARED ? shared_weights_word(uint(address) / 4) : load_u32(address);
}

uint weights_u16(u64 address) {
    return WEIGHTS_ARE_SHARED ? (weights_u32(address) >> (uint(address) % 4 * 8)) & 0xffffu : load_u16(address);
}

uint weights_u8(u64 address) {
    return WEIGHTS_ARE_SHARED ? (weights_u32(address) >> (uint(address) % 4 * 8)) & 0xffu : load_u8(address);
}

uvec2 weights_u32x2(u64 address) {
    const uint first = uint(address) / 8 * 2;
    return WEIGHTS_ARE_SHARED ? uvec2(shared_weights_word(first), shared_weights_word(first + 1))
                              : load_u32x2(address);
}

uvec4 weights_u32x4(u64 address) {
    const uint first = uint(address) / 16 * 4;
    return WEIGHTS_ARE_SHARED ? uvec4(shared_weights_word(first), shared_weights_word(first + 1),
                                      shared_weights_word(first + 2), shared_weights_word(first + 3))
                              : load_u32x4(address);
}
#else
#define weights_u8 load_u8
#define weights_u16 load_u16
#define weights_u32 load_u32
#define weights_u32x2 load_u32x2
#define weights_u32x4 load_u32x4
#endif

// A look-up in global memory queues behind the weights' loads. So a kernel may define SHARED_CODEBOOK, and if it sets
// CODEBOOK_WORDS, it calls share_codebook and passes a barrier before it decodes.
#ifdef SHARED_CODEBOOK
layout(constant_id = CODEBOOK_WORDS_CONSTANT) const uint CODEBOOK_WORDS = 0;
shared uint codebook[CODEBOOK_WORDS > 0 ? CODEBOOK_WORDS : 1];

void share_codebook() {
    for (uint i = THREAD; i < CODEBOOK_WORDS; i += THREADS) {
        codebook[i] = load_u32(CODEBOOK + i * 4);
    }
}
#else
const uint CODEBOOK_WORDS = 0, codebook[1] = {0};
#endif

uint codebook_u32(uint index) {
    return CODEBOOK_WORDS > 0 ? codebook[index] : load_u32(CODEBOOK + u64(index) * 4);
}

uvec2 codebook_u32x2(uint index) {
    return CODEBOOK_WORDS > 0 ? uvec2(codebook[2 * index], codebook[2 * index + 1])
                              : load_u32x2(CODEBOOK + u64(index) * 8);
}
