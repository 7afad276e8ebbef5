#include "kernel/glsl/index_report.glsl"

// An entry of the index tensor of SET_ROWS. A negative or huge one comes out too large for any tensor.
uint load_row_index(u64 address, bool is_64_bit) {
    if (is_64_bit) {
        const uvec2 halves = load_u32x2(address);
        return halves.y == 0 ? halves.x : ~0u;
    }
    return load_u32(address);
}
