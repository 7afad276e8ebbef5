// The gated delta net, token by token. A workgroup keeps some value columns of one head's state in
// registers, and fetches the next block of tokens while it works through this one.
// A thread writes only the state elements that it has read, so a snapshot may replace the initial state.
#version 460
#include "ops/delta/delta.h"
#define ARGUMENTS delta_arguments
#define LOADS_WHAT_IT_STORES
#include "kernel/glsl/kernel.glsl"

#include "ops/delta/operands.glsl"

layout(constant_id = DELTA_TEAM_COLUMNS_CONSTANT) const uint TEAM_COLUMNS = 1;
const uint BLOCK = DELTA_BLOCK(HEAD_SIZE, LOADS_LATE);
#include "ops/delta/recurrence.glsl"

const uint COLUMNS = TEAMS * TEAM_COLUMNS;
const uint FETCHED_VALUES = (BLOCK * COLUMNS + THREADS - 1) / THREADS;
shared float block_values[BLOCK][COLUMNS];

float fetched_values[FETCHED_VALUES];

#include "ops/delta/convolution.glsl"

uint own_column(uint c) {
    return GROUP.x * COLUMNS + c * TEAMS + TEAM;
}

bool column_exists(uint column) {
    return COLUMNS <= HEAD_SIZE || column < HEAD_SIZE;
}

void load_state() {
    float poison;
    const u64 address = initial_state_address(poison);
    [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
        const uint column = column_exists(own_column(c)) ? own_column(c) : 0;
        [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
            state[c][n] = load_vec4(address + offset_in_state(column, 4 * slice_vec4(n))) + poison;
        }
        output_shares[c] = 0;
    }
}

void store_state(uint slot) {
    [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
        if (column_exists(own_column(c))) {
            [[unroll]] for (uint n = 0; n < SLICE_VEC4S; n++) {
                store_vec4(snapshot_address(slot) + offset_in_state(own_column(c), 4 * slice_vec4(n)), state[c][n]);
            }
        }
    }
}

void fetch_values(uint first) {
    [[unroll]] for (uint n = 0; n < FETCHED_VALUES; n++) {
        const uint token = first + (n * THREADS + THREAD) / COLUMNS;
        const uint column = GROUP.x * COLUMNS + (n * THREADS + THREAD) % COLUMNS;
        if (token < args.tokens && column_exists(column)) {
            fetched_values[n] = load_f32(value_address(token, column));
        }
    }
}

void stage_values() {
    [[unroll]] for (uint n = 0; n < FETCHED_VALUES; n++) {
        const uint index = n * THREADS + THREAD;
        if (index < BLOCK * COLUMNS) {
            block_values[index / COLUMNS][index % COLUMNS] = fetched_values[n];
        }
    }
}

void store_outputs(u64 address) {
    [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
        if (TEAM_LANE == 0 && column_exists(own_column(c))) {
            store_f32(address + 4 * c * TEAMS, outputs[c]);
        }
    }
}

void run_block(uint first, uint count) {
    const u64 output_stride = u64(args.heads) * (4 * HEAD_SIZE);
    u64 previous_output = output_address(first, own_column(0)) - output_stride;
    for (uint t = 0; t < count; t++) {
        read_token(t);
        [[unroll]] for (uint c = 0; c < TEAM_COLUMNS; c++) {
            current.values[c] = block_values[t][c * TEAMS + TEAM];
        }
        advance(t);
        if (first + t > 0) {
            store_outputs(previous_output);
        }
        previous_output += output_stride;
        const uint slot = args.tokens - 1 - (first + t);
        if (slot < args.slots) {
            store_state(slot);
        }
    }
}

void main() {
    if (has_mode(DELTA_REDO) && load_u32(redo_flag_address(GROUP.x * COLUMNS)) == 0) {
        return;
    }
    begin_fetching();
    fetch_block(0);
    fetch_values(0);
    if (has_mode(DELTA_CONVOLVES)) {
        fetch_windows();
    }
    if (!LOADS_LATE) {
        load_state();
    }
    if (has_mode(DELTA_CONVOLVES)) {
        convolve_block();
    }
    if (LOADS_LATE) {
        load_state();
    }

    for (uint first = 0; first < args.tokens; first += BLOCK) {
        const uint count = min(BLOCK, args.tokens - first);
        stage_block(count);
        stage_values();
        barrier();
        if (first + BLOCK < args.tokens) {
            fetch_block(first + BLOCK);
            fetch_values(first + BLOCK);
        }
        run_block(first, count);
        barrier();
    }

    finish_outputs();
    store_outputs(output_address(args.tokens - 1, own_column(0)));
}
