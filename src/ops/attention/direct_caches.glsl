// How the direct kernel brings a block's keys and values from the cache to shared memory, as f16. Eight neighbouring
// threads take a cell, and the workgroup goes over the cells in passes.

const uint KEY_STRIDE = ATTENTION_DIRECT_STRIDE(KEY_WIDTH), VALUE_STRIDE = ATTENTION_DIRECT_STRIDE(VALUE_WIDTH);
const uint KEYS = 0, VALUES = CELLS * KEY_STRIDE;
shared uvec4 caches[VALUES + CELLS * VALUE_STRIDE];
shared bool met_non_finite;

const uint CELLS_AT_ONCE = THREADS / 8, CELL_PASSES = CELLS / CELLS_AT_ONCE;
const uint MOST_PIECES = ((KEY_WIDTH > VALUE_WIDTH ? KEY_WIDTH : VALUE_WIDTH) + 63) / 64;
#define OWN_CELL (THREAD / 8)
#define OWN_VEC8 (THREAD % 8)
uvec4 fetched[CELL_PASSES][MOST_PIECES]; // of keys and of values in turn

// Bytes unpack most cheaply with each four in the order 0, 2, 1, 3. So that is the order of the staged columns of a
// quantised cache. This goes to it and back.
vec4 in_staged_order(uint type, vec4 values) {
    return is_quantised(type) ? values.xzyw : values;
}

// 0x6400 is 1024, whose last place is 1.
uvec4 staged_f16x8(uint type, uvec4 raw) {
    if (!is_quantised(type)) {
        return raw;
    }
    const uvec2 codes = vec8_codes(type, raw, OWN_VEC8);
    uvec4 pairs = (uvec4(codes.x, codes.x >> 8, codes.y, codes.y >> 8) & 0x00ff00ffu) | 0x64006400u;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        precise const f16vec2 pair = (unpackFloat2x16(pairs[i]) - float16_t(1024 + code_zero(type))) * unpackFloat2x16(raw.w).x;
        pairs[i] = packFloat2x16(pair);
    }
    return pairs;
}

// Columns past the width repeat the last f16x8. They meet zeros in the queries, or are never stored.
void fetch_row(uint pass, uint type, u64 row, uint width) {
    FOR(piece, MOST_PIECES) {
        if (64 * (piece + 1) <= width) {
            fetched[pass][piece] = fetch_vec8(type, row, OWN_VEC8, piece);
        } else if (64 * piece < width) {
            fetched[pass][piece] = fetch_vec8(type, row, min(OWN_VEC8 + 8 * piece, width / 8 - 1), 0);
        }
    }
}

void fetch_keys(uint block) {
    FOR(pass, CELL_PASSES) {
        fetch_row(pass, KEY_TYPE, key_address(block + OWN_CELL + pass * CELLS_AT_ONCE), KEY_WIDTH);
    }
}

void fetch_values(uint block) {
    FOR(pass, CELL_PASSES) {
        fetch_row(pass, VALUE_TYPE, value_address(block + OWN_CELL + pass * CELLS_AT_ONCE), VALUE_WIDTH);
    }
}

void stage_rows(uint first_slot, uint type, uint stride) {
    const uint vec8s = stride - 1;
    FOR(pass, CELL_PASSES) FOR(piece, MOST_PIECES) {
        if (8 * (piece + 1) <= vec8s || (8 * piece < vec8s && OWN_VEC8 + 8 * piece < vec8s)) {
            caches[OWN_CELL * stride + OWN_VEC8 + (first_slot + pass * CELLS_AT_ONCE * stride + 8 * piece)] =
                staged_f16x8(type, fetched[pass][piece]);
        }
    }
}

// Among those that this thread has staged; see matrix_non_finite.glsl. A block whose every cell all rows see has no
// need of it.
void zero_non_finite_values() {
    [[dont_unroll]] for (uint cell = OWN_CELL; cell < CELLS; cell += CELLS_AT_ONCE) {
        [[dont_unroll]] for (uint vec = OWN_VEC8; vec < VALUE_STRIDE - 1; vec += 8) {
            const uvec4 pairs = caches[VALUES + cell * VALUE_STRIDE + vec];
            if (non_finite_bits(pairs, true) != uvec4(0)) {
                caches[VALUES + cell * VALUE_STRIDE + vec] = without_non_finite(pairs, true);
                met_non_finite = true;
            }
        }
    }
}
