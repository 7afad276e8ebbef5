// The inner loop of matvec.comp for float weights and f32 columns. A piece is one 16-byte chunk of a row.

void add_products(uint sum, vec4 weights, vec4 values) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
        add_product(sum, weights[i], values[i]);
    }
}

void accumulate(uint first_chunk) {
    for (uint chunk = first_chunk; chunk < divide_up(args.depth, CHUNK_ELEMENTS); chunk += TEAM) {
        uvec4 raw[ROWS];
        [[unroll]] for (uint row = 0; row < ROWS; row++) {
            raw[row] = load_chunk(rows[row], chunk, args.depth);
        }
        [[unroll]] for (uint token = 0; token < TOKENS; token++) {
            [[unroll]] for (uint quad = 0; quad < WORD_ELEMENTS; quad++) {
                const vec4 values = load_f32x4(columns[token] + u64(chunk) * (4 * CHUNK_ELEMENTS) + 16 * quad);
                [[unroll]] for (uint row = 0; row < ROWS; row++) {
                    add_products(token * ROWS + row, chunk_quad(raw[row], quad), values);
                }
            }
        }
    }
}
