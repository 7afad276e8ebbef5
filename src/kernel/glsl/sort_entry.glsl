// An entry of a sort is a uvec2: x is a column, and y its value in a form that orders as an unsigned number. No two entries
// of a row are equal, and tied values keep the order of their columns.
#ifndef SCORIA_OPS_SORT_ENTRY_GLSL
#define SCORIA_OPS_SORT_ENTRY_GLSL

const uvec2 LAST_ENTRY = uvec2(~0u);

uvec2 make_entry(uint column, float value, bool descending) {
    const uint bits = floatBitsToUint(value);
    const uint key = bits > 0x80000000u ? ~bits : bits | 0x80000000u; // the two zeros tie
    return uvec2(column, descending ? ~key : key);
}

bool comes_before(uvec2 a, uvec2 b) {
    return a.y == b.y ? a.x < b.x : a.y < b.y;
}

#endif
