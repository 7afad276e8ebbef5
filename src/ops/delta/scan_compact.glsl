// For delta_scan.comp where registers are few. The state stays in shared memory, and each tile is loaded just before
// its use. The loops over tiles are rolled, or a compiler would start all their loads at once.
// The matmuls are transposed, with the chunk's matrices on the right: Intel's lanes hold whole columns of right tiles
// and sums, and so move them with wide accesses. Those matrices pass through shared memory, since Mesa's compiler
// for Intel takes a load and a 64-bit address for each word of a tile in global memory.

const uint LINE = COMPACT_LINE(HEAD_SIZE), STATE_LINE = COMPACT_STATE_LINE(HEAD_SIZE);
const uint PRODUCTS = COLUMNS * LINE; // where `keys S` starts in `exchange`, behind the state's f16 parts
shared uvec4 state[COLUMNS * STATE_LINE];
// A tile's rows of a block for each subgroup, and then all of `mixing`.
const uint STAGED_MIXING = COMPACT_STAGED(SUBGROUPS * TILE_N);
shared uvec4 staged[STAGED_MIXING + COMPACT_STAGED(CHUNK_TOKENS)];

u64 current_chunk;
uint current_first, next_first;
float band_largest;

void fetch_operands(uint first, u64 chunk) {
    next_first = first;
}

// lavapipe goes through a loop once more with no lane active, and still carries out its uniform loads.
void take_operands() {
    current_first = next_first;
    current_chunk = chunk_address(min(current_first, args.tokens - 1) / CHUNK_TOKENS);
}

// The lanes of a subgroup go through its band in runs of 8 channels, of which there are at least 32.
const uint RUNS = COLUMNS * BAND / 8;
#define EACH_RUN(first) [[dont_unroll]] for (uint first = 0; first < RUNS; first += SUBGROUP_SIZE)

// Its column and its first channel. Lanes past the last run repeat one.
uvec2 run_at(uint first) {
    const uint run = (first + LANE) % RUNS;
    return uvec2(run / (BAND / 8), SUBGROUP * BAND + run % (BAND / 8) * 8);
}

uint state_place(uvec2 at) {
    return at.x * STATE_LINE + at.y / 4;
}

uint part_place(uint part, uvec2 at) {
    return at.x * LINE + (part * HEAD_SIZE + at.y) / 8;
}

void load_state() {
    float poison;
    const u64 address = initial_state_address(poison);
    band_largest = 0;
    EACH_RUN(first) {
        const uvec2 at = run_at(first);
        [[unroll]] for (uint i = 0; i < 2; i++) {
            const vec4 channels = load_f32x4(address + offset_in_state(GROUP.x * COLUMNS + at.x, at.y + 4 * i)) + poison;
            record_input(channels);
            band_largest = max(band_largest, largest_of(channels));
            state[state_place(at) + i] = floatBitsToUint(channels);
        }
    }
    subgroup_shared_barrier();
}

void store_state() {
    EACH_RUN(first) {
        const uvec2 at = run_at(first);
        [[unroll]] for (uint i = 0; i < 2; i++) {
            store_u32x4(snapshot_address(0) + offset_in_state(GROUP.x * COLUMNS + at.x, at.y + 4 * i),
                        state[state_place(at) + i]);
        }
    }
}

SumTile band_tile(uint m, uint n) {
    SumTile tile;
    coopMatLoad(tile, state, state_place(uvec2(n * TILE_N, SUBGROUP * BAND + m * TILE_M)), STATE_LINE, COLUMN_MAJOR);
    return tile;
}

float largest_in_band() {
    return band_largest;
}

void store_band() {
    EACH_RUN(first) {
        const uvec2 at = run_at(first);
        uvec2 high[2], low[2];
        [[unroll]] for (uint i = 0; i < 2; i++) {
            split_vec4(uintBitsToFloat(state[state_place(at) + i]) * inverse_of_unit(state_unit), high[i], low[i]);
        }
        exchange[part_place(HIGH, at)] = uvec4(high[0], high[1]);
        exchange[part_place(LOW, at)] = uvec4(low[0], low[1]);
    }
}

uint offset_in_rows(uint slot, uint rows) {
    return slot / (2 * rows) * CHUNK_PART_BYTES + slot % (2 * rows) * 16;
}

// Copies `rows` rows of a block, first their high parts and then their low ones. `count` threads share the work.
void stage_rows(uint place, u64 first_row, uint rows, uint thread, uint count) {
    const uint own = thread % COMPACT_STAGED(rows);
    [[unroll]] for (uint first = 0; first < COMPACT_STAGED(rows); first += count) {
        staged[place + own + first] = load_u32x4(first_row + offset_in_rows(own, rows) + offset_in_rows(first, rows));
    }
}

// Stages a tile's rows of one block of a matrix, whose offset in the chunk is `matrix`. Returns their place.
uint stage_tile(uint matrix, uint block, uint row) {
    const uint place = COMPACT_STAGED(SUBGROUP * TILE_N);
    subgroup_shared_barrier();
    stage_rows(place, current_chunk + (matrix + block * CHUNK_BLOCK_BYTES + row * 32), TILE_N, LANE, SUBGROUP_SIZE);
    subgroup_shared_barrier();
    return place;
}

SumTile multiply_staged(LeftTile left[TOKEN_STEPS][2], uint place, uint rows) {
    RightTile right[TOKEN_STEPS][2];
    EACH(k, TOKEN_STEPS) EACH(part, 2) {
        coopMatLoad(right[k][part], staged, place + part * 2 * rows + k * TILE_K / 8, 2, COLUMN_MAJOR);
    }
    return multiply_block(left, right);
}

// A tile of `keys S` or `queries S`.
SumTile recall_tile(uint matrix, uint token, uint column) {
    SumTile sum = SumTile(0);
    [[dont_unroll]] for (uint channel = 0; channel < HEAD_SIZE; channel += CHUNK_TOKENS) {
        const uint place = stage_tile(matrix, channel / CHUNK_TOKENS, token);
        LeftTile left[TOKEN_STEPS][2];
        EACH(k, TOKEN_STEPS) EACH(part, 2) {
            coopMatLoad(left[k][part], exchange, part_place(part, uvec2(column, channel + k * TILE_K)), LINE, ROW_MAJOR);
        }
        sum += multiply_staged(left, place, TILE_N) * band_units[channel / BAND];
    }
    return sum;
}

// A subgroup takes whole tiles, over all bands. The subgroups divide their number.
void recall() {
    const uint ACROSS = COLUMNS / TILE_M, TILES = ACROSS * CHUNK_TOKENS / TILE_N;
    barrier();
    stage_rows(STAGED_MIXING, current_chunk + CHUNK_MIXING, CHUNK_TOKENS, THREAD, THREADS);
    [[dont_unroll]] for (uint first = 0; first < 2 * TILES; first += SUBGROUPS) {
        const uint tile = first + SUBGROUP, token = tile % TILES / ACROSS * TILE_N, column = tile % ACROSS * TILE_M;
        coopMatStore(recall_tile(tile < TILES ? CHUNK_KEYS : CHUNK_QUERIES(HEAD_SIZE), token, column), exchange,
                     PRODUCTS + tile / TILES * MATRIX_SIZE + token * MATRIX_PITCH + column / 4, MATRIX_PITCH, COLUMN_MAJOR);
    }
    units = load_f32x4(current_chunk + CHUNK_UNITS);
    decay = load_f32(current_chunk + CHUNK_DECAYS);
    EACH(n, THREAD_VEC4S) {
        values[n] = load_values(current_first, n);
    }
}

vec4 sum_of_bands(uint place) {
    return uintBitsToFloat(exchange[PRODUCTS + place]);
}

void write_tile(LeftTile left[TOKEN_STEPS][2], uint column, uint channel, float written_unit) {
    const uint place = state_place(uvec2(column, channel));
    const uint writes = stage_tile(CHUNK_WRITES(HEAD_SIZE), channel / CHUNK_TOKENS, channel % CHUNK_TOKENS);
    const SumTile written = multiply_staged(left, writes, TILE_N);
    SumTile tile, decays = SumTile(decay);
    if (PER_CHANNEL) {
        // A stride of zero repeats one row.
        coopMatLoad(decays, Floats(current_chunk + CHUNK_DECAYS).elements, channel, 0, ROW_MAJOR);
    }
    coopMatLoad(tile, state, place, STATE_LINE, ROW_MAJOR);
    tile = written * written_unit + tile * decays;
    coopMatStore(tile, state, place, STATE_LINE, ROW_MAJOR);
    [[unroll]] for (int i = 0; i < tile.length(); i++) {
        band_largest = max(band_largest, abs(tile[i]));
    }
}

void update(float written_unit) {
    band_largest = 0;
    [[dont_unroll]] for (uint column = 0; column < COLUMNS; column += TILE_M) {
        LeftTile left[TOKEN_STEPS][2];
        EACH(k, TOKEN_STEPS) EACH(part, 2) {
            coopMatLoad(left[k][part], residuals, part * MATRIX_SIZE + k * TILE_K * MATRIX_PITCH + column / 4, MATRIX_PITCH,
                        COLUMN_MAJOR);
        }
        [[dont_unroll]] for (uint row = 0; row < BAND; row += TILE_N) {
            write_tile(left, column, SUBGROUP * BAND + row, written_unit);
        }
        [[dont_unroll]] for (uint token = 0; token < CHUNK_TOKENS; token += TILE_N) {
            if ((column / TILE_M * CHUNK_TOKENS + token) / TILE_N % SUBGROUPS == SUBGROUP) {
                coopMatStore(multiply_staged(left, STAGED_MIXING + 2 * token, CHUNK_TOKENS), mixed,
                             token * MATRIX_PITCH + column / 4, MATRIX_PITCH, COLUMN_MAJOR);
            }
        }
    }
    subgroup_shared_barrier();
}
