// Carries a state through the chunks of f32_chunk.h. A team keeps four value columns in registers, so that a chunk takes
// one round of sums, and each load of a key serves four columns.
// A lane numbers the tokens and the columns by XOR with its own. Sums then halve at each shuffle with no selection, and
// leave every lane with its own token and column.
// A thread writes only the state elements that it has read, so a snapshot may replace the initial state.
// Built optimised.
#version 460
#include "ops/delta/delta.h"
#define ARGUMENTS delta_arguments
#define LOADS_WHAT_IT_STORES
#include "kernel/glsl/kernel.glsl"

#include "ops/delta/operands.glsl"

#include "ops/delta/f32_chunk.glsl"

#define OWN_COLUMN (GROUP.x * (THREADS / 4) + THREAD / F32_CHUNK_TOKENS)

const uint BLOCK_CHUNKS = F32_BLOCK_TOKENS / F32_CHUNK_TOKENS;
const uint BLOCK_VEC4S = F32_BLOCK_TOKENS * VEC4S, BLOCK_TERMS = F32_BLOCK_TOKENS * F32_TOKEN_VEC4S;
// Two blocks take turns.
shared vec4 block_queries[2 * BLOCK_VEC4S], block_keys[2 * BLOCK_VEC4S], block_terms[2 * BLOCK_TERMS];

// A thread fetches several vec4s of one token.
const uint ROW_THREADS = THREADS / F32_BLOCK_TOKENS, FETCHED_VEC4S = (VEC4S + ROW_THREADS - 1) / ROW_THREADS;
struct Share {
    vec4 queries[FETCHED_VEC4S], keys[FETCHED_VEC4S], terms;
    vec2 factors;
    float values[BLOCK_CHUNKS];
} fetched;

vec4 state[4][SLICE_VEC4S];
float values[BLOCK_CHUNKS], poison;

uint fetched_vec4(uint n) {
    return n * ROW_THREADS + THREAD % ROW_THREADS % VEC4S;
}

u64 query_start, key_start, value_start, terms_start;

void fetch_block(uint first) {
    const uint token = min(first + THREAD / ROW_THREADS, args.tokens - 1);
    const u64 query = query_start + token * args.queries.token_stride, key = key_start + token * args.keys.token_stride;
    FOR(n, FETCHED_VEC4S) {
        fetched.queries[n] = load_f32x4(query + 16 * n * ROW_THREADS);
        fetched.keys[n] = load_f32x4(key + 16 * n * ROW_THREADS);
    }
    fetched.factors = load_f32x2(terms_start + 16 * (token * F32_TOKEN_VEC4S + F32_FACTORS));
    fetched.terms = load_f32x4(terms_start + 16 * (first * F32_TOKEN_VEC4S + THREAD % BLOCK_TERMS));
    FOR(chunk, BLOCK_CHUNKS) {
        const uint own = min(first + chunk * F32_CHUNK_TOKENS + OWN_TOKEN, args.tokens - 1);
        fetched.values[chunk] = load_f32(value_start + own * args.values.token_stride);
    }
}

void stage_block(uint turn) {
    FOR(n, FETCHED_VEC4S) {
        const uint place = turn * BLOCK_VEC4S + THREAD / ROW_THREADS * VEC4S + fetched_vec4(n);
        block_queries[place] = fetched.queries[n] * fetched.factors.x;
        block_keys[place] = fetched.keys[n] * fetched.factors.y;
    }
    if (THREAD < BLOCK_TERMS) {
        block_terms[turn * BLOCK_TERMS + THREAD] = fetched.terms;
    }
    FOR(chunk, BLOCK_CHUNKS) {
        values[chunk] = fetched.values[chunk] + poison;
    }
}

// The product of each column with one row, over this lane's channels.
vec4 multiply_state(vec4 row[SLICE_VEC4S]) {
    precise vec4 sums;
    FOR(n, SLICE_VEC4S) FOR(i, 4) FOR(c, 4) {
        sums[c] = n + i == 0 ? state[c][n][i] * row[n][i] : fma(state[c][n][i], row[n][i], sums[c]);
    }
    return HAS_CHANNELS ? sums : vec4(0);
}

float sum_over_team(vec4 shares[F32_CHUNK_TOKENS]) {
    vec4 tokens;
    FOR(t, F32_CHUNK_TOKENS) {
        const vec2 columns = shares[t].xy + subgroupShuffleXor(shares[t].zw, 8);
        tokens[t] = columns.x + subgroupShuffleXor(columns.y, 4);
    }
    const vec2 pair = tokens.xy + subgroupShuffleXor(tokens.zw, 2);
    return pair.x + subgroupShuffleXor(pair.y, 1);
}

// A later token is left out, and not multiplied by zero, since it may be NaN.
float sum_up_to_own_token(vec4 weights, vec4 residuals) {
    float sum = weights.x * residuals.x;
    sum = OWN_TOKEN % 2 == 1 ? fma(weights.y, residuals.y, sum) : sum;
    return OWN_TOKEN >= 2 ? fma(weights.w, residuals.w, fma(weights.z, residuals.z, sum)) : sum;
}

// `first_row` counts the tokens of both staged blocks. Returns this lane's output.
float run_chunk(uint first_row, float value) {
    vec4 keys[F32_CHUNK_TOKENS][SLICE_VEC4S], by_keys[F32_CHUNK_TOKENS], by_queries[F32_CHUNK_TOKENS];
    FOR(t, F32_CHUNK_TOKENS) {
        FOR(n, SLICE_VEC4S) {
            keys[t][n] = block_keys[(first_row + (OWN_TOKEN ^ t)) * VEC4S + slice_vec4(n)];
        }
        by_keys[t] = multiply_state(keys[t]);
    }
    const uint terms = (first_row + OWN_TOKEN) * F32_TOKEN_VEC4S;
    const vec4 scalars = block_terms[terms + F32_SCALARS];
    const float residual = fma(sum_over_team(by_keys), -scalars.x, value);
    const vec4 residuals = vec4(residual, subgroupShuffleXor(residual, 1), subgroupShuffleXor(residual, 2), subgroupShuffleXor(residual, 3));
    const float written = sum_up_to_own_token(block_terms[terms + F32_WRITES], residuals);
    FOR(t, F32_CHUNK_TOKENS) {
        vec4 query[SLICE_VEC4S];
        FOR(n, SLICE_VEC4S) {
            query[n] = block_queries[(first_row + (OWN_TOKEN ^ t)) * VEC4S + slice_vec4(n)];
        }
        by_queries[t] = multiply_state(query);
    }
    FOR(c, 4) {
        FOR(n, SLICE_VEC4S) {
            state[c][n] *= scalars.y;
        }
        FOR(t, F32_CHUNK_TOKENS) {
            const float delta = c + t == 0 ? written : subgroupShuffleXor(written, 4 * c + t);
            FOR(n, SLICE_VEC4S) {
                state[c][n] = fma(vec4(delta), keys[t][n], state[c][n]);
            }
        }
    }
    return scalars.z * fma(sum_over_team(by_queries), scalars.x, sum_up_to_own_token(block_terms[terms + F32_MIXING], residuals));
}

u64 state_offset(uint c, uint n) {
    return offset_in_state(OWN_COLUMN ^ c, 4 * slice_vec4(n));
}

void main() {
    query_start = row_address(args.queries, 0) + 16 * fetched_vec4(0);
    key_start = row_address(args.keys, 0) + 16 * fetched_vec4(0);
    value_start = value_address(0, OWN_COLUMN);
    terms_start = terms_address(0);
    fetch_block(0);
    const u64 initial = initial_state_address(poison);
    FOR(c, 4) FOR(n, SLICE_VEC4S) {
        state[c][n] = load_f32x4(initial + state_offset(c, n));
    }
    stage_block(0);

    u64 output_at = output_address(OWN_TOKEN, OWN_COLUMN);
    const uint chunk_stride = args.heads * (4 * HEAD_SIZE * F32_CHUNK_TOKENS);
    for (uint first = 0, turn = 0; first < args.tokens; first += F32_BLOCK_TOKENS, turn ^= 1) {
        barrier();
        fetch_block(first + F32_BLOCK_TOKENS < args.tokens ? first + F32_BLOCK_TOKENS : first);
        float outputs[BLOCK_CHUNKS];
        FOR(chunk, BLOCK_CHUNKS) {
            outputs[chunk] = run_chunk(turn * F32_BLOCK_TOKENS + chunk * F32_CHUNK_TOKENS, values[chunk]);
        }
        stage_block(turn ^ 1);
        FOR(chunk, BLOCK_CHUNKS) {
            if (first + chunk * F32_CHUNK_TOKENS + OWN_TOKEN < args.tokens) {
                store_f32(output_at, outputs[chunk]);
            }
            output_at += chunk_stride;
        }
    }

    if (HAS_CHANNELS) {
        FOR(c, 4) FOR(n, SLICE_VEC4S) {
            store_f32x4(snapshot_address(0) + state_offset(c, n), state[c][n]);
        }
    }
}
