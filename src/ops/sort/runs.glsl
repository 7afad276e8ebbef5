// Where the passes of a sort put their entries. GROUP.y is the row within the piece.
#include "kernel/glsl/walk.glsl"

u64 place_in(u64 runs, uint place) {
    return runs + (u64(GROUP.y) * args.shape.columns + place) * 8;
}

void store_ranked(uint run_start, uint rank, uvec2 entry) {
    if (rank >= args.kept) {
        return;
    }
    if (args.runs_out != 0) {
        store_u32x2(place_in(args.runs_out, run_start + rank), entry);
    } else {
        store_u32(address_of(args.result, index_in_row(args.first_row + GROUP.y, rank)), entry.x);
    }
}
