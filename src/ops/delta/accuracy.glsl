// For delta_scan.comp: whether a workgroup's results are as good as the token-by-token kernel's. They are not if
// - one is NaN or infinite, since the matmuls carry that to the earlier tokens of its chunk;
// - a token or a column is too small for the unit that it shares with the rest of its chunk;
// - so is a key channel or a column of the final state;
// - a product of units underflows.
// Tests are on the bits, since a driver may assume that it never compares a NaN or an infinity.

// Bits of `findings`. Zero values on a zero state give exact zeros, however imprecise they look.
const uint NON_FINITE = 1, IMPRECISE = 2, NON_ZERO = 4;
shared uint findings;
uint largest_result = 0, input_bits = 0;
bool imprecise = false;

// Under this many units, the two f16 parts of a value carry fewer than 13 bits.
const float FEWEST_UNITS = 1.0 / 2048;

// The rounding errors of a sum over the key channels, in those of its largest term.
const float RECALL_ERROR = 2;

// One value may be near zero by chance, so only whole columns and whole tokens of a chunk count as too small.
// A count starts from its chunk's first token, so that none needs clearing.
const uint RESIDUALS = 0, OUTPUTS = 1;
const uint LINES = SCAN_LINES(COLUMNS);
shared uint small_counts[2][LINES]; // the small values of each column, then the small vec4s of each token

// A barrier must follow.
void begin_checks() {
    if (THREAD == 0) {
        findings = 0;
    }
    EACH(n, (2 * LINES + THREADS - 1) / THREADS) {
        const uint i = min(n * THREADS + THREAD, 2 * LINES - 1);
        small_counts[i / LINES][i % LINES] = 0;
    }
}

void record_input(vec4 values) {
    const uvec4 bits = floatBitsToUint(values);
    input_bits |= bits.x | bits.y | bits.z | bits.w;
}

void check_finite(vec4 values) {
    const uvec4 bits = floatBitsToUint(values) & 0x7fffffffu;
    largest_result = max(max(largest_result, bits.x), max(max(bits.y, bits.z), bits.w));
}

// From 2^-110 up, what f32 flushes to zero is far below the last place that check_precision asks for.
void check_unit(float unit) {
    imprecise = imprecise || floatBitsToUint(unit) < (127u - 110) << 23;
}

void count_if(bool is_small, uint matrix, uint first, uint line, uint whole) {
    if (is_small) {
        atomicMax(small_counts[matrix][line], first);
        const uint count = atomicAdd(small_counts[matrix][line], 1) + 1 - first;
        imprecise = imprecise || count == whole;
    }
}

// `sizes` are the magnitudes of a vec4 of the chunk at `first`. Their error is about f16's last place in `unit`.
void check_precision(uint matrix, uint first, uint vec, vec4 sizes, float unit) {
    const uvec4 bits = floatBitsToUint(sizes);
    const uint least = floatBitsToUint(FEWEST_UNITS * unit), token = first + token_of(vec);
    if (min(min(bits.x, bits.y), min(bits.z, bits.w)) >= least || token >= args.tokens) {
        return;
    }
    // Zeros skip the counting, since kernels are timed on them.
    if (bits == uvec4(0)) {
        imprecise = true;
        return;
    }
    const bvec4 small = lessThan(bits, uvec4(least));
    const uint column = 4 * (vec % ROW_VEC4S), tokens = min(CHUNK_TOKENS, args.tokens - first);
    count_if(all(small), matrix, first, COLUMNS + token_of(vec), ROW_VEC4S);
    count_if(small.x, matrix, first, column, tokens);
    count_if(small.y, matrix, first, column + 1, tokens);
    count_if(small.z, matrix, first, column + 2, tokens);
    count_if(small.w, matrix, first, column + 3, tokens);
}

// Magnitudes are compared as integers, where NaN is the largest. `first` is past the last chunk's first token.
void check_final_state(uint first, float unit) {
    const uint least = floatBitsToUint(FEWEST_UNITS * unit), band = SUBGROUP * REGION;
    EACH(m, BAND_ROWS) EACH(n, TILE_COLUMNS) {
        coopMatStore(band_tile(m, n), exchange, band + tile_place(m, n), MATRIX_PITCH, ROW_MAJOR);
    }
    subgroup_shared_barrier();
    EACH(n, (BAND + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE) {
        const uint channel = min(n * SUBGROUP_SIZE + LANE, BAND - 1);
        uvec4 largest = uvec4(0);
        EACH(vec, ROW_VEC4S) {
            largest = max(largest, exchange[band + channel * MATRIX_PITCH + vec] & 0x7fffffffu);
        }
        check_finite(uintBitsToFloat(largest));
        imprecise = imprecise || all(lessThan(largest, uvec4(least)));
    }
    EACH(n, (COLUMNS + SUBGROUP_SIZE - 1) / SUBGROUP_SIZE) {
        const uint own = n * SUBGROUP_SIZE + LANE, column = min(own, COLUMNS - 1);
        uint largest = 0;
        EACH(channel, BAND) {
            largest = max(largest, exchange[band + channel * MATRIX_PITCH + column / 4][column % 4] & 0x7fffffffu);
        }
        count_if(own < COLUMNS && largest < least, RESIDUALS, first, column, SUBGROUPS);
    }
}

// Takes a barrier.
bool must_redo() {
    const uint own = (largest_result >= 0x7f800000u ? NON_FINITE : 0) | (imprecise ? IMPRECISE : 0) |
                     (input_bits << 1 != 0 ? NON_ZERO : 0);
    const uint found = subgroupOr(own);
    if (LANE == 0) {
        atomicOr(findings, found);
    }
    barrier();
    return (findings & NON_FINITE) != 0 || findings == (IMPRECISE | NON_ZERO);
}
