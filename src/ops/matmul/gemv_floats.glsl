// The inner loop of gemv.comp for float weights and f32 columns. A piece is one 16-byte chunk of a row.

const bool PIECES_ARE_LARGE = false;

uvec4 raw[ROWS];

void add_products(uint sum, vec4 weights, vec4 values) {
    [[unroll]] for (uint i = 0; i < 4; i++) {
        add_product(sum, weights[i], values[i]);
    }
}

uint piece_count() {
    return divide_up(INPUT_K, CHUNK_ELEMENTS);
}

void load_pieces(uint chunk) {
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        raw[row] = load_chunk(rows[row], chunk, INPUT_K);
    }
}

// Mesa guesses the length of a loop whose counter indexes a shared array, unrolls it that far, and spills. A clamp
// that changes nothing hides the counter.
const bool HIDES_COUNTER = (QUIRKS & QUIRK_SPILLS_READILY) != 0 && FUSES_PROLOGUE && WORD_ELEMENTS == 1;

void add_pieces(uint piece) {
    const uint chunk = HIDES_COUNTER ? min(piece, piece_count() - 1) : piece;
    [[unroll]] for (uint token = 0; token < TOKENS; token++) {
        if (!takes_token(token)) {
            continue;
        }
        [[unroll]] for (uint part = 0; part < WORD_ELEMENTS; part++) {
            const vec4 values = column_vec4(token, chunk * WORD_ELEMENTS + part);
            [[unroll]] for (uint row = 0; row < ROWS; row++) {
                add_products(token * ROWS + row, chunk_vec4(raw[row], part), values);
            }
        }
    }
}
