// The gated delta net, token by token. A workgroup keeps some value columns of one head's state in
// registers, and fetches the next block of tokens while it works through this one.
// A thread writes only the state elements that it has read, so a snapshot may replace the initial state.
// Built optimised.
#version 460
#include "ops/delta/delta.h"
#define ARGUMENTS delta_arguments
#define LOADS_WHAT_IT_STORES
#include "kernel/glsl/kernel.glsl"

#include "ops/delta/operands.glsl"

layout(constant_id = DELTA_TEAM_COLUMNS_CONSTANT) const uint TEAM_COLUMNS = 1;
const uint BLOCK = FIXED_BLOCK > 0 ? FIXED_BLOCK : DELTA_BLOCK(HEAD_SIZE, LOADS_LATE);
#include "ops/delta/recurrence.glsl"

const uint COLUMNS = TEAMS * TEAM_COLUMNS;
const uint FETCHED_VALUES = (BLOCK * COLUMNS + THREADS - 1) / THREADS;
shared float block_values[BLOCK][COLUMNS];

float fetched_values[FETCHED_VALUES];

uint own_column(uint c) {
    return GROUP.x * COLUMNS + c * TEAMS + TEAM;
}

bool column_exists(uint column) {
    return COLUMNS <= HEAD_SIZE || column < HEAD_SIZE;
}

float poison = 0;

// This only loads, so that it can be issued early.
void load_state(u64 address) {
    [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
        const u64 slice = address + offset_in_state(column_exists(own_column(c)) ? own_column(c) : 0, 4 * slice_vec4(0));
        [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
            state[c][n] = load_vec4(slice + n * 16 * TEAM_LANES);
        }
        output_shares[c] = 0;
    }
}

void store_state(uint slot) {
    [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
        if (column_exists(own_column(c))) {
            const u64 slice = snapshot_address(slot) + offset_in_state(own_column(c), 4 * slice_vec4(0));
            [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
                store_vec4(slice + n * 16 * TEAM_LANES, state[c][n]);
            }
        }
    }
}

// Which of a block's values a thread takes as its n-th. They are dealt from the last thread down, and the queries and
// keys from the first up.
uint value_index(uint n) {
    return n * THREADS + THREADS - 1 - THREAD;
}

void fetch_values(uint first) {
    [[unroll]] for (uint n = 0; n < FETCHED_VALUES; n++) {
        const uint token = first + value_index(n) / COLUMNS, column = GROUP.x * COLUMNS + value_index(n) % COLUMNS;
        if (token < TOKENS && column_exists(column)) {
            fetched_values[n] = load_f32(value_address(token, column));
        }
    }
}

// A value that is NaN makes its column of the state so, and all its outputs.
void stage_values() {
    [[unroll]] for (uint n = 0; n < FETCHED_VALUES; n++) {
        const uint index = value_index(n);
        if (index < BLOCK * COLUMNS) {
            block_values[index / COLUMNS][index % COLUMNS] = has_mode(DELTA_ROWS) ? fetched_values[n] + poison : fetched_values[n];
        }
    }
}

#include "ops/delta/convolution.glsl"

void store_outputs(u64 address) {
    [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
        if (TEAM_LANE == 0 && column_exists(own_column(c))) {
            store_f32(address + 4 * c * TEAMS, outputs[c]);
        }
    }
}

void run_block(uint start, uint first, uint count) {
    const u64 output_stride = u64(args.heads) * (4 * HEAD_SIZE);
    u64 previous_output = output_address(first, own_column(0)) - output_stride;
    for (uint t = 0; t < count; t++) {
        read_token(t);
        [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
            current.values[c] = block_values[t][c * TEAMS + TEAM];
        }
        advance(t);
        if (first + t > start) {
            store_outputs(previous_output);
        }
        previous_output += output_stride;
        const uint slot = TOKENS - 1 - (first + t);
        if (IS_ONE_TOKEN || slot < args.slots) {
            store_state(slot);
        }
    }
}

void main() {
    const bool resumes = has_mode(DELTA_REDO) && load_u32(redo_flag_address(GROUP.x * COLUMNS)) == 0;
    const uint start = resumes ? args.modes >> DELTA_SCANNED_SHIFT : 0;
    if (start == TOKENS) {
        return;
    }
    // A sequence nearly always starts from the row that it goes back to, so a single token does not wait to be told.
    const bool guesses_row = IS_ONE_TOKEN && has_mode(DELTA_ROWS) && !LOADS_LATE;
    // The scan leaves its state in the oldest slot.
    const u64 initial = start > 0 ? snapshot_address(args.slots - 1) : initial_state_address(poison);
    if (guesses_row) {
        load_state(snapshot_address(0));
    }
    begin_fetching();
    fetch_block(start);
    if (!has_mode(DELTA_CONVOLVES)) {
        fetch_values(start);
    }
    if (!guesses_row && !LOADS_LATE) {
        load_state(initial);
    }
    if (has_mode(DELTA_CONVOLVES)) {
        convolve_block();
    }
    if (LOADS_LATE || (guesses_row && initial != snapshot_address(0))) {
        load_state(initial);
    }

    for (uint first = start; first < TOKENS; first += BLOCK) {
        const uint count = FIXED_BLOCK > 0 ? TOKENS : min(BLOCK, TOKENS - first);
        stage_block(count);
        stage_values();
        barrier();
        if (FIXED_BLOCK == 0 && first + BLOCK < TOKENS) {
            fetch_block(first + BLOCK);
            fetch_values(first + BLOCK);
        }
        run_block(start, first, count);
        if (FIXED_BLOCK > 0) {
            break;
        }
        barrier();
    }

    finish_outputs();
    store_outputs(output_address(TOKENS - 1, own_column(0)));
}
