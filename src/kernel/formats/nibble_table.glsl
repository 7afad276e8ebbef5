// Looks up 32 nibbles in NIBBLE_TABLE, one of ggml's tables of 16 values, without touching memory.
//
// The nibbles are transposed into four words, one for each of their bits. Each bit of the 32 results is then a
// Boolean function of those words, which the compiler folds from the table into about three instructions. With the
// transposition back, that is under three instructions for each weight.
#include "nibble_tables.glsl"

const int NIBBLE_VALUES[16] = int[](NIBBLE_TABLE);

uvec4 pick_bits(uint mask, uvec4 where_clear, uvec4 where_set) {
    return (where_clear & ~mask) | (where_set & mask);
}

// The same in one instruction, which NVIDIA's compiler gives only if it cannot see the mask, nor fold it into
// the Boolean operations. The word is always 0.
uvec4 merge_bits(uint mask, uvec4 where_clear, uvec4 where_set) {
    return where_clear ^ ((where_clear ^ where_set) & (mask + push.first_group.w));
}

// Trades the bits of each `low` outside the mask for those of its `high` inside it.
void trade_bits(inout uvec2 low, inout uvec2 high, uint distance, uint mask) {
    const uvec4 traded = merge_bits(mask, uvec4(high << distance, high), uvec4(low, low >> distance));
    low = traded.xy;
    high = traded.zw;
}

// Bit i of a nibble of word j becomes bit j of that nibble of word i.
uvec4 transpose_nibbles(uvec4 words) {
    trade_bits(words.xz, words.yw, 1, 0x55555555u);
    trade_bits(words.xy, words.zw, 2, 0x33333333u);
    return words;
}

// Four bits of a code, each filling a word.
uvec4 entry_planes(int value, int first_bit) {
    return uvec4((ivec4(value + CODE_ZERO) << (ivec4(31, 30, 29, 28) - first_bit)) >> 31);
}

// Macros, so that every index is a literal.
#define PICK_OF_1(i) entry_planes(NIBBLE_VALUES[i], first_bit)
#define PICK_OF_2(i) pick_bits(planes.x, PICK_OF_1(i), PICK_OF_1(i + 1))
#define PICK_OF_4(i) pick_bits(planes.y, PICK_OF_2(i), PICK_OF_2(i + 2))
#define PICK_OF_8(i) pick_bits(planes.z, PICK_OF_4(i), PICK_OF_4(i + 4))

uvec4 code_nibbles(uvec4 planes, int first_bit) {
    return transpose_nibbles(pick_bits(planes.w, PICK_OF_8(0), PICK_OF_8(8)));
}

// The codes for the low nibbles of 16 bytes, and those for the high ones.
uvec4[2] look_up_nibbles(uvec4 bytes) {
    const uvec4 planes = transpose_nibbles(bytes);
    const uvec4 low = code_nibbles(planes, 0), high = code_nibbles(planes, 4);
    return uvec4[](merge_bits(LOW_NIBBLES, high << 4, low), merge_bits(LOW_NIBBLES, high, low >> 4));
}
