// Fails the device at the host's next wait, as gpu_index_report_address describes. For kernels that have no
// result in which a NaN would show.
void report_index(u64 report, uint index, uint bound) {
    store_u32x4(report, uvec4(1, index, bound, 0));
}
