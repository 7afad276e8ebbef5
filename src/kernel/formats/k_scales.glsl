// The 16-byte head of q4_K and q5_K blocks: f16 factors for scales and offsets, then a 6-bit scale and offset for
// each of 8 groups. Groups 0-3 have theirs in words 1 and 2. Groups 4-7 have the low 4 bits in word 3, and the
// high 2 in the spare bits of words 1 and 2.

// Fills in the scales and offsets of groups 2 * pair and 2 * pair + 1.
Unit with_k_scales(uvec4 first_run, uvec4 second_run, uvec4 head, uint pair) {
    const uvec3 fields = head.yzw >> (16 * (pair & 1));
    const uvec2 early = fields.xy & 0x3f3fu;
    const uvec2 late = (uvec2(fields.z, fields.z >> 4) & 0x0f0fu) | ((fields.xy >> 2) & 0x3030u);
    const uvec2 bytes = pair < 2 ? early : late;
    const vec2 factors = unpackHalf2x16(head.x);
    return Unit(uvec4[](first_run, second_run), factors.x * vec2(bytes.x & 0xffu, bytes.x >> 8),
                factors.y * vec2(bytes.y & 0xffu, bytes.y >> 8));
}
