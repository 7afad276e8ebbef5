// The epilogue of gemv.comp with the MoE combine (epilogue.h). The first PASS_ROWS threads store a row each.

shared float slot_weights[SLOTS];
shared float team_sums[GEMV_SUM_COPIES(PASSES)][SLOTS > 1 ? THREADS / TEAM_LANES : 1][ROWS];
float own_weight;
float head_operands[SLOTS][epilogue_head > 0 ? epilogue_head : 1];
float tail_operands[epilogue_length > 0 ? epilogue_length : 1];

uint stored_row(uint pass) {
    return (ROW_BLOCK * PASSES + pass) * PASS_ROWS + THREAD;
}

// The operands are loaded early, so that they arrive during the sums.
void load_combine_operands(uint pass) {
    own_weight = load_f32(args.epilogue.slot_weights + (ROUTED_TOKEN * SLOTS + SLOT) * 4);
    const uint row = stored_row(pass);
    const bool stores = THREAD < PASS_ROWS && row < MATMUL.m;
    [[unroll]] for (uint slot = 0; slot < (epilogue_head > 0 ? SLOTS : 0); slot++) {
        const uint column = ROUTED_TOKEN * SLOTS + slot, id = load_id(ROUTED_TOKEN, slot);
        const ChainPlace place = ChainPlace(1, MATMUL.m, column, row, id < MATMUL.matrices ? id : NO_EXPERT);
        [[unroll]] for (uint step = 0; step < epilogue_head; step++) {
            head_operands[slot][step] = stores ? epilogue_load(step, place).x : 0;
        }
    }
    [[unroll]] for (uint step = epilogue_head; step < epilogue_length; step++) {
        tail_operands[step] = stores ? epilogue_load(step, ChainPlace(1, MATMUL.m, ROUTED_TOKEN, row, NO_EXPERT)).x : 0;
    }
}

void combine_and_store(uint pass) {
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
    if (THREAD >= PASS_ROWS || stored_row(pass) >= MATMUL.m) {
        return;
    }
    precise float total = 0;
    float gate = 1;
    [[unroll]] for (uint slot = 0; slot < SLOTS; slot++) {
        precise float sum = 0;
        [[unroll]] for (uint i = 0; i < TEAM_SUBGROUPS; i++) {
            sum += team_sums[pass % 2][(slot * SLOT_THREADS + THREAD / ROWS * TEAM) / TEAM_LANES + i][THREAD % ROWS];
        }
        [[unroll]] for (uint step = 0; step < epilogue_head; step++) {
            sum = epilogue_apply(step, sum, head_operands[slot][step], gate);
        }
        total += sum * slot_weights[slot];
    }
    [[unroll]] for (uint step = epilogue_head; step < epilogue_length; step++) {
        total = epilogue_apply(step, total, tail_operands[step], gate);
    }
    store_f32(result_address(ROUTED_TOKEN, stored_row(pass)), total);
}
