// The delta rule, one token at a time, over a block of BLOCK tokens staged in shared memory.
// A team of lanes holds TEAM_COLUMNS value columns of the state, each lane a slice of the key channels.
// The arithmetic is `precise`, so a token's bits do not depend on its place in a batch.

const uint WIDEST_TEAM = QUADS < DELTA_TEAM_LANES ? QUADS : DELTA_TEAM_LANES;
const uint TEAM_LANES = SUBGROUP_SIZE < WIDEST_TEAM ? SUBGROUP_SIZE : WIDEST_TEAM;
const uint SUBGROUP_TEAMS = SUBGROUP_SIZE / TEAM_LANES;
const uint TEAMS = THREADS / TEAM_LANES;
const uint SLICE_QUADS = QUADS / TEAM_LANES;

// Neighbouring lanes are in different teams and read the same key, which shared memory serves at once.
#define TEAM (SUBGROUP * SUBGROUP_TEAMS + LANE % SUBGROUP_TEAMS)
#define TEAM_LANE (LANE / SUBGROUP_TEAMS)

const uint ROW_QUADS = QUADS + 4; // padded against bank conflicts
shared vec4 block_queries[BLOCK][ROW_QUADS];
shared vec4 block_keys[BLOCK][ROW_QUADS];
shared vec4 block_decays[PER_CHANNEL ? BLOCK : 1][QUADS];
shared vec2 block_gates[BLOCK]; // beta, and the decay of a scalar gate

// One thread's share of a block on its way to shared memory.
const uint FETCHED_QUADS = (BLOCK * QUADS + THREADS - 1) / THREADS;
struct Share {
    vec4 queries[FETCHED_QUADS], keys[FETCHED_QUADS], gates[FETCHED_QUADS];
    vec4 gate_bias;
    float beta, gate, gate_scale;
} fetched;

// Which quad of a row a lane holds as its n-th.
uint slice_quad(uint n) {
    return n * TEAM_LANES + TEAM_LANE;
}

// A device's exp may lean to one side by an ulp or two, which thousands of weak gates would add up.
float decay_of(float gate, float bias, float scale) {
    precise float g = has_mode(DELTA_RAW_GATE) ? scale * softplus(gate + bias) : gate;
    precise float series = fma(g, fma(g, fma(g, fma(g, 1.0 / 24, 1.0 / 6), 0.5), 1.0), 1.0);
    return abs(g) < 1.0 / 32 ? series : exp(g);
}

// THREADS is a multiple of QUADS, so a thread fetches the same channels of every token.
void fetch_gate_parameters() {
    if (has_mode(DELTA_RAW_GATE)) {
        fetched.gate_scale = load_f32(args.gate_scale + 4 * HEAD);
        fetched.gate_bias = PER_CHANNEL ? load_quad(args.gate_bias + 16 * u64(HEAD * QUADS + THREAD % QUADS))
                                        : vec4(load_f32(args.gate_bias + 4 * HEAD));
    }
}

void fetch_block(uint first) {
    const uint count = min(BLOCK, args.tokens - first);
    [[unroll]] for (uint n = 0; n < FETCHED_QUADS; n++) {
        const uint token = (n * THREADS + THREAD) / QUADS;
        const uint offset = 16 * (THREAD % QUADS);
        if (token < count) {
            fetched.queries[n] = load_quad(shared_vector_address(args.queries, first + token) + offset);
            fetched.keys[n] = load_quad(shared_vector_address(args.keys, first + token) + offset);
            if (PER_CHANNEL) {
                fetched.gates[n] = load_quad(args.gates + packed_row(first + token) * (4 * HEAD_SIZE) + offset);
            }
        }
    }
    if (THREAD < count) {
        fetched.beta = load_f32(args.betas + 4 * packed_row(first + THREAD));
        if (!PER_CHANNEL) {
            fetched.gate = load_f32(args.gates + 4 * packed_row(first + THREAD));
        }
    }
}

// Stages the `count` tokens that were fetched, with their gates activated.
void stage_block(uint count) {
    [[unroll]] for (uint n = 0; n < FETCHED_QUADS; n++) {
        const uint token = (n * THREADS + THREAD) / QUADS;
        const uint quad = THREAD % QUADS;
        if (token < count) {
            block_queries[token][quad] = fetched.queries[n];
            block_keys[token][quad] = fetched.keys[n];
            if (PER_CHANNEL) {
                vec4 decays;
                [[unroll]] for (uint i = 0; i < 4; i++) {
                    decays[i] = decay_of(fetched.gates[n][i], fetched.gate_bias[i], fetched.gate_scale);
                }
                block_decays[token][quad] = decays;
            }
        }
    }
    if (THREAD < count) {
        block_gates[THREAD] = vec2(has_mode(DELTA_RAW_BETA) ? sigmoid(fetched.beta) : fetched.beta,
                                   PER_CHANNEL ? 1 : decay_of(fetched.gate, fetched.gate_bias.x, fetched.gate_scale));
    }
}

// This lane's slices of its team's columns, and of the token that they are going through.
vec4 state[TEAM_COLUMNS][SLICE_QUADS];
struct Token {
    vec4 query[SLICE_QUADS], key[SLICE_QUADS], decays[SLICE_QUADS];
    float beta, decay;
} current;

void read_token(uint token) {
    current.beta = block_gates[token].x;
    current.decay = block_gates[token].y;
    [[unroll]] for (uint n = 0; n < SLICE_QUADS; n++) {
        current.key[n] = block_keys[token][slice_quad(n)];
        current.decays[n] = PER_CHANNEL ? block_decays[token][slice_quad(n)] : vec4(current.decay);
    }
    [[unroll]] for (uint n = 0; n < SLICE_QUADS; n++) {
        current.query[n] = block_queries[token][slice_quad(n)];
    }
}

float quad_sum(vec4 parts) {
    precise float sum = (parts.x + parts.y) + (parts.z + parts.w);
    return sum;
}

float team_sum(float part) {
    precise float sum = part;
    [[unroll]] for (uint step = SUBGROUP_TEAMS; step < SUBGROUP_SIZE; step *= 2) {
        sum += subgroupShuffleXor(sum, step);
    }
    return sum;
}

// Turns the lanes' shares that `advance` returned into the token's output.
float finish_output(float share) {
    precise float result = team_sum(share) * inversesqrt(float(HEAD_SIZE));
    return result;
}

// Takes column `c` through the current token and returns this lane's share of the output. Callers finish
// that during the next token, so the two reductions overlap.
float advance(uint c, float value) {
    precise vec4 recalled = vec4(0), answer = vec4(0);
    [[unroll]] for (uint n = 0; n < SLICE_QUADS; n++) {
        precise vec4 decayed = state[c][n] * current.decays[n];
        // A scalar decay applies to the sum just as well, which then need not wait for the product.
        recalled = fma(PER_CHANNEL ? decayed : state[c][n], current.key[n], recalled);
        state[c][n] = decayed;
    }
    precise float delta = current.beta * fma(team_sum(quad_sum(recalled)), PER_CHANNEL ? -1 : -current.decay, value);
    [[unroll]] for (uint n = 0; n < SLICE_QUADS; n++) {
        precise vec4 updated = fma(vec4(delta), current.key[n], state[c][n]);
        answer = fma(updated, current.query[n], answer);
        state[c][n] = updated;
    }
    return quad_sum(answer);
}
