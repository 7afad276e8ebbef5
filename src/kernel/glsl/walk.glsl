// The shader's side of kernel/walk.h. The arguments hold a `walk shape`.
#ifndef SCORIA_OPS_WALK_GLSL
#define SCORIA_OPS_WALK_GLSL

#include "kernel/glsl/divisor.glsl"
#include "kernel/glsl/element.glsl"

u64 address_of(repeating source, uvec4 index) {
    return address_of(source.tensor,
                      uvec4(remainder(index.x, source.period[0]), remainder(index.y, source.period[1]),
                            remainder(index.z, source.period[2]), remainder(index.w, source.period[3])));
}

uvec4 index_in_row(uint row, uint column) {
    const uint plane = quotient(row, args.shape.extent1), batch = quotient(plane, args.shape.extent2);
    return uvec4(column, row - plane * args.shape.extent1.value,
                 plane - batch * args.shape.extent2.value, batch);
}

// Finds the first of this thread's `width` elements. Returns false if it has none.
bool walk_index(uint width, out uvec4 index) {
    const uint shift = args.shape.row_threads_log2;
    const uint column = ((GROUP.x << shift) + (THREAD & ((1u << shift) - 1))) * width;
    const uint row = GROUP.y * (THREADS >> shift) + (THREAD >> shift);
    index = index_in_row(row, column);
    return column < args.shape.columns && row < args.shape.rows;
}

// load_element_bits for an operand that may have one column, which then stands for all of them.
uvec4 load_broadcast_bits(uint type, uint width, u64 address, u64 column_stride) {
    if (width > 1 && column_stride == 0) {
        return load_element_bits(type, 1, address).xxxx;
    }
    return load_element_bits(type, width, address);
}

#endif
