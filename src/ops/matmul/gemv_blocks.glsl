// The inner loop of gemv.comp for quantised weights. A piece is one unit of a row.
#extension GL_EXT_integer_dot_product : require

const bool PIECES_ARE_LARGE = BLOCK_BYTES > 24 * BLOCK_UNITS;

Raw raw[ROWS];

void add_float_run(Unit units[ROWS], uint side, uint token, uint run) {
    [[unroll]] for (uint quarter = 0; quarter < 4; quarter++) {
        const vec4 values = column_vec4(token, 4 * run + quarter);
        [[unroll]] for (uint row = 0; row < ROWS; row++) {
            const vec4 weights = unit_vec4(units[row], side, quarter);
            [[unroll]] for (uint i = 0; i < 4; i++) {
                add_product(token * ROWS + row, weights[i], values[i]);
            }
        }
    }
}

void add_byte_run(Unit units[ROWS], uint side, uint token, ivec4 codes, vec2 scale_and_sum) {
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        int product = 0;
        [[unroll]] for (uint quarter = 0; quarter < 4; quarter++) {
            product += dotPacked4x8EXT(int(units[row].codes[side][quarter]), codes[quarter]);
        }
        const uint sum = token * ROWS + row;
        precise float centred = float(product) * scale_and_sum.x;
        if (CODE_ZERO != 0) {
            centred = fma(scale_and_sum.y, -float(CODE_ZERO), centred);
        }
        add_product(sum, units[row].scale[side], centred);
#ifdef HAS_OFFSETS
        add_product(sum, -units[row].offset[side], scale_and_sum.y);
#endif
    }
}

uint piece_count() {
    return INPUT_K / 32;
}

void load_pieces(uint unit) {
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        raw[row] = load_unit(rows[row], unit, INPUT_K);
    }
}

void add_pieces(uint unit) {
    Unit units[ROWS];
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        units[row] = decode_unit(raw[row], unit);
    }
    [[unroll]] for (uint token = 0; token < TOKENS; token++) {
        if (!takes_token(token)) {
            continue;
        }
        const vec4 scales = FLOAT_INPUT ? vec4(0) : column_scales(token, unit);
        [[unroll]] for (uint side = 0; side < 2; side++) {
            if (FLOAT_INPUT) {
                add_float_run(units, side, token, run_of(unit, side));
            } else {
                add_byte_run(units, side, token, column_bytes(token, unit, side), side == 0 ? scales.xy : scales.zw);
            }
        }
    }
}
