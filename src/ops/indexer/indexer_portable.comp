#version 460
// In f32 throughout. One unit of each key at a time passes through shared memory, and a thread multiplies four
// cells by four columns.
#include "ops/indexer/indexer.glsl"
#include "kernel/formats/format.glsl"

const uint CELL_THREADS = INDEXER_CELLS / 4;
const uint TOKENS = INDEXER_COLUMNS / FOLD;

// The odd line keeps neighbouring cells in different banks. At the end it holds each cell's columns.
shared vec4 keys[INDEXER_CELLS][9];
shared vec4 queries[INDEXER_COLUMNS][8];

uint first_cell, first_token;

void stage_unit(uint unit, uint first_head) {
    if (THREAD < INDEXER_CELLS) {
        const Unit decoded = decode_unit(load_unit(key_row(first_cell + THREAD), unit, args.head_size), unit);
        [[unroll]] for (uint vec = 0; vec < 8; vec++) {
            keys[THREAD][vec] = unit_vec4(decoded, vec / 4, vec % 4);
        }
    }
    [[unroll]] for (uint first = 0; first < INDEXER_COLUMNS; first += THREADS / 8) {
        const uint column = first + THREAD / 8, vec = THREAD % 8;
        const u64 row = query_row(first_head + column % FOLD, first_token + column / FOLD);
        queries[column][vec] = query_vec4(row, 16 * run_of(unit, vec / 4) + vec % 4 * 4, args.head_size);
    }
}

// Indexed [cell][column].
mat4 multiply(uint first_head) {
    mat4 products = mat4(0);
    for (uint unit = 0; unit < divide_up(args.head_size, 32); unit++) {
        stage_unit(unit, first_head);
        barrier();
        for (uint vec = 0; vec < 8; vec++) {
            mat4 own_queries;
            [[unroll]] for (uint i = 0; i < 4; i++) {
                own_queries[i] = queries[THREAD / CELL_THREADS * 4 + i][vec];
            }
            [[unroll]] for (uint i = 0; i < 4; i++) {
                products[i] += keys[THREAD % CELL_THREADS + i * CELL_THREADS][vec] * own_queries;
            }
        }
        barrier();
    }
    return products;
}

void main() {
    first_token = GROUP.x * TOKENS;
    first_cell = GROUP.y * INDEXER_CELLS;
    mat4 totals = mat4(0);
    for (uint first_head = 0; first_head < args.heads; first_head += FOLD) {
        vec4 weights;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            const uint column = THREAD / CELL_THREADS * 4 + i;
            weights[i] = head_weight(first_head + column % FOLD, first_token + column / FOLD);
        }
        const mat4 products = multiply(first_head);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            totals[i] += max(products[i], 0) * weights;
        }
    }
    [[unroll]] for (uint i = 0; i < 4; i++) {
        keys[THREAD % CELL_THREADS + i * CELL_THREADS][THREAD / CELL_THREADS] = totals[i];
    }
    barrier();
    for (uint token = THREAD / INDEXER_CELLS; token < TOKENS; token += THREADS / INDEXER_CELLS) {
        const uint cell = THREAD % INDEXER_CELLS;
        float score = 0;
        [[unroll]] for (uint i = 0; i < FOLD; i++) {
            const uint column = token * FOLD + i;
            score += keys[cell][column / 4][column % 4];
        }
        store_score(first_cell + cell, first_token + token, score, load_mask(first_cell + cell, first_token + token));
    }
}
