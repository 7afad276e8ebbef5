// The codes of q5_0 and q5_1: nibbles as in q4_0, and a word whose bit i is the fifth bit of weight i.

uvec4[2] with_fifth_bits(uvec4 nibbles, uint fifth_bits) {
    const uvec4 runs[2] = split_nibbles(nibbles);
    return uvec4[](runs[0] | spread_bits(fifth_bits), runs[1] | spread_bits(fifth_bits >> 16));
}
