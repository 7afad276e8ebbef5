// Stores those of the four columns from `column` on that the row has.
void store_columns(u64 row, uint column, vec4 values) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (column + i < args.value_width) {
            store_f32(row + (column + i) * 4, values[i]);
        }
    }
}
