#version 460
// Reports which elements of a left-hand tile each lane of a subgroup holds.
#include "kernel/glsl/coopmat.glsl"
#include "select/probe_layout.h"
#define ARGUMENTS probe_layout_arguments
#include "kernel/glsl/kernel.glsl"

shared uint places[16 * 8]; // [row][k], two to a word

void main() {
    for (uint i = LANE; i < places.length(); i += SUBGROUP_SIZE) {
        places[i] = packHalf2x16(vec2(2 * i, 2 * i + 1));
    }
    barrier();
    LeftTile tile;
    coopMatLoad(tile, places, 0, 8, ROW_MAJOR);
    const u64 record = args.records + LANE * (4 * PROBE_RECORD_WORDS);
    store_u32(record, tile.length());
    for (uint i = 0; i < min(tile.length(), PROBE_RECORD_WORDS - 1); i++) {
        store_u32(record + 4 * (i + 1), uint(tile[i]));
    }
}
