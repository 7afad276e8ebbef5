// Reports an index that is out of range, which fails the device at the CPU's next wait (gpu_index_report_address).
// Kernels use it when they have no result in which a NaN would show.
void report_index(u64 report, uint index, uint bound) {
    store_u32x4(report, uvec4(1, index, bound, 0));
}

// Loads an index of SET_ROWS. A negative or huge one comes out too large for any tensor.
uint load_row_index(u64 address, bool is_64_bit) {
    if (is_64_bit) {
        const uvec2 halves = load_u32x2(address);
        return halves.y == 0 ? halves.x : ~0u;
    }
    return load_u32(address);
}
