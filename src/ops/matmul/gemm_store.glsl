// How the GEMM kernels and the reduction of split-K run the epilogue on their sums, and store the results.

layout(constant_id = GEMM_WIDE_RESULT_CONSTANT) const bool WIDE_RESULT = false;
layout(constant_id = GEMM_GLU_CONSTANT) const uint EPILOGUE_GLU = NO_GLU;

// `sums` are of a row of the weights and of the gate's.
float run_gated_epilogue(vec2 sums, ChainPlace place) {
    float unused_gate = 1;
    [[unroll]] for (uint step = 0; step < epilogue_length; step++) {
        const uint kind = epilogue_step(step);
        [[unroll]] for (uint side = 0; side < 2; side++) {
            const u64 operand = args.epilogue.operands[STEP_OPERAND(kind) + side * EPILOGUE_GATE_OPERANDS];
            sums[side] = epilogue_apply(step, sums[side], load_step_operand(STEP_BROADCAST(kind), operand, place).x, unused_gate);
        }
    }
    return gated_linear_unit(EPILOGUE_GLU, sums.y, sums.x, args.epilogue.parameters[0], args.epilogue.parameters[1]);
}

// The sums are of four neighbouring rows from a multiple of 4, of `m` in all. With a gate they make two results.
void store_sums_at(u64 result, uint m, uint column, uint row, uint expert, vec4 sums) {
    const u64 place = u64(column) * m + row;
    if (EPILOGUE_GLU != NO_GLU) {
        vec2 values;
        [[unroll]] for (uint i = 0; i < 2; i++) {
            if (row + (WIDE_RESULT ? 0 : 2 * i) < m) {
                values[i] = run_gated_epilogue(i == 0 ? sums.xy : sums.zw, ChainPlace(1, m / 2, column, row / 2 + i, expert));
                if (!WIDE_RESULT) {
                    store_f32(result + place * 2 + 4 * i, values[i]);
                }
            }
        }
        if (WIDE_RESULT && row < m) {
            store_f32x2(result + place * 2, values);
        }
        return;
    }
    [[unroll]] for (uint i = 0; i < (WIDE_RESULT ? 1 : 4); i++) {
        if (row + i < m) {
            const vec4 values = run_epilogue(WIDE_RESULT ? sums : vec4(sums[i]), ChainPlace(WIDE_RESULT ? 4 : 1, m, column, row + i, expert));
            if (WIDE_RESULT) {
                store_f32x4(result + place * 4, values);
            } else {
                store_f32(result + place * 4 + 4 * i, values.x);
            }
        }
    }
}
