// The last step of gemv.comp where it sums a token's slots, as ops/moe/slot_sum.h describes. The first
// PASS_ROWS threads store a row each.

shared float slot_weights[SLOTS];
shared float team_sums[PASSES > 1 ? 2 : 1][SLOTS > 1 ? THREADS / TEAM_LANES : 1][ROWS]; // passes take turns
float own_weight, addend_gate;
vec2 addends;

uint stored_row(uint pass) {
    return (ROW_BLOCK * PASSES + pass) * PASS_ROWS + THREAD;
}

// Early, so that they arrive during the sums.
void fetch_slot_operands(uint pass) {
    const u64 weights = args.slot_weights + COLUMN_BLOCK * SLOTS * 4;
    own_weight = load_f32(weights + SLOT * 4);
    addend_gate = load_f32(args.addend_gates != 0 ? args.addend_gates + COLUMN_BLOCK * 4 : weights);
    const bool stores = THREAD < PASS_ROWS && stored_row(pass) < args.m;
    const u64 offset = result_address(0, COLUMN_BLOCK, stored_row(pass)) - args.result;
    addends.x = stores && args.addend != 0 ? load_f32(args.addend + offset) : 0;
    addends.y = stores && args.second_addend != 0 ? load_f32(args.second_addend + offset) : 0;
}

void add_slots_and_store(uint pass) {
    add_across_lanes();
    if (LANE % LANES_A_SUM == 0) {
        [[unroll]] for (uint i = 0; i < SUMS_A_LANE; i++) {
            team_sums[pass % 2][THREAD / TEAM_LANES][FIRST_LANE_SUM + i] = sums[i];
        }
    }
    if (pass == 0 && SLOT_THREAD == 0) {
        slot_weights[SLOT] = own_weight;
    }
    barrier();
    if (THREAD >= PASS_ROWS || stored_row(pass) >= args.m) {
        return;
    }
    precise float total = 0;
    [[unroll]] for (uint slot = 0; slot < SLOTS; slot++) {
        precise float sum = 0;
        [[unroll]] for (uint i = 0; i < TEAM_SUBGROUPS; i++) {
            sum += team_sums[pass % 2][(slot * SLOT_THREADS + THREAD / ROWS * TEAM) / TEAM_LANES + i][THREAD % ROWS];
        }
        total += sum * slot_weights[slot];
    }
    const float factor = args.addend_gates != 0 ? sigmoid(addend_gate) : 1;
    total = total + addends.x * factor + addends.y;
    store_f32(result_address(0, COLUMN_BLOCK, stored_row(pass)), total);
}
