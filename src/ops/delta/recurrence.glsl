// The delta rule, one token at a time, over a block of BLOCK tokens staged in shared memory.
// A team of lanes holds TEAM_COLUMNS value columns of the state, each lane a slice of the key channels.
// The arithmetic is `precise`, so a token's bits do not depend on its place in a batch.

const uint WIDEST_TEAM = VEC4S < DELTA_TEAM_LANES ? VEC4S : DELTA_TEAM_LANES;
const uint TEAM_LANES = SUBGROUP_SIZE < WIDEST_TEAM ? SUBGROUP_SIZE : WIDEST_TEAM;
const uint SUBGROUP_TEAMS = SUBGROUP_SIZE / TEAM_LANES;
const uint TEAMS = THREADS / TEAM_LANES;
const uint SLICE_VEC4S = VEC4S / TEAM_LANES;

// Neighbouring lanes are in different teams and read the same key, which shared memory serves at once. For one token
// the state's loads and stores count for more, so there they take neighbouring bytes of it.
const uint LANE_STRIDE = IS_ONE_TOKEN ? 1 : SUBGROUP_TEAMS;
#define TEAM (SUBGROUP * SUBGROUP_TEAMS + (IS_ONE_TOKEN ? LANE / TEAM_LANES : LANE % SUBGROUP_TEAMS))
#define TEAM_LANE (LANE / LANE_STRIDE % TEAM_LANES)

const uint ROW_VEC4S = DELTA_ROW_PITCH(VEC4S);
shared vec4 block_queries[BLOCK][ROW_VEC4S];
shared vec4 block_keys[BLOCK][ROW_VEC4S];
// A branch that a constant switches off is still compiled, so its indices too must stay within an unused array.
shared vec4 block_decays[PER_CHANNEL ? BLOCK : 1][VEC4S];
shared vec2 block_gates[BLOCK]; // beta, and the decay of a scalar gate

// One thread's share of a block on its way to shared memory.
const uint FETCHED_VEC4S = (BLOCK * VEC4S + THREADS - 1) / THREADS;
struct Share {
    vec4 queries[FETCHED_VEC4S], keys[FETCHED_VEC4S], gates[FETCHED_VEC4S];
    vec4 gate_bias;
    float beta, gate, gate_scale;
} fetched;
u64 first_query, first_key; // the addresses of this thread's vec4s of token 0

// Which vec4 of a row a lane holds as its n-th.
uint slice_vec4(uint n) {
    return n * TEAM_LANES + TEAM_LANE;
}

void fetch_gate_parameters() {
    fetched.gate_scale = load_f32(args.gate_scale + 4 * HEAD);
    fetched.gate_bias = PER_CHANNEL ? load_vec4(args.gate_bias + 16 * u64(HEAD * VEC4S + THREAD % VEC4S))
                                    : vec4(load_f32(args.gate_bias + 4 * HEAD));
}

// The token whose scalars a thread takes. In a small batch other subgroups have the vectors, and so run beside it.
#define GATED_TOKEN (FIXED_BLOCK > 0 ? THREAD ^ THREADS / 2 : THREAD)

// THREADS is a multiple of VEC4S, so a thread fetches the same channels of every token.
void begin_fetching() {
    const uint key_head = HEAD % args.key_heads, key_sequence = SEQUENCE / args.sequences_per_key;
    first_query = first_row_address(args.queries, key_head, key_sequence) + 16 * (THREAD % VEC4S);
    first_key = first_row_address(args.keys, key_head, key_sequence) + 16 * (THREAD % VEC4S);
    if (!LOADS_LATE && has_mode(DELTA_RAW_GATE) && (PER_CHANNEL || GATED_TOKEN < BLOCK)) {
        fetch_gate_parameters();
    }
}

// A convolution computes the queries and the keys instead.
void fetch_block(uint first) {
    const uint count = min(BLOCK, TOKENS - first);
    [[unroll]] for (uint n = 0; n < FETCHED_VEC4S; n++) {
        const uint token = (n * THREADS + THREAD) / VEC4S;
        if (token < count) {
            if (!has_mode(DELTA_CONVOLVES)) {
                fetched.queries[n] = load_vec4(first_query + (first + token) * args.queries.token_stride);
                fetched.keys[n] = load_vec4(first_key + (first + token) * args.keys.token_stride);
            }
            if (PER_CHANNEL) {
                fetched.gates[n] = load_vec4(args.gates + 16 * (packed_row(first + token) * VEC4S + THREAD % VEC4S));
            }
        }
    }
    if (GATED_TOKEN < count) {
        fetched.beta = load_f32(args.betas + 4 * packed_row(first + GATED_TOKEN));
        if (!PER_CHANNEL) {
            fetched.gate = load_f32(args.gates + 4 * packed_row(first + GATED_TOKEN));
        }
    }
}

float vec4_sum(vec4 parts) {
    precise float sum = (parts.x + parts.y) + (parts.z + parts.w);
    return sum;
}

// A row lies in ROW_PARTS stretches of lanes, each within a subgroup.
const uint PART_LANES = VEC4S < SUBGROUP_SIZE ? VEC4S : SUBGROUP_SIZE;
const uint ROW_PARTS = VEC4S / PART_LANES;
shared vec2 part_squares[ROW_PARTS > 1 ? FETCHED_VEC4S * SUBGROUPS : 1];

uint part_index(uint n, uint subgroup) {
    return ROW_PARTS > 1 ? n * SUBGROUPS + subgroup : 0;
}

void normalise_fetched() {
    precise vec2 squares[FETCHED_VEC4S]; // the mean squares of the query and the key
    [[unroll]] for (uint n = 0; n < FETCHED_VEC4S; n++) {
        squares[n] = vec2(share_of_mean_square(fetched.queries[n]), share_of_mean_square(fetched.keys[n]));
        [[unroll]] for (uint distance = 1; distance < PART_LANES; distance *= 2) {
            squares[n] += subgroupShuffleXor(squares[n], distance);
        }
        if (ROW_PARTS > 1 && LANE == 0) {
            part_squares[part_index(n, SUBGROUP)] = squares[n];
        }
    }
    if (ROW_PARTS > 1) {
        barrier();
    }
    [[unroll]] for (uint n = 0; n < FETCHED_VEC4S; n++) {
        if (ROW_PARTS > 1) {
            squares[n] = vec2(0);
            [[unroll]] for (uint part = 0; part < ROW_PARTS; part++) {
                squares[n] += part_squares[part_index(n, SUBGROUP / ROW_PARTS * ROW_PARTS + part)];
            }
        }
        precise vec2 factors = args.norm_scale * inversesqrt(squares[n] + args.norm_epsilon);
        fetched.queries[n] *= factors.x;
        fetched.keys[n] *= factors.y;
    }
}

// Stages the `count` tokens that were fetched, with their norms taken and their gates activated.
void stage_block(uint count) {
    if (has_mode(DELTA_NORMS)) {
        normalise_fetched();
    }
    if (LOADS_LATE) {
        fetch_gate_parameters(); // without raw gates these are the gates' own first elements, and unused
    }
    [[unroll]] for (uint n = 0; n < FETCHED_VEC4S; n++) {
        const uint token = (n * THREADS + THREAD) / VEC4S;
        const uint vec = THREAD % VEC4S;
        if (token < count) {
            block_queries[token][vec] = fetched.queries[n];
            block_keys[token][vec] = fetched.keys[n];
            if (PER_CHANNEL) {
                vec4 decays;
                [[unroll]] for (uint i = 0; i < 4; i++) {
                    decays[i] = decay_of(fetched.gates[n][i], fetched.gate_bias[i], fetched.gate_scale);
                }
                block_decays[PER_CHANNEL ? token : 0][vec] = decays;
            }
        }
    }
    if (GATED_TOKEN < count) {
        block_gates[GATED_TOKEN] = vec2(has_mode(DELTA_RAW_BETA) ? sigmoid(fetched.beta) : fetched.beta,
                                        PER_CHANNEL ? 1 : decay_of(fetched.gate, fetched.gate_bias.x, fetched.gate_scale));
    }
}

// This lane's slices of its team's columns, and of the token that they are going through.
vec4 state[TEAM_COLUMNS][SLICE_VEC4S];
struct Token {
    vec4 query[SLICE_VEC4S], key[SLICE_VEC4S], decays[SLICE_VEC4S];
    float beta, decay;
    float values[TEAM_COLUMNS]; // the caller fills these in
} current;

void read_query(uint token) {
    [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
        current.query[n] = block_queries[token][slice_vec4(n)];
    }
}

void read_token(uint token) {
    current.beta = block_gates[token].x;
    current.decay = block_gates[token].y;
    [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
        current.key[n] = block_keys[token][slice_vec4(n)];
        current.decays[n] = PER_CHANNEL ? block_decays[PER_CHANNEL ? token : 0][slice_vec4(n)] : vec4(current.decay);
    }
    if (!LOADS_LATE) {
        read_query(token);
    }
}

// This lane's share of each column's latest output, and what finish_outputs or advance made of the shares.
float output_shares[TEAM_COLUMNS], outputs[TEAM_COLUMNS];
float recalled[TEAM_COLUMNS];

// The sums take each step together, so that the latencies of their shuffles overlap.
void sum_over_team(bool with_recalled) {
    [[unroll]] for (uint step = LANE_STRIDE; step < LANE_STRIDE * TEAM_LANES; step *= 2) {
        vec2 others[TEAM_COLUMNS];
        [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
            others[c].x = with_recalled ? subgroupShuffleXor(recalled[c], step) : 0;
            others[c].y = subgroupShuffleXor(output_shares[c], step);
        }
        [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
            precise vec2 sums = vec2(recalled[c], output_shares[c]) + others[c];
            recalled[c] = sums.x;
            output_shares[c] = sums.y;
        }
    }
    [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
        precise float scaled = output_shares[c] * inversesqrt(float(HEAD_SIZE));
        outputs[c] = scaled;
    }
}

// Takes the columns through the current token. `outputs` are then those of the token before, since one
// round of sums serves both.
void advance(uint token) {
    [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
        precise vec4 parts = vec4(0);
        [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
            precise vec4 decayed = state[c][n] * current.decays[n];
            // A scalar decay applies to the sum just as well, which then need not wait for the product.
            parts = fma(PER_CHANNEL ? decayed : state[c][n], current.key[n], parts);
            state[c][n] = decayed;
        }
        recalled[c] = vec4_sum(parts);
    }
    sum_over_team(true);
    if (LOADS_LATE) {
        read_query(token);
    }
    [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
        precise float delta = current.beta * fma(recalled[c], PER_CHANNEL ? -1 : -current.decay, current.values[c]);
        precise vec4 parts = vec4(0);
        [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
            precise vec4 updated = fma(vec4(delta), current.key[n], state[c][n]);
            parts = fma(updated, current.query[n], parts);
            state[c][n] = updated;
        }
        output_shares[c] = vec4_sum(parts);
    }
}

// Makes `outputs` those of the last token.
void finish_outputs() {
    sum_over_team(false);
}
