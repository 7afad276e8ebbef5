// For delta_scan.comp where registers are plenty. The state stays in accumulators, and a chunk's tiles are fetched a
// chunk ahead, so the serial chain touches only shared memory. The device must list sums in f16.
// A subgroup's region holds first its band in two f16 parts, and then its terms of `keys S` and `queries S`.

#define HalfTile coopmat<float16_t, gl_ScopeSubgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>

layout(buffer_reference, scalar, buffer_reference_align = 16) readonly buffer Halves { float16_t elements[]; };

SumTile state[BAND_ROWS][TILE_COLUMNS];
LeftTile keys[TOKEN_ROWS][BAND_STEPS][2], queries[TOKEN_ROWS][BAND_STEPS][2];
LeftTile writes[BAND_ROWS][TOKEN_STEPS][2], next_writes[BAND_ROWS][TOKEN_STEPS][2];
LeftTile mixing[TOKEN_ROWS][TOKEN_STEPS][2], next_mixing[TOKEN_ROWS][TOKEN_STEPS][2];
SumTile channel_decays[BAND_ROWS], next_channel_decays[BAND_ROWS];
float next_decay;
vec4 next_units, next_values[THREAD_VEC4S];

// Only one of `row` and `column` may pass the first block.
void fetch_tile(out LeftTile tile[2], u64 matrix, uint row, uint column) {
    const uint block = row / CHUNK_TOKENS + column / CHUNK_TOKENS;
    const uint element = row % CHUNK_TOKENS * CHUNK_TOKENS + column % CHUNK_TOKENS;
    EACH(part, 2) {
        coopMatLoad(tile[part], Halves(matrix).elements,
                    (block * CHUNK_BLOCK_BYTES + part * CHUNK_PART_BYTES) / 2 + element, CHUNK_TOKENS, ROW_MAJOR);
    }
}

// A wait for one load from memory tends to be a wait for all of them. So a chunk's loads are issued together,
// once the keys and queries before them are spent, and nothing looks at them until take_operands.
void fetch_operands(uint first, u64 chunk) {
    EACH(n, THREAD_VEC4S) {
        next_values[n] = load_values(first, n);
    }
    next_units = load_f32x4(chunk + CHUNK_UNITS);
    const u64 band = chunk + SUBGROUP * CHUNK_MATRIX_BYTES(BAND);
    EACH(m, TOKEN_ROWS) EACH(k, BAND_STEPS) {
        fetch_tile(keys[m][k], band + CHUNK_KEYS, m * TILE_M, k * TILE_K);
        fetch_tile(queries[m][k], band + CHUNK_QUERIES(HEAD_SIZE), m * TILE_M, k * TILE_K);
    }
    EACH(m, BAND_ROWS) EACH(k, TOKEN_STEPS) {
        fetch_tile(next_writes[m][k], band + CHUNK_WRITES(HEAD_SIZE), m * TILE_M, k * TILE_K);
    }
    EACH(m, TOKEN_ROWS) EACH(k, TOKEN_STEPS) {
        fetch_tile(next_mixing[m][k], chunk + CHUNK_MIXING, m * TILE_M, k * TILE_K);
    }
    if (PER_CHANNEL) {
        // A stride of zero repeats one column.
        EACH(m, BAND_ROWS) {
            coopMatLoad(next_channel_decays[m], Floats(chunk + CHUNK_DECAYS).elements, SUBGROUP * BAND + m * TILE_M, 0,
                        COLUMN_MAJOR);
        }
    } else {
        next_decay = load_f32(chunk + CHUNK_DECAYS);
    }
}

void take_operands() {
    units = next_units;
    decay = next_decay;
    EACH(n, THREAD_VEC4S) {
        values[n] = next_values[n];
    }
    EACH(m, BAND_ROWS) EACH(k, TOKEN_STEPS) EACH(part, 2) {
        writes[m][k][part] = next_writes[m][k][part];
    }
    EACH(m, TOKEN_ROWS) EACH(k, TOKEN_STEPS) EACH(part, 2) {
        mixing[m][k][part] = next_mixing[m][k][part];
    }
    EACH(m, PER_CHANNEL ? BAND_ROWS : 0) {
        channel_decays[m] = next_channel_decays[m];
    }
}

Floats state_tile(u64 address, uint m, uint n) {
    return Floats(address + offset_in_state(GROUP.x * COLUMNS + n * TILE_N, SUBGROUP * BAND + m * TILE_M));
}

void load_state() {
    float poison;
    const u64 address = initial_state_address(poison);
    EACH(m, BAND_ROWS) EACH(n, TILE_COLUMNS) {
        coopMatLoad(state[m][n], state_tile(address, m, n).elements, 0, HEAD_SIZE, COLUMN_MAJOR);
        state[m][n] += SumTile(poison);
        [[unroll]] for (int i = 0; i < state[m][n].length(); i++) {
            record_input(vec4(state[m][n][i]));
        }
    }
}

void store_state() {
    EACH(m, BAND_ROWS) EACH(n, TILE_COLUMNS) {
        coopMatStore(state[m][n], state_tile(snapshot_address(0), m, n).elements, 0, HEAD_SIZE, COLUMN_MAJOR);
    }
}

SumTile band_tile(uint m, uint n) {
    return state[m][n];
}

float largest_in_band() {
    float largest = 0;
    EACH(m, BAND_ROWS) EACH(n, TILE_COLUMNS) {
        float tile_largest = 0;
        [[unroll]] for (int i = 0; i < state[m][n].length(); i++) {
            tile_largest = max(tile_largest, abs(state[m][n][i]));
        }
        largest = max(largest, tile_largest);
    }
    return largest;
}

uint state_place(uint part, uint row, uint column) {
    return SUBGROUP * REGION + (part * BAND + row) * STATE_PITCH + column / 8;
}

void store_band() {
    EACH(m, BAND_ROWS) EACH(n, TILE_COLUMNS) {
        const SumTile scaled = state[m][n] * inverse_of_unit(state_unit);
        SumTile high = scaled;
        [[unroll]] for (int i = 0; i < high.length(); i++) {
            high[i] = HIGH_PART(scaled[i]);
        }
        coopMatStore(HalfTile(high), exchange, state_place(HIGH, m * TILE_M, n * TILE_N), STATE_PITCH, ROW_MAJOR);
        coopMatStore(HalfTile(scaled - high), exchange, state_place(LOW, m * TILE_M, n * TILE_N), STATE_PITCH,
                     ROW_MAJOR);
    }
}

void recall() {
    SumTile by_keys[TOKEN_ROWS][TILE_COLUMNS], by_queries[TOKEN_ROWS][TILE_COLUMNS];
    subgroup_shared_barrier();
    EACH(k, BAND_STEPS) EACH(n, TILE_COLUMNS) {
        RightTile band[2];
        EACH(part, 2) {
            coopMatLoad(band[part], exchange, state_place(part, k * TILE_K, n * TILE_N), STATE_PITCH, ROW_MAJOR);
        }
        EACH(m, TOKEN_ROWS) {
            by_keys[m][n] = multiply_add(keys[m][k], band, k == 0 ? SumTile(0) : by_keys[m][n]);
            by_queries[m][n] = multiply_add(queries[m][k], band, k == 0 ? SumTile(0) : by_queries[m][n]);
        }
    }
    subgroup_shared_barrier();
    EACH(m, TOKEN_ROWS) EACH(n, TILE_COLUMNS) {
        const uint place = SUBGROUP * REGION + tile_place(m, n);
        coopMatStore(by_keys[m][n], exchange, place, MATRIX_PITCH, ROW_MAJOR);
        coopMatStore(by_queries[m][n], exchange, place + MATRIX_SIZE, MATRIX_PITCH, ROW_MAJOR);
    }
}

vec4 sum_of_bands(uint place) {
    vec4 sum = vec4(0);
    EACH(band, SUBGROUPS) {
        sum += band_units[band] * uintBitsToFloat(exchange[band * REGION + place]);
    }
    return sum;
}

void update(float written_unit) {
    RightTile right[TILE_COLUMNS][TOKEN_STEPS][2];
    EACH(n, TILE_COLUMNS) EACH(k, TOKEN_STEPS) EACH(part, 2) {
        coopMatLoad(right[n][k][part], residuals, part * MATRIX_SIZE + k * TILE_K * MATRIX_PITCH + n * TILE_N / 4,
                    MATRIX_PITCH, ROW_MAJOR);
    }
    EACH(n, TILE_COLUMNS) EACH(m, BAND_ROWS) {
        const SumTile written = multiply_block(writes[m], right[n]);
        state[m][n] = written * written_unit + (PER_CHANNEL ? state[m][n] * channel_decays[m] : state[m][n] * decay);
    }
    EACH(n, TILE_COLUMNS) {
        if (n % SUBGROUPS == SUBGROUP) {
            EACH(m, TOKEN_ROWS) {
                coopMatStore(multiply_block(mixing[m], right[n]), mixed, tile_place(m, n), MATRIX_PITCH, ROW_MAJOR);
            }
        }
    }
}
