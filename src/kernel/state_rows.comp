#version 460
// Moves the states that are in another sequence's way. They may trade places, so a workgroup reads one slice of them all
// before it writes any.
#include "kernel/state_rows.h"
#define ARGUMENTS state_rows_arguments
#define LOADS_WHAT_IT_STORES
#include "kernel/glsl/kernel.glsl"

const uint STAYS = ~0u;

shared uint sources[STATE_ROWS_MOST_SEQUENCES];
shared bool any_moves;
shared uvec4 staged[STATE_ROWS_STAGED_VEC4S];

bool is_written_by_another(uint row, uint sequence) {
    const uint place = row - args.first_row, writer = place % args.slot_rows;
    return row >= args.first_row && place / args.slot_rows < args.slots && writer < args.sequences && writer != sequence;
}

u64 vec4_address(uint row, uint vec) {
    return args.cache + (u64(row) * args.row_vec4s + vec) * 16;
}

void main() {
    if (THREAD == 0) {
        any_moves = false;
    }
    barrier();
    for (uint sequence = THREAD; sequence < args.sequences; sequence += THREADS) {
        const uint row = load_u32(args.rows + sequence * 4);
        const bool moves = is_written_by_another(row, sequence);
        sources[sequence] = moves ? row : STAYS;
        if (moves) {
            any_moves = true;
        }
        if (GROUP.x == 0) {
            store_u32(args.safe_rows + sequence * 4, moves ? args.first_row + sequence : row);
        }
    }
    barrier();
    const uint slice = STATE_ROWS_STAGED_VEC4S / args.sequences;
    for (uint first = GROUP.x * slice; any_moves && first < args.row_vec4s; first += args.workgroups * slice) {
        for (uint i = THREAD; i < slice * args.sequences; i += THREADS) {
            if (sources[i / slice] != STAYS && first + i % slice < args.row_vec4s) {
                staged[i] = load_u32x4(vec4_address(sources[i / slice], first + i % slice));
            }
        }
        memoryBarrierBuffer();
        barrier();
        for (uint i = THREAD; i < slice * args.sequences; i += THREADS) {
            if (sources[i / slice] != STAYS && first + i % slice < args.row_vec4s) {
                store_u32x4(vec4_address(args.first_row + i / slice, first + i % slice), staged[i]);
            }
        }
    }
}
